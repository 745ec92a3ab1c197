"""Following a revert by what the updater says of it in the VPA's condition."""

import click

from kubectl_vpa.cluster.orders import POLL_SECONDS, Orders
from kubectl_vpa.output.terminal import clean, note
from updater.status.summary import revert_heading
from vpa.kube.client import ApiError
from vpa.kube.cluster import Cluster
from vpa.model.autoscaler import Autoscaler
from vpa.model.override import Override
from vpa.model.reasons import Reason
from vpa.model.status import APPLIED
from vpa.runtime.errors import FatalError


async def follow(
    cluster: Cluster, orders: Orders, vpa: Autoscaler, revert: Override, timeout: float
) -> bool:
    """False if the time has run out. Raises FatalError if it will not be finished."""
    clock, heading, shown = cluster.clock, f"{revert_heading(revert)}: ", ""
    deadline = clock.monotonic() + timeout
    while (left := deadline - clock.monotonic()) > 0:
        await clock.sleep(min(left, POLL_SECONDS))
        try:
            said = (await _latest(cluster, orders, vpa, revert)).status.condition(APPLIED)
        except ApiError as error:
            if error.transient:
                continue
            raise
        if not (said and said.message.startswith(heading)):
            continue
        message = said.message.removeprefix(heading)
        if said.reason == Reason.ROLLED_BACK:
            raise FatalError(f"that size does harm, so the revert is held back: {message}")
        if (line := f"{said.reason}: {message}") != shown:
            click.echo(clean(shown := line))
        if said.reason == Reason.REVERTED:
            return True
    note("the revert goes on" if shown else "no updater has seen the revert yet; see `vpa doctor`")
    return False


async def _latest(
    cluster: Cluster, orders: Orders, vpa: Autoscaler, revert: Override
) -> Autoscaler:
    overrides = orders.overrides
    for cache in (cluster.autoscalers, overrides.local, overrides.cluster_wide):
        if cache.available:
            await cache.fill()
    if (latest := cluster.autoscalers.get(vpa.namespace, vpa.name)) is None:
        raise FatalError(f"the VPA {vpa} has been deleted, so nothing carries out the revert")
    if overrides.local.available and overrides.deciding(vpa.namespace, vpa.target) != revert:
        raise FatalError("someone has ended the revert, or given a later order")
    return latest
