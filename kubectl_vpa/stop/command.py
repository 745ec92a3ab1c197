"""`vpa stop`."""

import asyncio
import sys

import click

from kubectl_vpa.cluster.connection import ClusterOptions, cluster_options, completer
from kubectl_vpa.cluster.orders import PENDING, POLL_SECONDS, Orders, Subject
from kubectl_vpa.output.questions import confirm, need_terminal, yes_option
from kubectl_vpa.output.terminal import clean, count, note
from vpa.kube.cluster import Cluster
from vpa.kube.kinds import VPA
from vpa.model.override import Order
from vpa.model.reasons import Reason
from vpa.model.status import APPLIED
from vpa.model.times import parse_duration

_UNTOUCHED = (Reason.STOPPED, Reason.OPTED_OUT)


@click.command()
@click.argument("workload", required=False, shell_complete=completer(VPA))
@cluster_options(many=True, selects=False)
@yes_option
@click.option(
    "--timeout",
    type=parse_duration,
    default="0s",
    metavar="DURATION",
    help="Wait so long for every VPA to say Stopped, and else exit with 3.",
)
def command(*, access: ClusterOptions, workload: str | None, yes: bool, timeout: float) -> None:
    """Touch no pod of a WORKLOAD, a namespace or, with -A, the cluster, until `vpa resume`.

    WORKLOAD is such as deployment/web, or a VPA's name. New pods get the size that the running
    ones have, and the recommender goes on learning.
    """
    need_terminal(yes=yes)
    if not asyncio.run(_stop(access, workload, yes=yes, timeout=timeout)):
        sys.exit(PENDING)


async def _stop(access: ClusterOptions, workload: str | None, *, yes: bool, timeout: float) -> bool:
    async with access.open() as cluster:
        orders = Orders(cluster)
        await orders.read(workload)
        subject = orders.subject(workload)
        covered = sum(map(subject.covers, cluster.autoscalers))
        counted = cluster.autoscalers.available and not workload
        what = f"{subject} ({count(covered, 'VPA')})" if counted else str(subject)
        confirm(f"Stop {what}?", yes=yes)
        stop = await orders.give(subject, Order.STOP)
        click.echo(clean(f"Stopped {what}. `{stop.resume_command}` ends that."))
        if timeout > 0:
            return await _is_heeded(cluster, subject, timeout)
        note("`kubectl get vpa` says Stopped once the updater has seen it")
        return True


async def _is_heeded(cluster: Cluster, subject: Subject, timeout: float) -> bool:
    deadline = cluster.clock.monotonic() + timeout
    while True:
        await cluster.autoscalers.fill()
        silent = sorted(
            str(vpa)
            for vpa in filter(subject.covers, cluster.autoscalers)
            if not ((said := vpa.status.condition(APPLIED)) and said.reason in _UNTOUCHED)
        )
        if not silent:
            return True
        if (left := deadline - cluster.clock.monotonic()) <= 0:
            more = f" and {len(silent) - 1} more" if len(silent) > 1 else ""
            note(f"the updater has not confirmed it for {silent[0]}{more}; see `vpa doctor`")
            return False
        await cluster.clock.sleep(min(left, POLL_SECONDS))
