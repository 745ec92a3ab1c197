"""The recommender's flags as options of the report, with the same names, syntax and checks."""

from collections.abc import Callable, Mapping
from dataclasses import fields

import click

from recommender.flags import Flags
from vpa.runtime.errors import UsageError
from vpa.runtime.flags import BOOL, flags_of, parse_flags

_ADDRESS = "prometheus-address"
_PREFIXES = (
    "prometheus-",
    "username",
    "password",
    "history-",
    "container-",
    "pod-",
    "metric-for-pod-labels",
    "target-",
    "recommendation-",
    "round-",
    "oom-",
    "cpu-histogram-",
    "memory-histogram-",
    "memory-aggregation-",
)
# In the order of their definition, which keeps those that belong together next to each other.
_ORDER = [field.name.replace("_", "-") for field in fields(Flags)]
_FLAGS = sorted(
    (each for each in flags_of(Flags) if each.name.startswith(_PREFIXES)),
    key=lambda each: _ORDER.index(each.name),
)
# The rest would bury the report's own options.
_IN_HELP = ("prometheus-", "username", "password", "history-length", "history-resolution")


def recommender_options(command: Callable[..., None]) -> Callable[..., None]:
    for each in reversed(_FLAGS):
        text = f"{each.help} Default: {each.default}." if each.default else each.help
        if each.name == _ADDRESS:
            text = "Compute the advice from this Prometheus. Nothing need be installed."
        option = click.option(
            f"--{each.name}",
            multiple=True,
            metavar="" if each.syntax is BOOL else each.syntax.name.upper(),
            help=text,
            hidden=not each.name.startswith(_IN_HELP) or each.name.endswith("job-name"),
            # As in Go, a switch stands alone or takes a value.
            is_flag=False,
            **({"flag_value": "true"} if each.syntax is BOOL else {}),  # type: ignore[arg-type]
        )
        command = option(command)
    return command


def recommender_flags(given: Mapping[str, tuple[str, ...]]) -> Flags | None:
    """None without an address: the recommender's default one means nothing outside a cluster."""
    texts = {name.replace("_", "-"): values for name, values in given.items() if values}
    if not texts:
        return None
    if _ADDRESS not in texts:
        raise UsageError(f"--{min(texts)} has no effect without --{_ADDRESS}")
    words = [f"--{name}={value}" for name, values in texts.items() for value in values]
    return parse_flags(Flags, ["--storage=prometheus", *words], strict=True)
