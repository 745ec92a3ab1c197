"""From a command line to a running program, and from a signal to a clean stop."""

import asyncio
import signal
import sys
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

import uvloop
from prometheus_client import CollectorRegistry

from vpa.kube.client import connect
from vpa.kube.cluster import Cluster, Scope
from vpa.kube.election import Election
from vpa.kube.lease import Lease
from vpa.kube.permission import ForbiddenRetries
from vpa.kube.reflector import Waits
from vpa.runtime.clock import Clock
from vpa.runtime.common_flags import CommonFlags, ElectionFlags
from vpa.runtime.errors import FatalError
from vpa.runtime.flags import HelpWanted, parse_flags, usage
from vpa.runtime.health import Health, serving_probes
from vpa.runtime.logs import Logger, configure_logs
from vpa.runtime.memory import tune_memory
from vpa.runtime.metrics import new_registry

log = Logger(__name__)

F = TypeVar("F", bound=CommonFlags)
Work = Coroutine[Any, Any, None]


@dataclass
class Context:
    """What `run` has set up for a program."""

    cluster: Cluster
    health: Health
    registry: CollectorRegistry
    # Tasks started here are cancelled only after the program's main coroutine has ended.
    tasks: asyncio.TaskGroup
    election: Election | None = None

    @property
    def leading(self) -> bool:
        return self.election is None or self.election.leading

    async def lead(self, work: Callable[[], Work]) -> None:
        """Do the work once elected, if there is an election. A standby counts as ready."""
        if self.election is None:
            return await work()
        self.health.ready = True
        return await self.election.lead(work)


class _Stopped(Exception):
    """Ends the task group when the main coroutine has ended."""


def run(
    name: str,
    kind: type[F],
    main: Callable[[F, Context], Work],
    *,
    clock: Clock | None = None,
    waits: Waits | None = None,
) -> NoReturn:
    as_json, code = False, 0
    try:
        flags = _read_flags(name, kind)
        as_json = flags.logging_format == "json"
        tune_memory()
        uvloop.run(_serve(name, flags, main, clock or Clock(), waits))
    except* FatalError as errors:
        error: BaseException = errors
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        line = f"{name}: {' '.join(str(error).split())}"
        if as_json:
            log.fatal(line)
        else:
            print(line, file=sys.stderr)
        code = error.exit_code if isinstance(error, FatalError) else 1
    sys.exit(code)


def _read_flags(name: str, kind: type[F]) -> F:
    try:
        flags = parse_flags(kind, sys.argv[1:])
    except HelpWanted:
        print(usage(name, kind))
        sys.exit(0)
    as_json = flags.logging_format == "json"
    try:
        configure_logs(level=flags.log_level, as_json=as_json, file=flags.log_file)
    except OSError as error:
        # By default upstream never opens it, so a read-only file system does not stop it.
        configure_logs(level=flags.log_level, as_json=as_json)
        log.warning("Cannot write to --log-file; logging to standard error alone", cause=error)
    for warning in flags.warnings():
        log.warning(warning)
    return flags


async def _serve(
    name: str, flags: F, main: Callable[[F, Context], Work], clock: Clock, waits: Waits | None
) -> None:
    health, registry = Health(clock), new_registry()
    scope = Scope(flags.vpa_object_namespace, flags.ignored_vpa_object_namespaces)
    qps, burst = flags.kube_api_qps, flags.kube_api_burst
    # Until there is work, a signal stops this task itself: a credential plugin may take long.
    working = asyncio.current_task()

    def stop() -> None:
        health.ready = False
        if working:
            working.cancel()

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    try:
        async with (
            connect(flags.kubeconfig, agent=name, qps=qps, burst=burst, clock=clock) as client,
            serving_probes(health, registry, *flags.address),
            asyncio.TaskGroup() as tasks,
        ):
            client.on_outage, client.forbidden_retries = health.excuse, ForbiddenRetries(clock)
            context = Context(Cluster(client, scope, clock, waits), health, registry, tasks)
            if isinstance(flags, ElectionFlags) and flags.leader_elect:
                context.election = _election(flags, context.cluster)
                client.may_write = lambda: context.leading
            working = tasks.create_task(main(flags, context))
            await asyncio.wait([working])
            raise _Stopped
    except* (_Stopped, asyncio.CancelledError):
        log.info("Stopped", program=name)


def _election(flags: ElectionFlags, cluster: Cluster) -> Election:
    where = flags.leader_elect_resource_namespace, flags.leader_elect_resource_name
    return Election(
        Lease(cluster.client, *where),
        cluster.clock,
        duration=flags.leader_elect_lease_duration,
        renew_deadline=flags.leader_elect_renew_deadline,
        retry_period=flags.leader_elect_retry_period,
    )
