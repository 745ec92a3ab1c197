"""Holding pods at a given size, for a stop or a revert.

That size takes the place of the advice, so it reaches pods by the same rules and guards.
"""

from typing import NamedTuple

from msgspec import structs

from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.override import Override, PodSize
from vpa.model.pod import PodSpec
from vpa.model.resources import RESOURCES, Resources
from vpa.model.settings import Settings
from vpa.model.state import RunningSize
from vpa.model.status import Recommendation

# How a pod is judged is still the user's to say. All other settings are about advice.
_KEPT_SETTINGS = ("probation_passes", "health_query")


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
    if settings.opt_out and not (override and override.reverts):
        return InEffect(structs.replace(vpa, mode=Mode.OFF), settings)
    if override is None or (settings.dry_run and not override.reverts):
        return InEffect(vpa, settings)
    stated, mode = size_in(template) if template else {}, vpa.mode
    if override.reverts:
        size = {**stated, **(override.size or {})}
        # Whoever has switched a VPA off to end the harm still needs its pods taken back.
        mode = Mode.IN_PLACE_OR_RECREATE if mode in (Mode.OFF, Mode.INITIAL) else mode
    else:
        size = _unless_edited(running, stated) if running else {}
    advice = {name: Recommendation(*[each.requests] * 3) for name, each in size.items()}
    pinned = structs.replace(
        vpa,
        mode=mode,
        policies=(),
        boost=None,
        eviction_requirements=(),
        problem="",
        status=structs.replace(vpa.status, advice=advice),
    )
    kept = {name: getattr(settings, name) for name in _KEPT_SETTINGS}
    unlimited = (r for r in RESOURCES if not any(r in each.limits for each in size.values()))
    kept |= {f"{resource}_limit": "remove" for resource in unlimited}
    return InEffect(pinned, Settings.model_construct(**kept), Pin(size, override.reverts))


def size_in(spec: PodSpec) -> dict[str, Resources]:
    return {each.name: each.resources.only(RESOURCES) for each in spec.lasting}


def _unless_edited(running: RunningSize, stated: PodSize) -> dict[str, Resources]:
    """Whoever changes a template's resources during a stop means to get them."""

    def unedited(name: str, resource: str) -> bool:
        was, now = running.template.get(name), stated.get(name)
        return was is None or now is None or was.amounts(resource) == now.amounts(resource)

    return {
        name: each.only(resource for resource in RESOURCES if unedited(name, resource))
        for name, each in running.size.items()
    }
