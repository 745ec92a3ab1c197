"""Checks of the programs: that they run, hold their Leases, and have no rival."""

from collections.abc import AsyncIterator, Iterator
from itertools import combinations

from kubectl_vpa.cluster.installation import RECOMMENDER, UPDATER, WEBHOOK, Program
from kubectl_vpa.doctor.finding import Finding, forbidden, ok, problem, skipped, some, warning
from kubectl_vpa.doctor.snapshot import InstallationSnapshot, lease_of, place_of
from kubectl_vpa.output.terminal import span
from recommender.flags import Flags as RecommenderFlags
from updater.flags import Flags as UpdaterFlags
from vpa.kube import kinds, webhooks
from vpa.kube.lease import LeaseObject, last_renewed
from vpa.model.autoscaler import Mode
from vpa.model.status import APPLIED, PROVIDED
from vpa.runtime.common_flags import CommonFlags

# As long as the updater trusts the webhook's Lease, which also covers a clock that is a little off.
_FRESH_SECONDS = UpdaterFlags().admission_controller_status_lease_timeout
_CONDITIONS = {RECOMMENDER: PROVIDED, UPDATER: APPLIED}
_INSTALL = "install Snug with its Helm chart, or with `kubectl apply -k deploy/manifests`"


async def check_programs(snapshot: InstallationSnapshot) -> AsyncIterator[Finding]:
    for role, programs in snapshot.installation.by_role.items():
        wanted = [each for each in programs if each.desired]
        for program in wanted:
            for finding in _deployed(program):
                yield finding
        if not wanted:
            yield _undeployed(snapshot, role, programs[0] if programs else None)


def _deployed(program: Program[CommonFlags]) -> Iterator[Finding]:
    state = f"{program} has {program.available} of {program.desired} replicas available"
    look = f"see `kubectl -n {program.namespace} describe deployment {program.name}` and its logs"
    if program.available >= program.desired:
        yield ok(state)
    else:
        yield (warning if program.available else problem)(state, look)
    if program.upstream:
        yield warning(f"{program} runs upstream's image", "swap it for Snug's, or remove it")
    for cause in program.unread:
        yield warning(f"cannot read a flag of {program}: {cause}", "mend it, or update `vpa`")


def _undeployed(
    snapshot: InstallationSnapshot, role: str, stopped: Program[CommonFlags] | None
) -> Finding:
    """It may run outside the cluster, or under a name that does not give it away."""
    if fresh := [lease for lease in snapshot.leases[role] if _is_fresh(snapshot, lease)]:
        return ok(f"the {role} has no Deployment here, but renews its Lease {_named(fresh[0])}")
    needed = role == RECOMMENDER or any(_needs(role, vpa.mode) for vpa in snapshot.vpas)
    say = problem if needed else warning
    if stopped:
        scale = f"`kubectl -n {stopped.namespace} scale deployment {stopped.name} --replicas=1`"
        return say(f"{stopped} is scaled to 0", f"run {scale}")
    if not snapshot.installation.complete:
        return forbidden(f"list Deployments in all namespaces, to find the {role}")
    if any(vpa.status.condition(_CONDITIONS.get(role, "")) for vpa in snapshot.vpas):
        message = f"the {role} has written statuses, but has no Deployment or live Lease"
        return warning(message, "see that it still runs; with --leader-elect its Lease shows that")
    return say(
        f"there is no sign of the {role}" + ("" if needed else ", which no VPA needs yet"), _INSTALL
    )


def _needs(role: str, mode: Mode) -> bool:
    return mode is not Mode.OFF if role == WEBHOOK else mode.evicts or mode.resizes


