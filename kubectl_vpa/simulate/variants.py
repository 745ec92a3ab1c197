"""The strategies that can be compared, each with the update mode that it runs in."""

from typing import NamedTuple

from recommender.flags import STRATEGY_NAMES
from vpa.model.autoscaler import Mode


class Variant(NamedTuple):
    """A strategy in one update mode."""

    strategy: str
    mode: Mode
    about: str
    # It has none of Snug's additions: the OOM floor, the guards and the settings for sizing.
    upstream: bool = False


VARIANTS = {
    "upstream": Variant(
        "classic", Mode.RECREATE, "classic without Snug's OOM floor", upstream=True
    ),
    "classic": Variant("classic", Mode.RECREATE, "Snug's default, evicting"),
    "classic-in-place": Variant("classic", Mode.IN_PLACE_OR_RECREATE, "resizing in place"),
    "adaptive": Variant("adaptive", Mode.IN_PLACE_OR_RECREATE, "resizing in place"),
    "adaptive-steady": Variant("adaptive", Mode.RECREATE, "adaptive, evicting"),
}
# Every strategy can be replayed under its own name.
VARIANTS |= {
    name: Variant(name, Mode.RECREATE, "evicting")
    for name in STRATEGY_NAMES
    if name not in VARIANTS
}
USUAL = ("upstream", "classic", "adaptive", "adaptive-steady")
