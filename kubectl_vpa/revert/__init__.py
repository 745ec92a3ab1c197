"""`vpa revert`."""
