from tests.node.fixtures import bed, recommender, seconds, updater

__all__ = ["bed", "recommender", "seconds", "updater"]
