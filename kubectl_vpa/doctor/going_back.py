"""What workloads would lose if upstream's programs took Snug's place."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from http import HTTPStatus

from msgspec import structs

from kubectl_vpa.doctor.finding import Finding, Level, forbidden, ok, some, warning
from kubectl_vpa.doctor.snapshot import InstallationSnapshot
from kubectl_vpa.output.terminal import amount
from recommender.checkpoints import codec
from recommender.checkpoints.codec import Checkpoint
from recommender.checkpoints.store import Store
from recommender.flags import Flags
from recommender.recommend.recommendations import RecommendationRequest, recommend
from recommender.recommend.targets import memory_rules
from vpa.kube.client import ApiError
from vpa.kube.kinds import CHECKPOINT, CLUSTER_OVERRIDE, NAMESPACE, OVERRIDE, POLICY, VPA, WORKLOADS
from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.ownership import serves
from vpa.model.policy import InvalidSettings
from vpa.model.resources import MEMORY, MIB, quantity_of
from vpa.model.status import Recommendation, Status


async def check_oom_floors(snapshot: InstallationSnapshot) -> AsyncIterator[Finding]:
    findings = list(_unseen(snapshot))
    saved = defaultdict(list)
    try:
        async for each in Store(snapshot.cluster).read():
            saved[each.metadata.namespace, each.spec.vpa_object_name].append(each)
    except ApiError as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise
        findings.append(forbidden(f"list {CHECKPOINT}"))
    for vpa in snapshot.vpas:
        flags = _flags_for(snapshot, vpa)
        findings += lost_floors(vpa, saved[vpa.namespace, vpa.name], flags, now=snapshot.now)
    for finding in findings or [ok("no workload would lose an OOM floor")]:
        yield finding


async def check_held_back(snapshot: InstallationSnapshot) -> AsyncIterator[Finding]:
    """Upstream knows no settings, stops or reverts, and would follow each VPA's mode."""
    findings = list(_unseen(snapshot))
    if hidden := set(snapshot.forbidden) & {POLICY, NAMESPACE, *WORKLOADS}:
        findings.append(forbidden(f"list {some(hidden)}, on which settings depend"))
    if hidden := set(snapshot.forbidden) & {OVERRIDE, CLUSTER_OVERRIDE}:
        findings.append(forbidden(f"list {some(hidden)}, which hold stops and reverts"))
    for vpa in snapshot.vpas:
        if vpa.mode is Mode.OFF:
            continue
        try:
            settings = snapshot.policies.settings_of(vpa)
        except InvalidSettings as error:
            settings = error.fallback
        held = {"opt-out": settings.opt_out, "dry-run": settings.dry_run, "paused": settings.paused}
        causes = [f"has the setting {name}" for name in held if held[name]]
        if override := snapshot.overrides.deciding(vpa.namespace, vpa.target):
            causes.append(f"is under a {override.order.lower()}")
        if causes:
            message = f"{vpa.target} {causes[0]}, which upstream would ignore"
            findings.append(warning(message, f"set the mode of VPA {vpa} to Off"))
    for finding in findings or [ok("no VPA is held back by a setting, a stop or a revert")]:
        yield finding


def lost_floors(
    vpa: Autoscaler, checkpoints: list[Checkpoint], flags: Flags, *, now: float
) -> Iterator[Finding]:
    """For each container whose floor is above what upstream would make of its checkpoint."""
    if vpa.target is None:
        return
    history, post, rows, floors = flags.empty_history(), flags.post_processing(), {}, {}
    for checkpoint in checkpoints:
        name = checkpoint.spec.container_name
        if (policy := vpa.policy_for(name)).off or name not in vpa.status.advice:
            continue
        try:
            saved = codec.decode(checkpoint, history, now=now).snapshot
        except ValueError as error:
            message = f"checkpoint {vpa.namespace}/{checkpoint.metadata.name} is unusable: {error}"
            yield Finding(Level.UNKNOWN, message, "let the recommender write it again")
            continue
        rows[name] = history.row(vpa.target, name)
        history.merge(rows[name], replace(saved, floors=[], peaks={}))  # What upstream reads.
        rules = history.default_rules
        rules = memory_rules(policy, rules) if flags.feature_gates.per_vpa_config else rules
        needs = [each.need_bytes for each in saved.floors if now - each.at < rules.window_seconds]
        if needs and policy.controls(MEMORY):
            floors[name] = quantity_of(MEMORY, -(-max(needs) // MIB) * MIB)
    if not floors:
        return
    request = RecommendationRequest(structs.replace(vpa, status=Status()), rows)
    (advice,) = recommend([request], history, flags.strategies(), post, now=now)
    for name, floor in sorted(floors.items()):
        policy = vpa.policy_for(name)
        floor = min(floor, policy.max_allowed.get(MEMORY) or post.max_allowed.get(MEMORY) or floor)
        # With no memory peak closed yet, upstream starts from the least that it may advise.
        least = quantity_of(MEMORY, post.pod_min_bytes // len(rows))
        least = max(least, policy.min_allowed.get(MEMORY, least))
        after = advice.get(name, Recommendation()).target.get(MEMORY, least)
        if after < floor:
            keep = floor if floor.whole % MIB else f"{floor.whole // MIB}Mi"
            yield warning(
                f"{vpa.target}, container {name}: memory could fall from its OOM floor of "
                f"{amount(MEMORY, floor.whole)} to {amount(MEMORY, after.whole)}",
                f"in VPA {vpa}, give container {name} `minAllowed: {{memory: {keep}}}`",
            )


def _unseen(snapshot: InstallationSnapshot) -> Iterator[Finding]:
    if VPA in snapshot.forbidden:
        yield forbidden(f"list {VPA}")
    elif snapshot.confined:
        yield forbidden(f"list {VPA} outside namespace {snapshot.cluster.scope.namespace}")


def _flags_for(snapshot: InstallationSnapshot, vpa: Autoscaler) -> Flags:
    for each in snapshot.installation.recommenders:
        if vpa.namespace in each.scope and serves(each.flags.recommender_name, vpa):
            return each.flags
    return Flags()
