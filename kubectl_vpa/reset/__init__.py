"""`vpa reset`. It asks, and the recommender forgets."""
