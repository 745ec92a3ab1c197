from tests.node.fixtures import bed, recommender, updater

__all__ = ["bed", "recommender", "updater"]
