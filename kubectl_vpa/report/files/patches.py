"""From advised sizes to strategic merge patches of workloads' templates."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from kubectl_vpa.report.findings.advised import Advised, advised_size
from kubectl_vpa.report.findings.rows import Confidence, Row
from kubectl_vpa.report.targets import TargetWorkload
from kubectl_vpa.report.words import count
from vpa.kube import kinds
from vpa.model.pod import PodSpec, Role
from vpa.model.reference import Ref
from vpa.model.resources import Resources, as_text
from vpa.model.settings import Settings

_API_VERSIONS = {each.name: each.api_version for each in kinds.WORKLOADS}


@dataclass(frozen=True, slots=True)
class Patch:
    """A strategic merge patch of one workload's pod template."""

    target: Ref
    body: dict[str, Any]
    # For whoever reviews it.
    comments: list[str]
    # By container, its whole `resources`, for where they replace the old ones and do not merge.
    blocks: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class PatchSet:
    """The patches to write, and notes on workloads that get none."""

    patches: list[Patch] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def plan_patches(targets: list[TargetWorkload], rows: list[Row], *, now: float) -> PatchSet:
    plan = PatchSet()
    doubtful = {row.workload for row in rows if row.confidence is Confidence.LOW}
    in_classes = {each.ref for each in targets if each.vpa.node_class}
    cause = "it has a size for each class of nodes, and a template has only one"
    plan.notes.extend(f"no patch for {ref}: {cause}" for ref in sorted(in_classes))
    for target in targets:
        if not target.vpa.status.advice or target.ref in in_classes:
            continue
        try:
            patch = _patch(target, now=now)
        except ValueError as error:
            plan.notes.append(f"no patch for {target.ref}: {error}")
            continue
        if target.ref in doubtful:
            patch.comments.append("Confidence is low: the history is short, or stale.")
        plan.patches.append(patch)
    if number := sum(each.target in doubtful for each in plan.patches):
        plan.notes.append(f"confidence is low for {count(number, 'patched workload')}")
    return plan


def _patch(target: TargetWorkload, *, now: float) -> Patch:
    """Raises ValueError with the reason why there can be none."""
    ref, workload = target.ref, target.workload
    if target.settings.opt_out:
        raise ValueError("it has opted out")
    if target.reverted:
        raise ValueError("it is reverted, so also delete any patch or values that it has by now")
    if workload is None or workload.template is None:
        raise ValueError("its pod template cannot be read")
    if workload.owner:
        raise ValueError(f"{workload.owner} writes its template")
    if ref.kind == "Job":
        raise ValueError("a Job's template cannot be changed")
    if target.vpa.problem:
        raise ValueError(target.vpa.problem)
    advised = advised_size(target, now=now)
    doubts = [f"{resource} of {name}: {text}" for (name, resource), text in advised.doubts.items()]
    if not (lists := dict(_lists(workload.template, advised, target.settings))):
        raise ValueError("; ".join(doubts) or "no container of its template has advice")
    spec = {"template": {"spec": lists}}
    body = {
        "apiVersion": _API_VERSIONS[ref.kind],
        "kind": ref.kind,
        "metadata": {"name": ref.name, "namespace": ref.namespace},
        "spec": {"jobTemplate": {"spec": spec}} if ref.kind == "CronJob" else spec,
    }
    comments = [
        *(f"{key[1]} of {key[0]} is at risk: {'; '.join(e)}" for key, e in advised.risks.items()),
        *dict.fromkeys(each.message for each in advised.held),
        *doubts,
        *filter(None, [advised.qos_change]),
    ]
    blocks = {each.name: advised.block(each) for each in workload.template.lasting}
    return Patch(ref, body, comments, blocks)


def _lists(
    template: PodSpec, advised: Advised, settings: Settings
) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    for key, main in (("initContainers", False), ("containers", True)):
        # Kustomize moves the entries of a patch to the front, so one that left any out would
        # change the order in which init containers run.
        entries = [
            _entry(each.name, advised.sizes.get(each.name, Resources()), settings)
            for each in template.containers
            if (each.role is Role.MAIN) == main
        ]
        if any("resources" in each for each in entries):
            yield key, entries


def _entry(name: str, size: Resources, settings: Settings) -> dict[str, Any]:
    """Values that stay are written too: the cluster may have them from the patch this replaces."""
    removed = (each for each in size.requests if settings.limit(each)[0] == "remove")
    sides = {
        "requests": as_text(size.requests),
        "limits": dict.fromkeys(removed) | as_text(size.limits),
    }
    resources = {side: values for side, values in sides.items() if values}
    return {"name": name} | ({"resources": resources} if resources else {})
