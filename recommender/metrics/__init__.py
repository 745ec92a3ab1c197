"""What the recommender serves on /metrics. Names, labels and buckets are upstream's."""
