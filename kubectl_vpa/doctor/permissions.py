"""Whether each program's ServiceAccount may do what it needs to, as the API server sees it."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import suppress
from http import HTTPStatus
from pathlib import PurePosixPath
from typing import NamedTuple

import msgspec

from admission.flags import Flags as WebhookFlags
from admission.registration import NAME as REGISTRATION
from kubectl_vpa.cluster.installation import Program
from kubectl_vpa.doctor.finding import Finding, forbidden, ok, problem, skipped, some, warning
from kubectl_vpa.doctor.snapshot import InstallationSnapshot, lease_of
from kubectl_vpa.doctor.usage import EXTERNAL_API
from recommender.flags import Flags as RecommenderFlags
from recommender.sources.flags import EXTERNAL, METRICS_SERVER
from updater.flags import Flags as UpdaterFlags
from updater.snapshot.cluster_autoscaler import CONFIG_MAP_NAME
from vpa.kube import kinds
from vpa.kube.client import ApiError, Client
from vpa.kube.cluster_view import NODE_GUARDS
from vpa.kube.kinds import Kind
from vpa.model.guards import size_hold
from vpa.model.policy import InvalidSettings
from vpa.runtime.common_flags import CommonFlags
from vpa.runtime.sizing_flags import SizingFlags

_REVIEW = Kind("SubjectAccessReview", "authorization.k8s.io/v1", "subjectaccessreviews")
_FOLLOW = "list watch"
_EVERYWHERE = ""
# A program asks for these only where the cluster serves them.
_NEIGHBOURS = (kinds.NODE_POOL, kinds.SCHEDULING_POLICY, kinds.CLUSTER_SCHEDULING_POLICY)


class Need(NamedTuple):
    verbs: str
    kind: Kind
    subresource: str = ""
    # What is lost without it; empty if the program cannot work.
    feature: str = ""
    # None for the namespaces that the program serves.
    namespace: str | None = None
    name: str = ""


def needs_of(program: Program[CommonFlags]) -> Iterator[Need]:
    flags = program.flags
    yield from (Need(_FOLLOW, kind) for kind in (kinds.VPA, *kinds.WORKLOADS))
    for kind in (kinds.POLICY, kinds.NAMESPACE):
        yield Need(_FOLLOW, kind, feature="AutoscalingPolicies", namespace=_EVERYWHERE)
    if lease := lease_of(program):
        yield Need("get update", kinds.LEASE, namespace=lease[0], name=lease[1])
        yield Need("create", kinds.LEASE, namespace=lease[0])
    if isinstance(flags, RecommenderFlags):
        yield from _recommender(flags)
    if isinstance(flags, SizingFlags):
        yield from _sizing(flags)
    if isinstance(flags, UpdaterFlags):
        yield from _updater(flags, program.home)
    if isinstance(flags, WebhookFlags):
        yield Need("create", kinds.VPA, feature="the webhook's test of its own route")
        if size_hold.NAME not in flags.disable_guards:
            yield Need(_FOLLOW, kinds.STATE, feature=f"part of guard {size_hold.NAME}")
        yield Need(_FOLLOW, kinds.SCHEDULING_POLICY, feature="Kupid's policies")
        yield Need(_FOLLOW, kinds.CLUSTER_SCHEDULING_POLICY, "", "Kupid's policies", _EVERYWHERE)
        if flags.register_webhook:
            yield Need("list", kinds.WEBHOOK_CONFIGURATION, namespace=_EVERYWHERE)
            yield Need("patch", kinds.WEBHOOK_CONFIGURATION, "", "", _EVERYWHERE, REGISTRATION)
        if not _has_certificate_files(flags, program.mounts):
            yield Need("get update", kinds.SECRET, namespace=program.home, name=flags.tls_secret)


def _has_certificate_files(flags: WebhookFlags, mounts: Collection[str]) -> bool:
    """The webhook looks for the files. From outside, a volume at their path stands for them."""
    mounted = any(map(PurePosixPath(flags.tls_cert_file).is_relative_to, mounts))
    return flags.names_certificate_files or mounted


def _recommender(flags: RecommenderFlags) -> Iterator[Need]:
    yield Need(_FOLLOW, kinds.POD)
    yield Need("patch", kinds.VPA, "status")
    yield Need(_FOLLOW, kinds.EVENT, feature="learning from evictions")
    yield Need(f"{_FOLLOW} create patch", kinds.STATE, feature="recording memory peaks")
    yield Need(_FOLLOW, kinds.HPA, feature="the setting hpa: size")
    saving = "checkpoints" if flags.reads_history else ""
    yield Need("get list create patch delete", kinds.CHECKPOINT, feature=saving)
    if flags.live_source == METRICS_SERVER:
        yield Need("list", kinds.POD_METRICS)
    if flags.live_source == EXTERNAL:
        metrics = flags.external_metrics_cpu_metric, flags.external_metrics_memory_metric
        # To RBAC, each metric is a resource of its own.
        yield from (Need("list", Kind(name, EXTERNAL_API, name)) for name in metrics if name)
    yield Need("create patch delete", kinds.VPA, feature="AutoscalingPolicies")
    yield Need("patch", kinds.POLICY, "status", "AutoscalingPolicies", _EVERYWHERE)


def _sizing(flags: SizingFlags) -> Iterator[Need]:
    yield Need(_FOLLOW, kinds.LIMIT_RANGE)
    yield Need(_FOLLOW, kinds.OVERRIDE, feature="vpa stop and vpa revert")
    yield Need(_FOLLOW, kinds.CLUSTER_OVERRIDE, "", "vpa stop -A", _EVERYWHERE)
    guards = {
        "quota": Need(_FOLLOW, kinds.QUOTA),
        "hpa": Need(_FOLLOW, kinds.HPA),
        "webhook": Need("list", kinds.WEBHOOK_CONFIGURATION, namespace=_EVERYWHERE),
    }
    for guard, need in guards.items():
        if guard not in flags.disable_guards:
            yield need._replace(feature=f"guard {guard}")
    if NODE_GUARDS - flags.disable_guards:
        yield Need(_FOLLOW, kinds.NODE, "", "the guards that look at nodes", _EVERYWHERE)
        yield Need(_FOLLOW, kinds.VOLUME, "", "pods that a volume ties to a node", _EVERYWHERE)
        yield Need(_FOLLOW, kinds.NODE_POOL, "", "Karpenter's NodePools", _EVERYWHERE)


def _updater(flags: UpdaterFlags, home: str) -> Iterator[Need]:
    yield Need(_FOLLOW, kinds.POD)
    yield Need("create", kinds.POD, "eviction")
    yield Need("patch", kinds.POD, "resize", "resizing in place")
    yield Need("patch", kinds.POD, "", "resizing in place")
    yield Need("create", kinds.EVENT, feature="Events")
    yield Need(f"{_FOLLOW} create patch delete", kinds.STATE, feature="its records")
    yield Need("patch", kinds.VPA, "status", "the condition RecommendationApplied")
    if "room" not in flags.disable_guards:
        # Also with no Cluster Autoscaler: an updater that may not look assumes that there is one.
        where, name = flags.cluster_autoscaler_namespace, CONFIG_MAP_NAME
        yield Need("get", kinds.CONFIG_MAP, "", "Cluster Autoscaler's status", where, name)
    if flags.use_admission_controller_status:
        namespace = flags.admission_controller_status_lease_namespace or home
        name = flags.admission_controller_status_lease_name
        yield Need("get", kinds.LEASE, namespace=namespace, name=name)


async def check_permissions(site: InstallationSnapshot) -> AsyncIterator[Finding]:
    programs = site.installation.running
    if not programs and site.installation.complete:
        yield skipped("no program has a Deployment, so no ServiceAccount is known")
    elif not programs:
        yield forbidden("list Deployments in all namespaces, to find the ServiceAccounts")
    absent = [
        kind for kind in _NEIGHBOURS if kind.plural not in await site.served(kind.api_version)
    ]
    for program in programs:
        try:
            denied = await _denied(site.cluster.client, program, absent)
            unable = await _cannot_roll_out(site, program)
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            yield forbidden(f"create {_REVIEW}")
            return
        account = f"ServiceAccount {program.namespace}/{program.account}"
        if unable:
            yield warning(
                f"replace-by: rollout has no effect in {some(unable)}: "
                f"{account} may not patch {kinds.DEPLOYMENT}",
                "set the chart's updater.patchDeployments, or grant that in a role",
            )
        elif not denied:
            yield ok(f"{account} has all that the {program.role} uses")
        if vital := denied.pop("", None):
            fix = "apply the chart or the manifests again, or grant that in a role"
            yield problem(f"{account} may not {'; '.join(vital)}", fix)
        if denied:
            actions = "; ".join(action for each in denied.values() for action in each)
            yield warning(
                f"the {program.role} does without {', '.join(denied)}: {account} may not {actions}",
                "grant that; under upstream's manifests, `kubectl apply -f deploy/add-on.yaml`",
            )


async def _cannot_roll_out(site: InstallationSnapshot, program: Program[CommonFlags]) -> list[str]:
    """The namespaces in which a VPA asks for rollouts that this program may not start."""
    if not isinstance(flags := program.flags, UpdaterFlags):
        return []
    asking = set()
    for vpa in (each for each in site.vpas if each.namespace in program.scope):
        with suppress(InvalidSettings):  # Another check tells of that.
            if "rollout" in (site.policies.settings_of(vpa).replace_by, flags.settings.replace_by):
                asking.add(vpa.namespace)
    client, need = site.cluster.client, Need("patch", kinds.DEPLOYMENT)
    if not asking or await _may(client, program, need, "patch"):
        return []
    return [
        namespace
        for namespace in sorted(asking)
        if not await _may(client, program, need._replace(namespace=namespace), "patch")
    ]


async def _denied(
    client: Client, program: Program[CommonFlags], absent: Collection[Kind]
) -> dict[str, list[str]]:
    """What it may not do, by the feature that this costs."""
    denied = defaultdict(list)
    for need in (each for each in needs_of(program) if each.kind not in absent):
        verbs = need.verbs.split()
        answers = await asyncio.gather(*(_may(client, program, need, verb) for verb in verbs))
        if refused := [verb for verb, allowed in zip(verbs, answers, strict=True) if not allowed]:
            what = f"{need.kind}/{need.subresource}".rstrip("/")
            denied[need.feature].append(f"{', '.join(refused)} {what} {need.name}".rstrip())
    return denied


async def _may(client: Client, program: Program[CommonFlags], need: Need, verb: str) -> bool:
    accounts = "system:serviceaccounts"
    spec = {
        "user": f"system:serviceaccount:{program.namespace}:{program.account}",
        "groups": [accounts, f"{accounts}:{program.namespace}", "system:authenticated"],
        "resourceAttributes": {
            "verb": verb,
            "group": need.kind.group,
            "resource": need.kind.plural,
            "subresource": need.subresource,
            "namespace": program.scope.namespace if need.namespace is None else need.namespace,
            "name": need.name,
        },
    }
    answer = await client.create(_REVIEW.path(), {"spec": spec})
    return bool(msgspec.json.decode(answer)["status"]["allowed"])
