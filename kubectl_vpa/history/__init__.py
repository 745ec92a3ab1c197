"""`vpa history`."""
