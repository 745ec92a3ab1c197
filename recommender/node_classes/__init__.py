"""A history and a recommendation for each class of a DaemonSet's nodes."""
