"""`vpa resume`."""

import asyncio

import click

from kubectl_vpa.cluster.connection import ClusterOptions, cluster_options, completer
from kubectl_vpa.cluster.names import names
from kubectl_vpa.cluster.orders import Orders, Subject
from kubectl_vpa.output.questions import confirm, need_terminal, yes_option
from kubectl_vpa.output.terminal import clean, note
from vpa.kube.kinds import VPA
from vpa.model.override import Override
from vpa.runtime.errors import FatalError

_MOST_LISTED = 10


@click.command()
@click.argument("workload", required=False, shell_complete=completer(VPA))
@cluster_options(many=True, selects=False)
@yes_option
def command(*, access: ClusterOptions, workload: str | None, yes: bool) -> None:
    """End the stop or revert of a WORKLOAD, a namespace or, with -A, the cluster.

    WORKLOAD is such as deployment/web, or a VPA's name. An order for anything wider or narrower
    stays, and is listed.
    """
    need_terminal(yes=yes)
    asyncio.run(_resume(access, workload, yes=yes))


async def _resume(access: ClusterOptions, workload: str | None, *, yes: bool) -> None:
    async with access.open() as cluster:
        orders = Orders(cluster)
        await orders.read(workload)
        subject = _subject(orders, workload)
        confirm(f"Let Snug size the pods of {subject} again?", yes=yes)
        if await orders.withdraw(subject):
            click.echo(clean(f"Resumed {subject}."))
        else:
            click.echo(clean(f"There is no stop or revert for {subject} itself."))
        others = [each for each in orders if _overlaps(each, subject)]
        for each in others[:_MOST_LISTED]:
            state = "reverted" if each.reverts else "stopped"
            note(f"{each.subject} stays {state} until `{each.resume_command}`")
        if len(others) > _MOST_LISTED:
            note(f"{len(others) - _MOST_LISTED} more stay; see `kubectl get vpaoverride -A`")


def _subject(orders: Orders, workload: str | None) -> Subject:
    try:
        return orders.subject(workload)
    except FatalError:
        # An order outlives its VPA.
        for each in orders:
            if workload and each.target and names(workload, each.target):
                return Subject(each.namespace, each.target)
        raise


def _overlaps(override: Override, subject: Subject) -> bool:
    if (override.namespace, override.target) == (subject.namespace, subject.target):
        return False
    wider = override.target is None and override.namespace in ("", subject.namespace)
    return wider or subject.covers(override)
