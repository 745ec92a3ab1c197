"""What the recommender, the updater and the webhook share."""

__version__ = "0.1.0"
