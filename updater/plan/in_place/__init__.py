"""What to ask of a node for a pod that keeps running."""
