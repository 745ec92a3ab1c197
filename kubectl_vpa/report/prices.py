"""The options that turn cores and bytes into money."""

import math
from collections.abc import Callable

import click

from kubectl_vpa.report.findings.rows import Prices
from vpa.runtime.errors import UsageError

_OPTIONS = (
    click.option("--cpu-price", type=float, metavar="PRICE", help="What a core costs an hour."),
    click.option("--memory-price", type=float, metavar="PRICE", help="What a GiB costs an hour."),
    click.option(
        "--currency", default="", metavar="SIGN", help="Shown with money, such as $ or EUR."
    ),
)


def price_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def prices_of(cpu: float | None, memory: float | None, currency: str) -> Prices | None:
    if cpu is None and memory is None and not currency:
        return None
    if cpu is None or memory is None:
        raise UsageError("money needs both --cpu-price and --memory-price, each for an hour")
    if not all(0 <= price < math.inf for price in (cpu, memory)):
        raise UsageError("--cpu-price and --memory-price must be 0 or more")
    return Prices(cpu, memory, currency)
