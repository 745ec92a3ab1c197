"""`vpa simulate`: usage history replayed through the recommender's and the updater's own code."""
