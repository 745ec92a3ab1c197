"""Connecting to a cluster, and finding what is installed in it."""
