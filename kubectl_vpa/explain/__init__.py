"""What `vpa explain` works out, by running the three programs' own code, and how it is shown."""
