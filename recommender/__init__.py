"""The recommender: usage in, status and checkpoints out."""
