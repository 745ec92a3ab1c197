"""What a VerticalPodAutoscaler's status holds: advice and conditions."""

import re
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from datetime import datetime

from msgspec import Struct, structs

from vpa.model.resources import ResourceList

PROVIDED = "RecommendationProvided"
APPLIED = "RecommendationApplied"
NO_PODS_MATCHED = "NoPodsMatched"
SIZE_HELD = "SizeHeld"
CONFIG_UNSUPPORTED = "ConfigUnsupported"
CONFIG_DEPRECATED = "ConfigDeprecated"
USAGE_AVAILABLE = "UsageAvailable"
LOW_CONFIDENCE = "LowConfidence"
FETCHING_HISTORY = "FetchingHistory"
LONGEST_MESSAGE = 1024


class Recommendation(Struct, frozen=True, gc=False):
    """The recommendation for one container."""

    target: ResourceList = {}
    lower: ResourceList = {}
    upper: ResourceList = {}
    uncapped: ResourceList = {}


class Condition(Struct, frozen=True, gc=False, rename="camel", omit_defaults=True):
    """Named as on the wire, because other writers' conditions are written back untouched."""

    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_transition_time: str | None = None
    observed_generation: int | None = None


class Status(Struct, frozen=True, gc=False):
    advice: Mapping[str, Recommendation] = {}
    conditions: tuple[Condition, ...] = ()
    observed_generation: int | None = None

    def condition(self, type_: str) -> Condition | None:
        return next((each for each in self.conditions if each.type == type_), None)

    def says(self, type_: str, value: bool) -> bool:
        found = self.condition(type_)
        return found is not None and found.status == str(value)


def condition(type_: str, value: bool, reason: str = "", message: str = "") -> Condition:
    return Condition(type_, str(value), reason, message)


def merge_conditions(
    stored: Status, ours: Iterable[Condition], *, owned: Container[str], instant: str
) -> tuple[Condition, ...]:
    """Replace the `owned` types with `ours`, keeping everyone else's and all unchanged times."""
    before = {each.type: each for each in stored.conditions}
    merged = {type_: each for type_, each in before.items() if type_ not in owned}
    for new in ours:
        old = before.get(new.type)
        since = old.last_transition_time if old and old.status == new.status else None
        merged[new.type] = structs.replace(new, last_transition_time=since or instant)
    return tuple([merged[type_] for type_ in sorted(merged)])


def history_note(first_sample_instant: str) -> str:
    """The start of LowConfidence's message. Upstream's schema has no other place for this."""
    return f"History begins at {first_sample_instant}"


def history_start(status: Status) -> float | None:
    """When the history behind the advice begins. Of another recommender we know only since when
    it has given advice."""
    noted = status.condition(LOW_CONFIDENCE)
    found = noted and re.match(history_note(r"(\S+Z)"), noted.message)
    return read_instant(found[1]) if found else since(status.condition(PROVIDED))


def since(condition: Condition | None) -> float | None:
    return read_instant(condition.last_transition_time or "") if condition else None


def read_instant(text: str) -> float | None:
    with suppress(ValueError):
        return datetime.fromisoformat(text).timestamp()
    return None
