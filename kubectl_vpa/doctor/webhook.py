"""Checks of the webhook: that the API server reaches it, and that its certificate will last."""

from collections.abc import AsyncIterator
from http import HTTPStatus
from itertools import islice

from cryptography import x509

from kubectl_vpa.cluster.installation import WEBHOOK
from kubectl_vpa.doctor.finding import (
    Finding,
    Level,
    forbidden,
    ok,
    problem,
    skipped,
    some,
    warning,
)
from kubectl_vpa.doctor.snapshot import InstallationSnapshot, place_of
from kubectl_vpa.output.terminal import span
from vpa.kube.client import ApiError
from vpa.kube.kinds import NAMESPACE, VPA, WEBHOOK_CONFIGURATION
from vpa.kube.webhooks import PROBE, UNCHECKED_ANNOTATION
from vpa.kube.wire.autoscaler import decode_wire_autoscaler
from vpa.model.autoscaler import Mode
from vpa.model.selector import NAMESPACE_NAME_LABEL
from vpa.model.times import DAY, format_instant
from vpa.model.trust import certificates_in

_PROBES = 3
_NOTICE_SECONDS = 30 * DAY
_RESTART = "restart the webhook, which registers itself, and read its log"
_ROUTE = "see that its pods run, and check its Service, network policies and firewalls"
_RENEW = "renew its files or Secret; the webhook replaces its own only while it runs"


async def check_webhook(snapshot: InstallationSnapshot) -> AsyncIterator[Finding]:
    identity = snapshot.identity
    if snapshot.registrations is None:
        yield forbidden(f"list {WEBHOOK_CONFIGURATION}")
    elif not snapshot.expects_webhook:
        yield skipped("there is no webhook")
        return
    elif cause := identity and identity.problem(snapshot.registrations, now=snapshot.now):
        yield problem(cause, _RESTART)
        return
    elif not snapshot.hooks:
        yield problem(f"no {WEBHOOK_CONFIGURATION.name} sends new pods to the webhook", _RESTART)
        return
    yield await _probe(snapshot)
    if cause := snapshot.webhook_notes.get(UNCHECKED_ANNOTATION):
        yield warning(
            f"the webhook cannot check that the API server reaches it: {cause}",
            "mend that, or a blocked route shows only when a replacement comes back unsized",
        )
    active = (vpa for vpa in snapshot.vpas if vpa.mode is not Mode.OFF)
    if unserved := [vpa for vpa in active if _left_out_by_label(snapshot, vpa.namespace)]:
        yield warning(
            f"new pods of {some(unserved)} are not sized: the registration's namespaceSelector "
            "leaves their namespace out by its labels",
            "set their mode to Off; AKS keeps webhooks out of its own namespaces",
        )


def _left_out_by_label(snapshot: InstallationSnapshot, namespace: str) -> bool:
    """Snug's flags choose namespaces by name, so this is someone else's doing."""
    hooks = [hook for _, hook in snapshot.hooks]
    named = any(
        all(
            t.matches({NAMESPACE_NAME_LABEL: namespace})
            for t in hook.namespaces.requirements
            if t.key == NAMESPACE_NAME_LABEL
        )
        for hook in hooks
    )
    known = snapshot.policies.namespaces.get("", namespace)
    return bool(named and known and not any(h.namespaces.matches(known.labels) for h in hooks))


async def _probe(snapshot: InstallationSnapshot) -> Finding:
    wanted = [snapshot.cluster.scope.namespace or snapshot.cluster.client.default_namespace]
    wanted += [place_of(lease)[0] for lease in snapshot.leases[WEBHOOK]]
    wanted += [vpa.namespace for vpa in snapshot.vpas] + [
        n.name for n in snapshot.policies.namespaces
    ]
    hooks = [hook for _, hook in snapshot.hooks if hook.sees_probes]
    blind = snapshot.registrations is None
    namespaces = (
        n for n in dict.fromkeys(wanted) if blind or any(snapshot.sends(h, n) for h in hooks)
    )
    failure = Finding(
        Level.UNKNOWN,
        "the registration sends no VPAs to the webhook, so its route cannot be tried",
        f"add {VPA.plural} to its rules",
    )
    for namespace in islice(namespaces, _PROBES):
        try:
            body = await snapshot.cluster.client.create(
                VPA.path(namespace), PROBE, {"dryRun": "All"}
            )
        except ApiError as error:
            called = "failed calling webhook" in error.message
            if called and any(f'"{hook.name}"' in error.message for hook in hooks):
                return problem(f"the API server cannot reach the webhook: {error.message}", _ROUTE)
            failure = Finding(Level.UNKNOWN, f"a dry-run VPA was refused: {error}", "mend that")
            if error.status == HTTPStatus.FORBIDDEN and " cannot " in error.message:
                failure = forbidden(f"create {VPA}, even as a dry run")
            continue
        if decode_wire_autoscaler(body).spec.update_policy is not None:
            return ok(
                f"the API server reaches it: a dry-run VPA in {namespace} came back defaulted"
            )
        message = f"a dry-run VPA in {namespace} came back untouched"
        if blind:  # The namespace may be one that it is meant to leave alone.
            return warning(f"{message}, so the webhook does not serve it", _ROUTE)
        if snapshot.policies.namespaces.get("", namespace) or all(h.selects_by_name for h in hooks):
            return problem(f"the API server cannot reach the webhook: {message}", _ROUTE)
        failure = Finding(
            Level.UNKNOWN,
            f"{message}, but the registration may leave that namespace out by its labels",
            f"name another with -n, as someone who may list {NAMESPACE}",
        )
    return failure


async def check_certificate(snapshot: InstallationSnapshot) -> AsyncIterator[Finding]:
    served = certificates_in(snapshot.identity.certificate) if snapshot.identity else []
    for certificate in served[:1]:
        yield expiry("the webhook's certificate", certificate, now=snapshot.now)
    bundles = {name: certificates_in(hook.client_config.ca_bundle) for name, hook in snapshot.hooks}
    for name, roots in bundles.items():
        if roots:  # While one is replaced there are two, and the old one may lapse.
            last = max(roots, key=lambda root: root.not_valid_after_utc)
            yield expiry(f"the CA in {name}", last, now=snapshot.now)
    if served:
        return
    if snapshot.registrations is None or not snapshot.all_leases:
        yield forbidden("read the webhook's Lease and registration")
    elif snapshot.expects_webhook:
        yield skipped("the webhook has published no certificate on its Lease")
    else:
        yield skipped("there is no webhook")


def expiry(subject: str, certificate: x509.Certificate, *, now: float) -> Finding:
    start = certificate.not_valid_before_utc.timestamp()
    end = certificate.not_valid_after_utc.timestamp()
    if now > end:
        return problem(f"{subject} expired {span(now - end)} ago", _RENEW)
    if now < start:
        return problem(f"{subject} is not valid until {format_instant(start)}", "check the clocks")
    message = f"{subject} expires in {span(end - now)}, at {format_instant(end)}"
    # Whatever rotates it does so with a third of its life left, so this means that nothing does.
    overdue = end - now < min(_NOTICE_SECONDS, (end - start) / 4)
    return warning(message, _RENEW) if overdue else ok(message)
