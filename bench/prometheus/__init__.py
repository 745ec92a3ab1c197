"""What it costs to load history from a real Prometheus."""
