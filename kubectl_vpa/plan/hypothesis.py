"""What is supposed. It is put into the caches, and the programs' own code takes it from there."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from msgspec import structs

from kubectl_vpa.plan.caches import suppose, suppose_gone
from recommender.policies.plan import autoscaler_name, plan
from vpa.kube import kinds
from vpa.kube.cluster import Cluster
from vpa.kube.overrides import Overrides
from vpa.kube.policies import Policies
from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.override import Override
from vpa.model.policy import Policy
from vpa.model.reasons import Hold, Reason
from vpa.model.settings import _COMMA_OUTSIDE_A_LIST, ANNOTATION_PREFIX, Settings, parse_settings

Write = Literal["create", "change", "delete"]

_BRAKES = {"paused": Reason.PAUSED, "dry-run": Reason.DRY_RUN}


@dataclass(frozen=True, slots=True)
class Hypothesis:
    mode: Mode | None = None
    # By name, each as in an annotation.
    settings: Mapping[str, str] = field(default_factory=dict)
    policies: Sequence[Policy] = ()

    def with_settings(self, vpa: Autoscaler) -> Autoscaler:
        return _annotated(vpa, self.settings)

    def switched_on(self, vpa: Autoscaler) -> Autoscaler:
        unasked = vpa.mode is Mode.OFF and not self.policies
        mode = self.mode or (Mode.IN_PLACE_OR_RECREATE if unasked else vpa.mode)
        released = _annotated(vpa, dict.fromkeys(_BRAKES, "false"))
        return structs.replace(self.with_settings(released), mode=mode)

    def lifts(self, settings: Settings) -> Iterator[Hold]:
        for name, reason in _BRAKES.items():
            if getattr(settings, name.replace("-", "_")) and name not in self.settings:
                yield Hold(reason, f"the setting {name} is on")


def _annotated(vpa: Autoscaler, settings: Mapping[str, str]) -> Autoscaler:
    """A VPA's annotations beat every other source of settings."""
    annotations = {ANNOTATION_PREFIX + name: text for name, text in settings.items()}
    return structs.replace(vpa, annotations={**vpa.annotations, **annotations})


def setting_texts(text: str) -> dict[str, str]:
    """Of `name=value,name=value`. Raises ValueError."""
    parse_settings(text)
    pairs = (entry.partition("=") for entry in _COMMA_OUTSIDE_A_LIST.split(text) if entry)
    return {name.strip(): value for name, _, value in pairs}


def settings_if_valid(vpa: Autoscaler, policies: Policies) -> Settings | None:
    with suppress(ValueError):  # The updater's own rules report that.
        return policies.settings_of(vpa)
    return None


def lift_stops(cluster: Cluster, overrides: Overrides) -> None:
    stops: list[Override] = [*overrides.local, *overrides.cluster_wide]
    for each in (each for each in stops if not each.reverts):
        suppose_gone(cluster, kinds.OVERRIDE if each.namespace else kinds.CLUSTER_OVERRIDE, each)


def policy_writes(
    cluster: Cluster, policies: Policies, is_served: Callable[[str], bool]
) -> list[tuple[Write, Autoscaler]]:
    """What the recommender would do in the namespaces that it serves, with each VPA as it ends."""

    def managed(vpa: Autoscaler, policy: Policy) -> Autoscaler:
        return structs.replace(vpa, mode=policy.creates or Mode.OFF)

    workloads = [w for cache in cluster.workloads.values() for w in cache if is_served(w.namespace)]
    planned = plan(workloads, cluster.autoscalers, policies.selecting, cluster)
    writes: list[tuple[Write, Autoscaler]] = [("delete", vpa) for vpa in planned.delete]
    writes += [("change", managed(vpa, policy)) for vpa, policy in planned.change]
    if not policies.cache.available:  # Not seeing a VPA's policy must not look like its removal.
        writes = [
            (w, vpa) for w, vpa in writes if vpa.owner and policies.cache.get("", vpa.owner.name)
        ]
    for ref, policy in planned.create:
        name, now = autoscaler_name(ref), cluster.clock.now()
        if not cluster.autoscalers.get(ref.namespace, name):
            new = Autoscaler(ref.namespace, name, uid=str(ref), created_at=now, target=ref)
            writes.append(("create", managed(new, policy)))
    return writes


def carry_out(cluster: Cluster, write: Write, vpa: Autoscaler) -> None:
    (suppose_gone if write == "delete" else suppose)(cluster, kinds.VPA, vpa)
