"""Which VPAs to create, change and delete, and what each policy's status is to say."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import msgspec

from vpa.kube import kinds
from vpa.kube.validation import violations
from vpa.kube.wire.autoscaler import WireAutoscaler
from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.budgets import parse_budgets
from vpa.model.guardrails import APPLIED_ANNOTATION, Guardrails, last_applied, merge
from vpa.model.ownership import Directory, owner_chain
from vpa.model.policy import Policy, is_policy
from vpa.model.reference import Ref
from vpa.model.settings import DEFAULT_SETTINGS, opts_out, override
from vpa.model.workload import Workload
from vpa.runtime.gates import Gates

# A Job by itself is over before there is any advice, and a bare ReplicaSet is rarely meant.
_USUAL_KINDS = ("Deployment", "StatefulSet", "DaemonSet", "CronJob")
_LONGEST_NAME = 200
_EXAMPLES = 10
# Among a VPA's owners, and in a status. Thousands of policies may overlap.
_MOST_POLICIES_NAMED = 32
_API_VERSIONS = {kind.name: kind.api_version for kind in kinds.WORKLOADS}
# Only the webhook knows its gates, and its refusal reaches the status too.
_ALL_GATES = Gates(cpu_startup_boost=True, in_place=True, per_vpa_config=True)

Json = dict[str, Any]


@dataclass(slots=True)
class Matches:
    """What one policy selects, for its status."""

    workloads: int = 0
    namespaces: int = 0
    examples: list[Ref] = field(default_factory=list)
    managed: int = 0
    # Workloads that have a VPA which a person wrote.
    own: int = 0
    outranked_by: set[str] = field(default_factory=set)
    # Why the first VPA that cannot take its guardrails cannot.
    conflict: str = ""
    last_namespace: str = ""

    def count(self, workload: Ref) -> None:
        """They must come in order, which spares each policy a list of all that it selects."""
        self.workloads += 1
        if workload.namespace != self.last_namespace:
            self.namespaces, self.last_namespace = self.namespaces + 1, workload.namespace
        if self.workloads <= _EXAMPLES:
            self.examples.append(workload)


@dataclass(frozen=True, slots=True)
class Write:
    """What a VPA is to have. Whatever else people add to its metadata stays."""

    policy: Policy
    target: Ref
    owners: list[Json]
    spec: Json
    # The value of `APPLIED_ANNOTATION`, if it is to have one.
    applied: str | None


@dataclass(slots=True)
class Plan:
    """The writes that bring the managed VPAs in line with the policies."""

    create: list[Write] = field(default_factory=list)
    change: list[tuple[Autoscaler, Write]] = field(default_factory=list)
    delete: list[Autoscaler] = field(default_factory=list)
    # Their workload is gone, perhaps only for the moment.
    waiting: list[Autoscaler] = field(default_factory=list)
    matches: dict[str, Matches] = field(default_factory=lambda: defaultdict(Matches))


def autoscaler_name(target: Ref) -> str:
    name = f"{target.name}-{target.kind.lower()}"
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[:_LONGEST_NAME].rstrip('.-')}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def is_managed(vpa: Autoscaler) -> bool:
    """The name counts too, since a person's copy of one of ours carries its owner along."""
    return bool(vpa.manifest) and vpa.target is not None and vpa.name == autoscaler_name(vpa.target)


def controller_of(vpa: Autoscaler) -> str:
    """The name of the policy that a managed VPA follows."""
    return next((each["name"] for each in _stored(vpa)[0] if each.get("controller")), "")


def wanted_spec(policy: Policy, target: Ref, vpa: Autoscaler | None) -> tuple[Json, str | None]:
    """The whole spec that a policy wants for a target's VPA, and its `APPLIED_ANNOTATION`.

    `vpa` is the managed one that the target has. Raises ValueError if the webhook would refuse.
    """
    reference = {"apiVersion": _API_VERSIONS[target.kind], "kind": target.kind, "name": target.name}
    stored: Json = _stored(vpa)[1] if vpa else {"targetRef": reference}
    present = Guardrails(
        stored.get("updatePolicy", {}).get("minReplicas"),
        tuple(stored.get("resourcePolicy", {}).get("containerPolicies", ())),
    )
    merged, applied = merge(
        present, last_applied(vpa.annotations if vpa else {}), policy.guardrails
    )
    spec = _in_mode(stored, policy.creates)
    if merged != present:
        spec = _with_guardrails(spec, merged)
        if refusal := _refusal(spec, stored):
            raise ValueError(refusal)
    return spec, applied.as_annotation()


def mistake_in(policy: Policy) -> str:
    """What the webhook would refuse in any VPA of this policy; empty if nothing."""
    return _mistake_in(msgspec.json.encode(policy.guardrails))


@lru_cache(maxsize=1024)
def _mistake_in(guardrails_json: bytes) -> str:
    guardrails = msgspec.json.decode(guardrails_json, type=Guardrails)
    refusal = _refusal(_with_guardrails(_in_mode({}, Mode.OFF), guardrails), {})
    return refusal and f"createAutoscalers.{refusal.removeprefix('updatePolicy.')}"


def in_order(workloads: Iterable[Workload]) -> list[Workload]:
    """As a `Planner` takes them."""
    return sorted(workloads, key=lambda each: (each.namespace, each.ref.kind, each.name))


