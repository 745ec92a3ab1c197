"""`vpa dashboard`."""
