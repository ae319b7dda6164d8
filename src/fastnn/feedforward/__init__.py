"""Networks that map inputs to outputs in one pass."""
