"""From advice to strategic merge patches of workloads' templates, sized as by the webhook."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from msgspec import structs

from kubectl_vpa.cluster.next_pod import pod_from
from kubectl_vpa.report.rows import Confidence, Row
from kubectl_vpa.report.sizing import PodSizer
from kubectl_vpa.report.targets import TargetWorkload
from kubectl_vpa.report.words import count
from vpa.kube.cluster import Cluster
from vpa.model.autoscaler import Autoscaler
from vpa.model.pod import Container, Pod, PodSpec, Role
from vpa.model.quantity import Quantity
from vpa.model.reference import Ref
from vpa.model.resources import MEMORY, MIB, RESOURCES, quantity_of
from vpa.model.settings import Settings
from vpa.model.status import Recommendation
from vpa.model.workload import Workload


@dataclass(frozen=True, slots=True)
class Patch:
    """A strategic merge patch of one workload's pod template."""

    target: Ref
    body: dict[str, Any]
    # For whoever reviews it.
    comments: list[str]


@dataclass(frozen=True, slots=True)
class PatchSet:
    """The patches to write, and notes on workloads that get none."""

    patches: list[Patch] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Patcher:
    """Turns each workload's advice into a patch."""

    def __init__(self, cluster: Cluster) -> None:
        """Adds caches, so it must be made before the cluster is filled."""
        self._cluster = cluster
        self._sizer = PodSizer(cluster)

    def plan(self, targets: list[TargetWorkload], rows: list[Row], *, now: float) -> PatchSet:
        plan = PatchSet()
        doubtful = {row.workload for row in rows if row.confidence is Confidence.LOW}
        in_classes = {each.ref for each in targets if each.vpa.node_class}
        cause = "it has a size for each class of nodes, and a template has only one"
        plan.notes.extend(f"no patch for {ref}: {cause}" for ref in sorted(in_classes))
        for target in targets:
            if not target.vpa.status.advice or target.ref in in_classes:
                continue
            try:
                patch = self._patch(target, now=now)
            except ValueError as error:
                plan.notes.append(f"no patch for {target.ref}: {error}")
                continue
            if target.ref in doubtful:
                patch.comments.append("Confidence is low: the history is short, or stale.")
            plan.patches.append(patch)
        if number := sum(each.target in doubtful for each in plan.patches):
            plan.notes.append(f"confidence is low for {count(number, 'patched workload')}")
        return plan

    def _patch(self, target: TargetWorkload, *, now: float) -> Patch:
        """Raises ValueError with the reason why there can be none."""
        ref, workload, vpa = target.ref, target.workload, target.vpa
        if target.settings.opt_out:
            raise ValueError("it has opted out")
        if workload is None or workload.template is None:
            raise ValueError("its pod template cannot be read")
        if workload.owner:
            raise ValueError(f"{workload.owner} writes its template")
        if ref.kind == "Job":
            raise ValueError("a Job's template cannot be changed")
        if vpa.problem:
            raise ValueError(vpa.problem)
        if not any(each.name in vpa.status.advice for each in workload.template.lasting):
            raise ValueError("no container of its template has advice")
        vpa = _in_whole_mebibytes(vpa)
        sizing = self._sizer.size(
            vpa, target.settings, self._pod(target, workload, workload.template), now=now
        )
        spec = {"template": {"spec": dict(_lists(sizing.after.containers, vpa, target.settings))}}
        body = {
            "apiVersion": self._cluster.workloads[ref.kind].kind.api_version,
            "kind": ref.kind,
            "metadata": {"name": ref.name, "namespace": ref.namespace},
            "spec": {"jobTemplate": {"spec": spec}} if ref.kind == "CronJob" else spec,
        }
        return Patch(ref, body, list(dict.fromkeys(each.message for each in sizing.held)))

    def _pod(self, target: TargetWorkload, workload: Workload, template: PodSpec) -> Pod:
        pod = pod_from(workload, template, self._sizer.view)
        if workload.ref.kind == "CronJob":
            # The webhook sizes each Job before Kueue books it, so no booking caps this template.
            return structs.replace(pod, owner=None)
        # Only a pod shows the template's labels, by which it may be Kueue's.
        newest = max(target.pods, key=lambda each: each.created_at, default=pod)
        return structs.replace(pod, labels=newest.labels)


def _in_whole_mebibytes(vpa: Autoscaler) -> Autoscaler:
    def rounded(resource: str, quantity: Quantity) -> Quantity:
        if resource != MEMORY:
            return quantity
        return quantity_of(MEMORY, -(-quantity.whole // MIB) * MIB)

    advice = {
        name: Recommendation(
            {key: rounded(key, each.target[key]) for key in RESOURCES if key in each.target}
        )
        for name, each in vpa.status.advice.items()
    }
    return structs.replace(vpa, status=structs.replace(vpa.status, advice=advice))


def _lists(
    containers: tuple[Container, ...], vpa: Autoscaler, settings: Settings
) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    for key, main in (("initContainers", False), ("containers", True)):
        # Kustomize moves the entries of a patch to the front, so one that left any out would
        # change the order in which init containers run.
        entries = [
            _entry(each, vpa, settings) for each in containers if (each.role is Role.MAIN) == main
        ]
        if any("resources" in each for each in entries):
            yield key, entries


def _entry(container: Container, vpa: Autoscaler, settings: Settings) -> dict[str, Any]:
    """Values that stay are written too: the cluster may have them from the patch this replaces."""
    advice = vpa.status.advice.get(container.name, Recommendation())
    policy, sized = vpa.policy_for(container.name), container.resources
    sides: dict[str, dict[str, str | None]] = {"requests": {}, "limits": {}}
    for resource in filter(policy.controls, () if container.role is Role.INIT else advice.target):
        if resource in sized.requests:
            sides["requests"][resource] = str(sized.requests[resource])
        if resource in sized.limits:
            sides["limits"][resource] = str(sized.limits[resource])
        elif settings.limit(resource)[0] == "remove":
            sides["limits"][resource] = None
    resources = {side: values for side, values in sides.items() if values}
    return {"name": container.name} | ({"resources": resources} if resources else {})
