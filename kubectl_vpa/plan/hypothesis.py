"""What is supposed. It is put into the caches, and the programs' own code takes it from there."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from msgspec import json, structs

from kubectl_vpa.plan.caches import suppose, suppose_gone
from recommender.policies.plan import Write as PolicyWrite
from recommender.policies.plan import autoscaler_name, controller_of, plan
from vpa.kube import kinds
from vpa.kube.cluster import Cluster
from vpa.kube.overrides import Overrides
from vpa.kube.policies import Policies
from vpa.kube.wire.autoscaler import decode_autoscaler
from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.override import Override
from vpa.model.policy import Policy
from vpa.model.reasons import Hold, Reason
from vpa.model.settings import ANNOTATION_PREFIX, Settings, parse_settings, split_settings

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
    return dict(split_settings(text))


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

    def written(write: PolicyWrite, old: Autoscaler | None) -> Autoscaler:
        ref = write.target
        names = {"namespace": ref.namespace, "name": autoscaler_name(ref), "uid": str(ref)}
        manifest = {"metadata": names | {"ownerReferences": write.owners}, "spec": write.spec}
        new = decode_autoscaler(json.encode(manifest))
        if old is None:
            return structs.replace(new, created_at=cluster.clock.now())
        kept = ("uid", "generation", "created_at", "annotations", "status")
        return structs.replace(new, **{name: getattr(old, name) for name in kept})

    workloads = [w for cache in cluster.workloads.values() for w in cache if is_served(w.namespace)]
    planned = plan(workloads, cluster.autoscalers, policies.selecting, cluster)
    writes: list[tuple[Write, Autoscaler]] = [("delete", vpa) for vpa in planned.delete]
    writes += [("change", written(write, vpa)) for vpa, write in planned.change]
    if not policies.cache.available:  # Not seeing a VPA's policy must not look like its removal.
        seen = {each.name for each in policies.cache}
        stored = ((w, vpa, cluster.autoscalers.get(vpa.namespace, vpa.name)) for w, vpa in writes)
        writes = [(w, vpa) for w, vpa, old in stored if old and controller_of(old) in seen]
    for new in (written(write, None) for write in planned.create):
        if not cluster.autoscalers.get(new.namespace, new.name):
            writes.append(("create", new))
    return writes


def carry_out(cluster: Cluster, write: Write, vpa: Autoscaler) -> None:
    (suppose_gone if write == "delete" else suppose)(cluster, kinds.VPA, vpa)
