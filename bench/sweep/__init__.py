"""Every feature on shapes drawn from a seed, beside the reference and the best peer."""
