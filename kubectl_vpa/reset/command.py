"""`vpa reset`."""

import asyncio
import sys

import click

from kubectl_vpa.cluster.connection import (
    ClusterOptions,
    cluster_options,
    completer,
    fill,
    refusal,
)
from kubectl_vpa.cluster.names import autoscaler_named
from kubectl_vpa.cluster.orders import PENDING
from kubectl_vpa.output.questions import confirm, need_terminal, yes_option
from kubectl_vpa.output.terminal import clean, note
from recommender.checkpoints.codec import reset_of
from recommender.checkpoints.store import Store
from vpa.kube.client import ApiError, Patch
from vpa.kube.cluster import Cluster
from vpa.kube.kinds import CHECKPOINT, VPA, WORKLOADS
from vpa.model.autoscaler import RESET_ANNOTATION, Autoscaler
from vpa.model.times import format_instant, parse_duration
from vpa.runtime.errors import FatalError

_POLL_SECONDS = 0.5
_LATER = "the reset takes effect when a Snug recommender next runs"


@click.command()
@click.argument("name", metavar="WORKLOAD", shell_complete=completer(VPA))
@cluster_options()
@yes_option
@click.option(
    "--timeout",
    type=parse_duration,
    default="90s",
    metavar="DURATION",
    show_default=True,
    help="How long to wait for the recommender; 0 for not at all.",
)
def command(*, access: ClusterOptions, name: str, yes: bool, timeout: float) -> None:
    """Forget the usage history, OOM kills and advice of a WORKLOAD, or of the VPA of that name.

    The recommender keeps running, and starts to learn afresh in its next pass. The exit code is 3
    if it has not confirmed that in time; the request then stays on the VPA.
    """
    need_terminal(yes=yes)
    vpa, sharers = asyncio.run(_look(access, name))
    if sharers:
        note(f"{vpa.target} has one history, so it is also lost to {', '.join(sharers)}")
    if vpa.mode.evicts or vpa.mode.resizes:
        note(f"in mode {vpa.mode}, pods may then be resized on a few minutes of usage")
    confirm(f"Forget all that {vpa} has learned, for good?", yes=yes)
    if asyncio.run(_reset(access, vpa, timeout)):
        click.echo(clean(f"The history of {vpa} is forgotten."))
    else:
        click.echo(clean(f"Marked {vpa}; {_LATER}."))
        sys.exit(PENDING if timeout > 0 else 0)


async def _look(access: ClusterOptions, name: str) -> tuple[Autoscaler, list[str]]:
    async with access.open() as cluster:
        await fill(cluster, optional=WORKLOADS)
        vpa = autoscaler_named(cluster, name)
        if vpa.target is None:
            raise FatalError(f"{vpa} has no targetRef, and so no history")
        return vpa, sorted({each.name for each in cluster.autoscalers_for(vpa.target)} - {vpa.name})


async def _reset(access: ClusterOptions, vpa: Autoscaler, timeout: float) -> bool:
    async with access.open() as cluster:
        clock = cluster.clock
        stamp = format_instant(clock.now(), micros=True)
        # The UID keeps it from a namesake that was made while the question stood.
        patch = {"metadata": {"uid": vpa.uid, "annotations": {RESET_ANNOTATION: stamp}}}
        try:
            await cluster.client.patch(VPA.path(vpa.namespace, vpa.name), patch, Patch.MERGE)
        except ApiError as error:
            if f'{VPA.plural}.{VPA.group} "{vpa.name}" is forbidden' in error.message:
                raise refusal(cluster, VPA, error, "patch") from None
            raise FatalError(f"cannot mark {vpa} for a reset: {error}") from None
        deadline = clock.monotonic() + timeout
        if timeout > 0 and sys.stderr.isatty():
            note("waiting for the recommender's next pass")
        while (left := deadline - clock.monotonic()) > 0:
            await clock.sleep(min(left, _POLL_SECONDS))
            try:
                if await _obeyed(cluster, vpa, stamp):
                    return True
            except ApiError as error:
                if not error.transient:
                    note(f"cannot read {CHECKPOINT} to see it happen: {error}")
                    break
        return False


async def _obeyed(cluster: Cluster, vpa: Autoscaler, stamp: str) -> bool:
    stamps = {
        reset_of(checkpoint)
        async for checkpoint in Store(cluster).read({vpa.namespace})
        if checkpoint.spec.vpa_object_name == vpa.name
    }
    return stamps == {stamp}
