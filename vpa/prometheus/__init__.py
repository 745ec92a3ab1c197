"""Access to Prometheus. Only `client` loads an HTTP library."""
