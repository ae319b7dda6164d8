"""Networks whose units compete for each input."""
