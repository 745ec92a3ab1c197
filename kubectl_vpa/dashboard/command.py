"""`vpa dashboard`."""

import asyncio
import signal
from contextlib import suppress
from functools import partial

import click

from kubectl_vpa.cluster.connection import ClusterOptions, cluster_options
from kubectl_vpa.dashboard.read import read
from kubectl_vpa.dashboard.refresh import Refresher
from kubectl_vpa.dashboard.server import serving
from kubectl_vpa.output.terminal import note
from kubectl_vpa.report.flags import recommender_flags, recommender_options
from kubectl_vpa.report.prices import price_options, prices_of
from vpa.model.times import MINUTE, parse_span
from vpa.runtime.clock import Clock
from vpa.runtime.common_flags import CommonFlags
from vpa.runtime.errors import UsageError
from vpa.runtime.flags import parse_flags

_EPILOG = """\b
Examples:
  vpa dashboard -A
  vpa dashboard -n shop --prometheus-address=http://localhost:9090

It takes the same recommender flags as `vpa report`."""


@click.command(epilog=_EPILOG, context_settings={"allow_extra_args": True})
@cluster_options(many=True)
@click.option(
    "--address",
    default="127.0.0.1:8080",
    show_default=True,
    metavar="HOST:PORT",
    help="Where to listen. There is no login.",
)
@click.option(
    "--refresh",
    type=parse_span,
    metavar="DURATION",
    help="The least pause between two reads. Default: 1m, or 10m with Prometheus.",
)
@click.option(
    "--timeout",
    type=parse_span,
    default="15m",
    show_default=True,
    metavar="DURATION",
    help="How long one read may take.",
)
@price_options
@recommender_options
def command(
    *,
    access: ClusterOptions,
    address: str,
    refresh: float | None,
    timeout: float,
    cpu_price: float | None,
    memory_price: float | None,
    currency: str,
    **recommender: tuple[str, ...],
) -> None:
    """Serve the report and keep it fresh, with a page for each workload. It only reads."""
    if click.get_current_context().args:
        # Not quoted, as click would: it may be half of an unquoted password.
        raise UsageError("dashboard takes no arguments; choose workloads with -n, -A and -l")
    if not address:  # To the programs that means every interface, but here it is a slip.
        raise UsageError("--address is empty; it must be HOST:PORT or :PORT")
    host, port = parse_flags(CommonFlags, [f"--address={address}"], strict=True).address
    prices, flags = prices_of(cpu_price, memory_price, currency), recommender_flags(recommender)
    if refresh is None:
        refresh = 10 * MINUTE if flags else MINUTE
    if min(refresh, timeout) <= 0:
        raise UsageError("--refresh and --timeout must be more than 0")
    for warning in flags.warnings() if flags else ():
        note(warning)
    refresher = Refresher(
        partial(read, access, flags, prices), Clock(), refresh=refresh, timeout=timeout
    )
    with serving(refresher, host, port) as listener:
        if not listener.loopback:
            note(f"there is no login: whoever reaches {address} can read all that is shown")
        asyncio.run(_until_stopped(refresher, listener.url))


async def _until_stopped(refresher: Refresher, url: str) -> None:
    running = asyncio.create_task(refresher.run())
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, running.cancel)
    click.echo(f"Serving {url} until Ctrl-C")
    with suppress(asyncio.CancelledError):
        await running
