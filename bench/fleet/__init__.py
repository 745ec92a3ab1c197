"""What the three programs cost on a large cluster. `make bench` runs it."""
