"""`vpa resume`."""
