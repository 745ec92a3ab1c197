"""Checks of the API, and of the VPAs themselves."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterator

from kubectl_vpa.doctor.finding import Finding, forbidden, ok, problem, skipped, some, warning
from kubectl_vpa.doctor.snapshot import InstallationSnapshot
from vpa.kube.kinds import CHECKPOINT, POLICY, STATE, VPA
from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.budgets import parse_budgets
from vpa.model.lint import lint
from vpa.model.ownership import autoscalers_of, owner_chain, serves
from vpa.model.pod import Pod
from vpa.model.status import CONFIG_UNSUPPORTED, PROVIDED

_APPLY = "run `kubectl apply -f crds/`"
_MEND_SETTING = "mend or remove that setting"
# Several passes of a recommender at its default pace.
_UNANSWERED_SECONDS = 300.0


async def check_crds(snapshot: InstallationSnapshot) -> AsyncIterator[Finding]:
    served = await snapshot.served(VPA.api_version)
    if missing := [kind for kind in (VPA, CHECKPOINT) if kind.plural not in served]:
        yield problem(f"the cluster does not serve {some(missing)}", _APPLY)
    elif f"{VPA.plural}/status" not in served:
        yield problem("the VPA CRD has no status subresource, so no advice can be written", _APPLY)
    elif POLICY.plural not in await snapshot.served(POLICY.api_version):
        yield warning(f"the cluster does not serve {POLICY}, which only policies need", _APPLY)
    elif STATE.plural not in await snapshot.served(STATE.api_version):
        lost = "so a restart of the updater forgets rollouts under way"
        yield warning(f"the cluster does not serve {STATE}, {lost}", _APPLY)
    else:
        yield ok("VPAs, checkpoints, states and AutoscalingPolicies are served")


async def check_in_place(snapshot: InstallationSnapshot) -> AsyncIterator[Finding]:
    only = [vpa for vpa in snapshot.vpas if vpa.mode is Mode.IN_PLACE]
    preferred = [vpa for vpa in snapshot.vpas if vpa.mode is Mode.IN_PLACE_OR_RECREATE]
    lacks = "this cluster cannot resize pods in place"
    fix = "move to Kubernetes 1.33 or later, or use the mode Recreate"
    if "pods/resize" in await snapshot.served("v1"):
        yield ok("this cluster can resize pods in place")
    elif only:
        yield problem(f"{lacks}, so nothing updates the pods of {some(only)}", fix)
    elif preferred:
        yield warning(f"{lacks}, so the pods of {some(preferred)} are evicted", fix)
    else:
        yield skipped(f"{lacks}, and no VPA asks for that")
    for updater in snapshot.installation.updaters:
        gated = [vpa for vpa in only if vpa.namespace in updater.scope]
        if gated and updater.desired and not updater.flags.feature_gates.in_place:
            yield problem(
                f"{updater} lacks the feature gate for the mode InPlace of {some(gated)}",
                "give all three programs --feature-gates=InPlace=true",
            )


async def check_autoscalers(snapshot: InstallationSnapshot) -> AsyncIterator[Finding]:
    namespace = snapshot.cluster.scope.namespace
    where = f"namespace {namespace}" if namespace else "the cluster"
    if VPA in snapshot.forbidden:
        yield forbidden(f"list {VPA} in {where}")
        return
    if snapshot.confined:
        yield forbidden(f"list {VPA} outside {where}")
    pods = defaultdict(list)
    for pod in snapshot.pods:
        for vpa in autoscalers_of(pod.owner, pod.labels, snapshot.cluster):
            pods[vpa.uid].append(pod)
    findings = [
        each
        for vpa in snapshot.vpas
        for each in (*_overlaps(snapshot, vpa), *_faults(snapshot, vpa, pods[vpa.uid]))
    ]
    if not snapshot.vpas:
        yield skipped(f"there are no VPAs in {where}")
    elif not findings:
        yield ok(f"none overlaps another or is invalid, of {len(snapshot.vpas)} in {where}")
    for finding in findings:
        yield finding


def _overlaps(snapshot: InstallationSnapshot, vpa: Autoscaler) -> Iterator[Finding]:
    """Each pair once. A VPA on a Deployment also has the pods of one on its ReplicaSet."""
    for target in owner_chain(vpa.target, snapshot.cluster):
        for other in snapshot.cluster.autoscalers_for(target):
            new_pair = target != vpa.target or other.age_order < vpa.age_order
            if new_pair and Mode.OFF not in (vpa.mode, other.mode):
                older, newer = sorted((vpa, other), key=lambda each: each.age_order)
                yield problem(
                    f"{older} and {newer} both have the pods of {vpa.target}; only the first acts",
                    f"delete {newer.name}, or set its mode to Off",
                )


def _faults(snapshot: InstallationSnapshot, vpa: Autoscaler, pods: list[Pod]) -> Iterator[Finding]:
    edit = f"`kubectl -n {vpa.namespace} edit vpa {vpa.name}`"
    try:
        settings = snapshot.policies.settings_of(vpa)
    except ValueError as error:
        yield problem(f"{vpa} is held still: {error}", _MEND_SETTING)
    else:
        try:
            parse_budgets(settings.disruption_budgets)
        except ValueError as error:
            yield problem(f"no pod of {vpa} is updated: disruption-budgets: {error}", _MEND_SETTING)
    if vpa.problem or vpa.target is None:
        yield problem(f"{vpa}: {vpa.problem or 'it has no targetRef'}", f"run {edit}")
        return
    visible = vpa.target.built_in and snapshot.cluster.workloads[vpa.target.kind].available
    if visible and snapshot.cluster.workload(vpa.target) is None:
        yield warning(f"{vpa}: {vpa.target} does not exist", f"delete the VPA, or run {edit}")
    elif not vpa.target.built_in and vpa.status.says(CONFIG_UNSUPPORTED, True):
        # Whether a custom kind can be read depends on the recommender's rights, not the user's.
        cause = next(c.message for c in vpa.status.conditions if c.type == CONFIG_UNSUPPORTED)
        yield warning(f"{vpa}: {cause}", f"see that it exists and has a scale, or run {edit}")
    for finding in lint(vpa, snapshot.cluster, pods):
        if finding.reason == "IgnoredAnnotation":
            yield warning(f"{vpa}: {finding.message}", "move or remove that annotation")
        elif finding.reason != "SharedTarget":
            yield warning(f"{vpa}: {finding.message}", f"run {edit}")
    waited = snapshot.now - vpa.created_at > _UNANSWERED_SECONDS
    if waited and not (vpa.status.condition(PROVIDED) or vpa.status.advice):
        served = any(
            vpa.namespace in each.scope and serves(each.flags.recommender_name, vpa)
            for each in snapshot.installation.recommenders
        )
        fix = "see the recommender's log" if served else "run one for its namespace and its name"
        yield problem(f"no recommender has ever answered {vpa}", fix)
