"""The strategies. To add one, write a module with a `Strategy` and list it here."""

from recommender.strategies.adaptive.strategy import Adaptive
from recommender.strategies.classic import Classic
from recommender.strategies.strategy import Strategy


def all_strategies(classic: Classic) -> dict[str, Strategy]:
    """By the value of the setting `strategy`. `classic` is tuned as the flags have it."""
    return {"classic": classic, "adaptive": Adaptive(classic)}
