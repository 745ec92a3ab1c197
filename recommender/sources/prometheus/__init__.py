"""Prometheus, as history and as a source of live usage."""
