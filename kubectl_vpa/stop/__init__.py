"""`vpa stop`."""
