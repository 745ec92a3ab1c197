"""Holding pods at a given size, for a stop or a revert.

That size takes the place of the advice, so it reaches pods by the same rules and guards.
"""

from collections.abc import Callable
from typing import NamedTuple

from msgspec import structs

from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.override import Override, PodSize
from vpa.model.pod import PodSpec
from vpa.model.resources import RESOURCES, Resources
from vpa.model.settings import Settings
from vpa.model.state import RunningSize, StateRecord
from vpa.model.status import Recommendation

# How a pod is judged and replaced is still the user's to say. Other settings are about advice.
_KEPT_SETTINGS = ("probation_passes", "health_query", "replace_by")


class Pin(NamedTuple):
    size: PodSize
    # A revert may lead to a size that is new, and so heeds what has been learned of sizes.
    reverts: bool


class InEffect(NamedTuple):
    """A VPA and its settings as they are to be followed."""

    vpa: Autoscaler
    settings: Settings
    pin: Pin | None = None


def in_effect(
    vpa: Autoscaler,
    settings: Settings,
    override: Override | None,
    template: PodSpec | None,
    running: RunningSize | None,
) -> InEffect:
    """`template` is a pod as it comes to the webhook."""
    # Whoever has switched a VPA off to end the harm still needs its pods taken back, and a stop
    # that halts that must not undo it.
    overrules = bool(override and (override.reverts or (running and running.reverted)))
    if settings.opt_out and not overrules:
        return InEffect(structs.replace(vpa, mode=Mode.OFF), settings)
    if override is None or (settings.dry_run and not overrules):
        return InEffect(vpa, settings)
    if override.reverts:
        size = {**(size_in(template) if template else {}), **(override.size or {})}
    elif running:
        size = dict(running.size)
    else:  # Its pods end between two passes, and the advice is what they last got.
        return InEffect(structs.replace(vpa, boost=None), settings)
    idle = overrules and vpa.mode in (Mode.OFF, Mode.INITIAL)
    advice = {name: Recommendation(*[each.requests] * 3) for name, each in size.items()}
    pinned = structs.replace(
        vpa,
        mode=Mode.IN_PLACE_OR_RECREATE if idle else vpa.mode,
        policies=(),
        boost=None,
        eviction_requirements=(),
        problem="",
        status=structs.replace(vpa.status, advice=advice),
    )
    kept = {name: getattr(settings, name) for name in _KEPT_SETTINGS}
    # A container keeps only the limits that the pinned size has.
    kept |= {f"{resource}_limit": "remove" for resource in RESOURCES}
    return InEffect(pinned, Settings.model_construct(**kept), Pin(size, override.reverts))


def running_size(
    vpa: Autoscaler, record_of: Callable[[Autoscaler], StateRecord]
) -> RunningSize | None:
    """A class of nodes that the updater has yet to see has the size of its VPA's other pods."""
    return record_of(vpa).running or record_of(vpa.real).running


def size_in(spec: PodSpec) -> dict[str, Resources]:
    return {each.name: each.resources.only(RESOURCES) for each in spec.lasting}


def unless_edited(running: RunningSize, written: PodSpec | None) -> RunningSize:
    """Whoever changes a template's resources during a stop means to get them.

    `written` is a controller's template. A pod will not do, since defaults and webhooks change it.
    """
    stated = size_in(written) if written else {}

    def unedited(name: str, resource: str) -> bool:
        were = [each[name].amounts(resource) for each in running.templates if name in each]
        return not were or name not in stated or stated[name].amounts(resource) in were

    size = {
        name: each.only(resource for resource in RESOURCES if unedited(name, resource))
        for name, each in running.size.items()
    }
    return structs.replace(running, size=size)
