"""All the checks, in the order shown. To add one, write a function and list it here."""

import asyncio
from collections.abc import AsyncIterator, Callable

from kubectl_vpa.doctor import going_back, objects, permissions, programs, usage, webhook
from kubectl_vpa.doctor.finding import Finding, Level
from kubectl_vpa.doctor.snapshot import InstallationSnapshot
from vpa.kube.client import ApiError

Check = Callable[[InstallationSnapshot], AsyncIterator[Finding]]

CHECKS: dict[str, Check] = {
    "crds": objects.check_crds,
    "programs": programs.check_programs,
    "permissions": permissions.check_permissions,
    "leases": programs.check_leases,
    "webhook": webhook.check_webhook,
    "certificate": webhook.check_certificate,
    "usage": usage.check_usage,
    "prometheus": usage.check_prometheus,
    "in-place": objects.check_in_place,
    "rivals": programs.check_rivals,
    "vpas": objects.check_autoscalers,
}
# With `--going-back`, in their place.
GOING_BACK: dict[str, Check] = {
    "oom-floors": going_back.check_oom_floors,
    "held-back": going_back.check_held_back,
}


async def examine(
    snapshot: InstallationSnapshot, checks: dict[str, Check]
) -> dict[str, list[Finding]]:
    results = await asyncio.gather(*(_run(check, snapshot) for check in checks.values()))
    return dict(zip(checks, results, strict=True))


async def _run(check: Check, snapshot: InstallationSnapshot) -> list[Finding]:
    """A cluster that is unwell fails requests, and the other checks may well say why."""
    findings = []
    try:
        async for finding in check(snapshot):
            findings.append(finding)
    except ApiError as error:
        findings.append(Finding(Level.UNKNOWN, f"a request failed: {error}", "try again"))
    return findings