async def check_leases(snapshot: InstallationSnapshot) -> AsyncIterator[Finding]:
    found = {place_of(each): each for leases in snapshot.leases.values() for each in leases}
    expected = {place: each for each in snapshot.installation.running if (place := lease_of(each))}
    for place, program in expected.items():
        if place not in found and snapshot.all_leases:
            yield problem(f"{program} has not made its Lease {'/'.join(place)}", _logs(program))
    for role, leases in snapshot.leases.items():
        for lease in leases if any(place_of(each) in expected for each in leases) else leases[:1]:
            yield _lease(snapshot, role, lease, expected.get(place_of(lease)))
    webhook_places = {lease_of(each) for each in snapshot.installation.webhooks if each.desired}
    for updater in snapshot.installation.updaters:
        flags = updater.flags
        namespace = flags.admission_controller_status_lease_namespace or updater.home
        place = namespace, flags.admission_controller_status_lease_name
        waits = updater.desired and flags.use_admission_controller_status
        if waits and webhook_places and place not in webhook_places:
            yield problem(
                f"{updater} waits for the Lease {'/'.join(place)}, which no webhook renews",
                "give both the same $NAMESPACE, or set the updater's "
                "--admission-controller-status-lease-namespace and -name",
            )
    if not snapshot.all_leases:
        yield forbidden(f"list {kinds.LEASE} in all namespaces")
    elif not (found or expected):
        yield skipped("no program holds a Lease")


def _lease(
    snapshot: InstallationSnapshot,
    role: str,
    lease: LeaseObject,
    holder: Program[CommonFlags] | None,
) -> Finding:
    fix = _logs(holder) if holder else f"start the {role}, or delete a Lease that it left behind"
    if role == WEBHOOK and (cause := snapshot.webhook_notes.get(webhooks.PROBLEM_ANNOTATION)):
        return problem(f"the webhook does not renew its Lease {_named(lease)}: {cause}", fix)
    age = span(max(0, snapshot.now - last_renewed(lease)))
    if _is_fresh(snapshot, lease):
        return ok(f"{_named(lease)} was renewed {age} ago")
    # Without --leader-elect a program runs happily beside a Lease from earlier days.
    say = problem if holder or role == WEBHOOK else warning
    return say(f"nobody holds {_named(lease)}, which was last renewed {age} ago", fix)


async def check_rivals(snapshot: InstallationSnapshot) -> AsyncIterator[Finding]:
    findings = [
        problem(
            f"{one} and {other} are both the {one.role} of the same VPAs",
            "remove one, or split them with --vpa-object-namespace",
        )
        for one, other in combinations(snapshot.installation.running, 2)
        if _compete(one, other)
    ]
    if len(names := {name for name, _ in snapshot.autoscaler_hooks}) > 1 and _share_pods(snapshot):
        findings.append(
            problem(
                f"more than one autoscaler's webhook sizes new pods: {some(names)}",
                "delete the other's with `kubectl delete mutatingwebhookconfiguration NAME`",
            )
        )
    if snapshot.registrations is None or not snapshot.installation.complete:
        findings.append(forbidden("list all Deployments and webhook configurations"))
    for finding in findings or [ok("no second autoscaler is deployed or registered")]:
        yield finding


def _compete(one: Program[CommonFlags], other: Program[CommonFlags]) -> bool:
    names = {
        p.flags.recommender_name for p in (one, other) if isinstance(p.flags, RecommenderFlags)
    }
    if one.role != other.role or len(names) > 1:
        return False
    if one.role != WEBHOOK and lease_of(one) and lease_of(one) == lease_of(other):
        return False  # One stands by.
    return all(
        a.scope.namespace in b.scope for a, b in ((one, other), (other, one)) if a.scope.namespace
    )


def _share_pods(snapshot: InstallationSnapshot) -> bool:
    """Installations that are split by namespace have a registration each."""
    return not snapshot.policies.namespaces.available or any(
        len({name for name, hook in snapshot.autoscaler_hooks if snapshot.sends(hook, each.name)})
        > 1
        for each in snapshot.policies.namespaces
    )


def _is_fresh(snapshot: InstallationSnapshot, lease: LeaseObject) -> bool:
    spec = lease["spec"]
    patience = max(_FRESH_SECONDS, spec.get("leaseDurationSeconds", 0))
    held = bool(spec.get("holderIdentity") and spec.get("renewTime"))
    return held and snapshot.now - last_renewed(lease) < patience


def _named(lease: LeaseObject) -> str:
    return "/".join(place_of(lease))


def _logs(program: Program[CommonFlags]) -> str:
    return f"see `kubectl -n {program.namespace} logs deployment/{program.name}`"
