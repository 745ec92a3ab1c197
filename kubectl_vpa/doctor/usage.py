"""Checks of where usage comes from."""

from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import replace
from http import HTTPStatus

from prometheus_client import CollectorRegistry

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
from kubectl_vpa.doctor.snapshot import InstallationSnapshot
from recommender.sources.flags import EXTERNAL, METRICS_SERVER, PROMETHEUS
from recommender.sources.source import SourceError
from vpa.kube.client import ApiError
from vpa.kube.kinds import POD_METRICS
from vpa.model.status import FETCHING_HISTORY, USAGE_AVAILABLE
from vpa.runtime.errors import UsageError

EXTERNAL_API = "external.metrics.k8s.io/v1beta1"
_DEADLINE_SECONDS = 10.0
_KEEP_SERIES = "have Prometheus scrape and keep those series, and check --prometheus-label-matchers"
# What is asked. Where it is asked, and with which credentials, is only ever the user's to say.
_QUERY_FLAGS = (
    "prometheus_label_matchers",
    "prometheus_cadvisor_job_name",
    "container_namespace_label",
    "container_pod_name_label",
    "container_name_label",
    "history_cpu_metric",
    "history_memory_metric",
    "vpa_object_namespace",
)


async def check_usage(snapshot: InstallationSnapshot) -> AsyncIterator[Finding]:
    sources = {
        each.flags.live_source for each in snapshot.installation.recommenders if each.desired
    }
    failing, lacking = defaultdict(list), defaultdict(list)
    for vpa in snapshot.vpas:
        if (said := vpa.status.condition(USAGE_AVAILABLE)) and said.status == "False":
            failing[said.message].append(vpa)
        if (said := vpa.status.condition(FETCHING_HISTORY)) and said.status == "False":
            lacking[said.message].append(vpa)
    for message, vpas in failing.items():
        yield problem(f"{USAGE_AVAILABLE} is False on {some(vpas)}: {message}", "mend the source")
    for message in filter(None, lacking):
        yield warning(f"the history of {some(lacking[message])} has gaps: {message}", _KEEP_SERIES)
    if METRICS_SERVER in sources or not sources:
        finding = await _metrics_server(snapshot)
        working = any(vpa.status.says(USAGE_AVAILABLE, True) for vpa in snapshot.vpas)
        if not sources and working and finding.level is Level.PROBLEM:
            # Its flags are unknown, and the recommender seems to have another source.
            finding = warning(finding.message, finding.fix)
        yield finding
    if EXTERNAL in sources:
        yield await _external(snapshot)
    if PROMETHEUS in sources and not failing:
        yield ok("live usage comes from Prometheus, and no VPA says that it fails")


async def _metrics_server(snapshot: InstallationSnapshot) -> Finding:
    path = POD_METRICS.path(snapshot.cluster.scope.namespace)
    try:
        # metrics-server does not page, so the answer is dropped as it comes.
        await snapshot.cluster.client.request(
            "GET", path, timeout=_DEADLINE_SECONDS, attempts=1, consume=bytearray.clear
        )
    except ApiError as error:
        if error.status == HTTPStatus.FORBIDDEN:
            return forbidden(f"list {POD_METRICS}")
        fix = "install or mend metrics-server, or give the recommender --usage-source=prometheus"
        return problem(f"{POD_METRICS.group} does not answer ({error})", fix)
    return ok(f"{POD_METRICS.group} answers")


async def _external(snapshot: InstallationSnapshot) -> Finding:
    try:
        await snapshot.cluster.client.get(f"/apis/{EXTERNAL_API}", timeout=_DEADLINE_SECONDS)
    except ApiError as error:
        return problem(f"{EXTERNAL_API} does not answer ({error})", "install or mend its adapter")
    return ok(f"{EXTERNAL_API} answers")


async def check_prometheus(snapshot: InstallationSnapshot) -> AsyncIterator[Finding]:
    users = [
        each.flags for each in snapshot.installation.recommenders if each.flags.uses_prometheus
    ]
    flags = snapshot.prometheus
    if flags is None:
        known = "the recommender reads it; " if users else ""
        yield skipped(f"{known}pass --prometheus-address to check its series and labels")
        return
    for theirs in users[:1]:
        names = (name for name in _QUERY_FLAGS if name.replace("_", "-") not in flags.given)
        flags = replace(flags, **{name: getattr(theirs, name) for name in names})

    # Only now, since their HTTP libraries are slow to load.
    from recommender.sources.prometheus.connection import Connection
    from recommender.sources.prometheus.discovery import Discovery, in_scope
    from recommender.sources.prometheus.state_metrics import find_state_metrics

    connection = Connection(flags.access(), CollectorRegistry())
    fix = "mend that, here and in the recommender's flags"
    try:
        flags.validate()  # Names from the cluster are about to go into queries.
        schema = await Discovery(flags, connection).schema(now=snapshot.now, look_back=False)
        cpu = schema.cpu.where(in_scope(schema, flags.vpa_object_namespace))
        has_cpu = await connection.instant(f"topk(1, last_over_time({cpu}[10m]))", snapshot.now)
        scope = snapshot.cluster.scope.namespace or flags.vpa_object_namespace
        state = await find_state_metrics(connection, schema, scope, now=snapshot.now)
    except (SourceError, UsageError) as error:
        message, _, advice = str(error).partition("; ")
        yield problem(message, advice or fix)
        return
    if has_cpu:
        yield ok(f"{connection.name} has usage by the labels {', '.join(schema.identity)}")
    else:
        fix = "see that it keeps cAdvisor's CPU counter, or set --history-cpu-metric"
        yield problem(f"{connection.name} has memory, but no series like {cpu}", fix)
    if lacking := state.gaps.about(None):
        yield warning(f"{connection.name} has usage, but {lacking}", _KEEP_SERIES)
