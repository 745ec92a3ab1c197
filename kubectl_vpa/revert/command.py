"""`vpa revert`."""

import asyncio
import sys

import click

from kubectl_vpa.cluster.connection import ClusterOptions, cluster_options, completer
from kubectl_vpa.cluster.names import autoscaler_named
from kubectl_vpa.cluster.orders import PENDING, Orders
from kubectl_vpa.cluster.records import journal_of, read_records
from kubectl_vpa.output.questions import confirm, need_terminal, yes_option
from kubectl_vpa.output.terminal import clean, note
from kubectl_vpa.revert.preview import preview
from kubectl_vpa.revert.progress import follow
from vpa.kube.kinds import VPA
from vpa.model.node_class import by_vpa
from vpa.model.override import Order, PodSize
from vpa.model.pin import size_in
from vpa.model.state import StateRecord
from vpa.model.times import parse_duration
from vpa.runtime.errors import FatalError


@click.command()
@click.argument("workload", shell_complete=completer(VPA))
@cluster_options()
@click.option(
    "--to",
    "number",
    type=click.IntRange(min=1),
    metavar="NUMBER",
    help="The size that this change in `vpa history` gave, in place of the template's.",
)
@yes_option
@click.option(
    "--wait",
    type=bool,
    default=True,
    metavar="false",
    help="With false, return as soon as the order is stored.",
)
@click.option(
    "--timeout",
    type=parse_duration,
    default="30m",
    metavar="DURATION",
    show_default=True,
    help="How long to wait. The exit code is then 3, and the revert goes on.",
)
def command(
    *,
    access: ClusterOptions,
    workload: str,
    number: int | None,
    yes: bool,
    wait: bool,
    timeout: float,
) -> None:
    """Take the pods of a WORKLOAD back to their template's size, and keep them there.

    WORKLOAD is such as deployment/web, or a VPA's name. The updater does it as it does any change,
    within PodDisruptionBudgets. `vpa resume` ends it.
    """
    need_terminal(yes=yes)
    if not asyncio.run(
        _revert(access, workload, number, yes=yes, timeout=timeout if wait else None)
    ):
        sys.exit(PENDING)


async def _revert(
    access: ClusterOptions, workload: str, number: int | None, *, yes: bool, timeout: float | None
) -> bool:
    async with access.open() as cluster:
        orders = Orders(cluster)
        await orders.read(workload)
        subject = orders.subject(workload)
        # Of two VPAs on one workload, the one that is named may not be the one that has its pods.
        named = subject.target and f"{subject.target.kind}/{subject.target.name}"
        vpa = autoscaler_named(cluster, named or workload)
        try:
            records = await read_records(cluster)
            record, classes = (
                records.get(*(key := (vpa.namespace, vpa.name))),
                by_vpa(records).get(key),
            )
        except FatalError:
            if number:
                raise
            record = classes = None  # It would only have told what the pods have now.
        if number and classes:
            raise FatalError(
                f"{subject} has a size for each class of nodes, and --to would give all the same; "
                "leave it out to go back to the template's"
            )
        size = _size_of(number, record, workload) if number else None
        target = cluster.workload(subject.target) if subject.target else None
        wanted = size or (size_in(target.template) if target and target.template else {})
        for line in preview(wanted, record):
            note(line)
        to = f"the size of change {number}" if number else "its template's size"
        confirm(f"Revert {subject} to {to}?", yes=yes)
        revert = await orders.give(subject, Order.REVERT, size)
        click.echo(clean(f"Reverting {subject} to {to}. `{revert.resume_command}` ends that."))
        return timeout is None or await follow(cluster, orders, vpa, revert, timeout)


def _size_of(number: int, record: StateRecord | None, workload: str) -> PodSize:
    journal = journal_of(record)
    if entry := next((each for each in journal if each.number == number), None):
        return entry.after
    has = f"its latest is {journal[-1].number}" if journal else "it has none"
    raise FatalError(f"there is no change {number} in `vpa history {workload}`; {has}")
