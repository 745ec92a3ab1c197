"""The flags that the updater and the webhook must agree on, since one predicts the other."""

from vpa.model.guards import SIZE_GUARDS, UPDATE_GUARDS
from vpa.model.node import Size
from vpa.model.resources import CPU, MEMORY
from vpa.model.settings import Settings, parse_settings
from vpa.model.slips import NODE, parse_size
from vpa.runtime.common_flags import CommonFlags
from vpa.runtime.flags import Syntax, flag

_GUARDS = (*SIZE_GUARDS, *UPDATE_GUARDS)


def _parse_guards(text: str) -> frozenset[str]:
    names = frozenset(filter(None, map(str.strip, text.split(","))))
    if unknown := sorted(names - {"all", *_GUARDS}):
        raise ValueError(f"there is no guard {unknown[0][:40]!r}; there are {', '.join(_GUARDS)}")
    return frozenset(_GUARDS) if "all" in names else names


def _parse_node(text: str) -> Size | None:
    if not text:
        return None
    given = {name.strip(): value for name, _, value in (e.partition("=") for e in text.split(","))}
    if given.keys() != {CPU, MEMORY}:
        raise ValueError("it must be like cpu=16,memory=64Gi")
    cpu, memory = (parse_size(name, given[name], NODE) for name in (CPU, MEMORY))
    return Size(cpu.millis, memory.whole)


def settings_flag() -> Settings:
    return flag(
        Syntax("name=value,...", parse_settings, joiner=","),
        "",
        "Settings for all VPAs. `snug.vpa/NAME` on a workload or a VPA overrides one.",
    )


class SizingFlags(CommonFlags):
    settings: Settings = settings_flag()
    disable_guards: frozenset[str] = flag(
        Syntax("list", _parse_guards, joiner=","), "", "Guards to turn off, by name, or `all`."
    )
    largest_node: Size | None = flag(
        Syntax("cpu=Q,memory=Q", _parse_node),
        "",
        "What the largest node that an autoscaler can add has room for, after its DaemonSets.",
    )