class Planner:
    """Makes a plan a workload at a time, so that the caller sets the pace."""

    def __init__(
        self,
        autoscalers: Iterable[Autoscaler],
        selecting: Callable[[Ref], list[Policy]],
        directory: Directory,
    ) -> None:
        self._selecting = selecting
        self._plan = Plan()
        self._managed: dict[Ref | None, Autoscaler] = {}
        self._covered: set[Ref] = set()
        for each in autoscalers:
            if is_managed(each):
                self._managed[each.target] = each
            else:
                # A VPA on a Deployment's ReplicaSet speaks for that Deployment too.
                self._covered.update(owner_chain(each.target, directory))

    def concerns(self, workload: Workload) -> bool:
        """Most are old ReplicaSets and Jobs, which no policy selects."""
        return not workload.owner or workload.ref in self._managed

    def add(self, workload: Workload) -> None:
        """Call it with the workloads `in_order`."""
        result, ref = self._plan, workload.ref
        covered = ref in self._covered
        policies = [] if workload.owner else self._selecting(ref)
        policies = [each for each in policies if ref.kind in (each.kinds or _USUAL_KINDS)]
        for policy in policies:
            matches = result.matches[policy.name]
            matches.count(ref)
            matches.own += covered
            if policy is not policies[0] and len(matches.outranked_by) < _MOST_POLICIES_NAMED:
                matches.outranked_by.add(policies[0].name)
        asking = [] if covered else [each for each in policies if each.creates]
        vpa = self._managed.pop(ref, None)
        if not asking:
            result.delete += [vpa] if vpa else []
        elif vpa:
            _keep(result, vpa, ref, asking, sound=not mistake_in(asking[0]))
        elif not (mistake_in(asking[0]) or opts_out(workload.annotations)):
            wanted = wanted_spec(asking[0], ref, None)
            result.create.append(Write(asking[0], ref, _owners(asking), *wanted))

    def finish(self) -> Plan:
        self._plan.waiting = list(self._managed.values())
        return self._plan


def plan(
    workloads: Iterable[Workload],
    autoscalers: Iterable[Autoscaler],
    selecting: Callable[[Ref], list[Policy]],
    directory: Directory,
) -> Plan:
    planner = Planner(autoscalers, selecting, directory)
    for workload in in_order(workloads):
        planner.add(workload)
    return planner.finish()


def _keep(result: Plan, vpa: Autoscaler, target: Ref, asking: list[Policy], *, sound: bool) -> None:
    policy, matches = asking[0], result.matches[asking[0].name]
    matches.managed += 1
    (owners, spec), applied = _stored(vpa), vpa.annotations.get(APPLIED_ANNOTATION)
    # A mode that acts must not come without the guardrails that were meant for it.
    wanted = _in_mode(spec, Mode.OFF) if policy.creates is Mode.OFF else spec, applied
    try:
        wanted = wanted_spec(policy, target, vpa) if sound else wanted
    except ValueError as error:
        conflict = f"VPA {vpa} stays as it is, since what was added to it conflicts: {error}"
        matches.conflict = min(matches.conflict or conflict, conflict)
    others = [each for each in owners if not is_policy(each["apiVersion"], each["kind"])]
    write = Write(policy, target, _owners(asking) + others, *wanted)
    if (write.owners, write.spec, write.applied) != (owners, spec, applied):
        result.change.append((vpa, write))


def _owners(asking: list[Policy]) -> list[Json]:
    """Not just the first, since the garbage collector deletes a VPA once its last owner is gone."""
    head = {"apiVersion": kinds.POLICY.api_version, "kind": kinds.POLICY.name}
    named = asking[:_MOST_POLICIES_NAMED]
    first, *rest = (head | {"name": each.name, "uid": each.uid} for each in named)
    return [{**first, "controller": True}, *rest]


def _stored(vpa: Autoscaler) -> tuple[list[Json], Json]:
    """Its owners and its spec."""
    manifest = msgspec.json.decode(vpa.manifest)
    return manifest["metadata"]["ownerReferences"], manifest["spec"]


def _in_mode(spec: Json, mode: Mode | None) -> Json:
    return spec | {"updatePolicy": spec.get("updatePolicy", {}) | {"updateMode": mode}}


def _with_guardrails(spec: Json, guardrails: Guardrails) -> Json:
    entries = list(guardrails.container_policies)
    update = _stated(spec["updatePolicy"] | {"minReplicas": guardrails.min_replicas})
    resources = {"containerPolicies": entries} if entries else None
    return _stated(spec | {"updatePolicy": update, "resourcePolicy": resources})


def _stated(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _refusal(spec: Json, stored: Json) -> str:
    try:
        new, old = (
            msgspec.convert({"metadata": {}, "spec": each}, WireAutoscaler)
            for each in (spec, stored)
        )
        found = violations(new, old, _ALL_GATES)
    except (ValueError, OverflowError) as error:
        return f"resourcePolicy: {error}"
    # A field's last fault is its most telling: `512m` is no whole number of bytes, and a slip.
    faults = {each.field.removeprefix("spec."): each.message for each in found}
    return next((f"{name}: {message}" for name, message in faults.items()), "")


def status_of(policy: Policy, matches: Matches, failure: str) -> dict[str, object]:
    failure = matches.conflict or failure
    if mistake := mistake_in(policy):
        failure = f"No VPA is created or changed until this is mended: {mistake}"
    try:
        parse_budgets(override(DEFAULT_SETTINGS, policy.settings).disruption_budgets)
    except ValueError as error:
        failure = f"The VPAs that it selects are held still until this is mended: {error}"
    return {
        "observedGeneration": policy.generation,
        "namespaces": matches.namespaces,
        "workloads": matches.workloads,
        "managedAutoscalers": matches.managed,
        "ownAutoscalers": matches.own,
        "examples": [str(ref) for ref in matches.examples],
        "outrankedBy": sorted(matches.outranked_by),
        "problem": failure,
    }
