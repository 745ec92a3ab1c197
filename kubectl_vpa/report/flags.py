"""The recommender's flags as options of the report, with the same names, syntax and checks."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace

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
# Those that shape the advice. The rest of an installed recommender's tell of its own Prometheus.
_TUNING = (
    "history-length",
    "history-resolution",
    "target-",
    "recommendation-",
    "pod-recommendation-",
    "container-recommendation-",
    "confidence-interval-",
    "round-",
    "humanize-memory",
    "oom-",
    "cpu-",
    "memory-histogram-",
    "memory-aggregation-",
)
# By flag, the settings that would take its place.
_STAND_INS = {
    "target-cpu-percentile": ("cpu_percentile",),
    "target-memory-percentile": ("memory_percentile",),
    "recommendation-margin-fraction": ("cpu_margin", "memory_margin"),
    "cpu-histogram-decay-half-life": ("cpu_half_life",),
    "memory-histogram-decay-half-life": ("memory_half_life",),
}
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


def over_installed(given: Flags, installed: Flags) -> Flags:
    """The command line's flags, with the installed recommender's tuning where they give none."""
    taken = (name for name in installed.given - given.given if name.startswith(_TUNING))
    values = {field: getattr(installed, field) for field in (n.replace("-", "_") for n in taken)}
    settings = installed.default_settings()
    if beaten := [each for name in given.given for each in _STAND_INS.get(name, ())]:
        settings = settings.model_copy(update=dict.fromkeys(beaten))
    return replace(given, settings=settings, **values)
