"""The strategies that can be compared, each with the update mode that it runs in."""

from typing import NamedTuple

from vpa.model.autoscaler import Mode


class Contender(NamedTuple):
    strategy: str
    mode: Mode
    about: str
    oom_floor: bool = True


CONTENDERS = {
    "upstream": Contender(
        "classic", Mode.RECREATE, "classic without Snug's OOM floor", oom_floor=False
    ),
    "classic": Contender("classic", Mode.RECREATE, "Snug's default, evicting"),
    "classic-in-place": Contender("classic", Mode.IN_PLACE_OR_RECREATE, "resizing in place"),
    "adaptive": Contender("adaptive", Mode.IN_PLACE_OR_RECREATE, "resizing in place"),
    "adaptive-steady": Contender("adaptive", Mode.RECREATE, "adaptive, evicting"),
}
USUAL = ("upstream", "classic", "adaptive", "adaptive-steady")
