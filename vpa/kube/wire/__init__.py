"""Kubernetes JSON in, small frozen records out. Only the fields that are read are declared."""
