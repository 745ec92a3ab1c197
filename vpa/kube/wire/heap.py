"""What a container's env, command and args tell its runtime about memory and CPU.

They may hold secrets, so none of their text is kept, and no error quotes them.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import msgspec
from msgspec import Raw

from vpa.kube.wire.common import Wire
from vpa.model.pod import Heap
from vpa.model.resources import MEMORY, MIB, MOST_AMOUNT, RESOURCES

# A container's `heap` and `reads_at_start`.
Startup = tuple[Heap | None, tuple[str, ...]]
_NOTHING: Startup = None, ()


class _FieldRef(Wire):
    resource: str = ""
    container_name: str = ""


class _Source(Wire):
    resource_field_ref: _FieldRef | None = None


class _Variable(Wire):
    name: str = ""
    value: str = ""
    value_from: _Source | None = None


class _Syntax(NamedTuple):
    """How a runtime reads a size."""

    pattern: re.Pattern[str]
    units: Mapping[str, int]
    base: int = 10


_JVM = _Syntax(
    re.compile(r"(0x[0-9a-f]{1,16}|[0-9]{1,20})([kmgt]?)", re.IGNORECASE | re.ASCII),
    {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40},
)
_NODE = _Syntax(re.compile(r"([0-9]{1,20})()"), {"": MIB})
_GO = _Syntax(
    re.compile(r"([0-9]{1,20})((?:[KMGT]i)?B|)"),
    {"": 1, "b": 1, "kib": 2**10, "mib": 2**20, "gib": 2**30, "tib": 2**40},
)
_DOTNET = _Syntax(re.compile(r"((?:0[xX])?[0-9a-fA-F]{1,16})()"), {"": 1}, base=16)
_HEAPS = {
    "-Xmx": _JVM,
    "-XX:MaxHeapSize": _JVM,
    "--max-old-space-size": _NODE,
    "GOMEMLIMIT": _GO,
    "DOTNET_GCHeapHardLimit": _DOTNET,
    "COMPlus_GCHeapHardLimit": _DOTNET,
}
# Options that make the heap a share of the limit, each with the heaps that override it.
_SHARES = {
    "-XX:MaxRAMPercentage": _JVM,
    "-XX:MaxRAMFraction": _JVM,
    "DOTNET_GCHeapHardLimitPercent": _DOTNET,
    "COMPlus_GCHeapHardLimitPercent": _DOTNET,
    "--max-old-space-size-percentage": None,
}
_NAMES = "|".join(name for name in (*_HEAPS, *_SHARES) if name != "-Xmx")
_OPTION = re.compile(rf"(?<![\w-])(?:-J)?(-Xmx|(?:{_NAMES})=)([^\s;&|,)<>`\\\]]*)")
_V8_SPELLING = re.compile(r"--max[-_]old[-_]space[-_]size(?:[-_]percentage)?")
# Each option has one of these, and so has a reference to a limit. Few containers have any.
_HINTS = ("-Xmx", "Heap", "MaxRAM", "old-space", "old_space", "GOMEMLIMIT")
_RAW_HINTS = (*(hint.encode() for hint in _HINTS), b'"limits.')

_KUBELET_REFERENCE = re.compile(r"\$\$|\$\(([-.\w]+)\)")
_SHELL_REFERENCE = re.compile(r"\$(\w+)|\$\{(\w+)(?::?[-=]([^${}]*))?\}")
# No size is longer. Leaving the rest alone keeps variables that double each other from exploding.
_LONGEST_SUBSTITUTE = 32

# Replicas, and each new status of a pod, repeat the same text. Only its 64-bit hash is kept.
_recent: dict[int, Startup] = {}
_MOST_RECENT = 1024

_decode_env = msgspec.json.Decoder(list[_Variable] | None).decode
_decode_words = msgspec.json.Decoder(list[str] | None).decode


def read_startup(container: str, env: Raw, command: Raw, args: Raw) -> Startup:
    """The three are still JSON, since searching them costs far less than decoding them."""
    text = b"".join((env, command, args))
    key = hash((container, text))
    if (found := _recent.get(key)) is None:
        if len(_recent) >= _MOST_RECENT:
            _recent.clear()
        hinted = any(map(text.__contains__, _RAW_HINTS))
        found = _recent[key] = _read(container, env, command, args) if hinted else _NOTHING
    return found


def _read(container: str, env: Raw, command: Raw, args: Raw) -> Startup:
    try:
        variables = _decode_env(env) or []
        words = [*(_decode_words(command) or ()), *(_decode_words(args) or ())]
    except ValueError:
        return _NOTHING
    options = list(_options(variables, words))
    heaps = [
        Heap(name, size)
        for name, syntax in _HEAPS.items()
        for option, value in options
        if option == name and (size := _size(value, syntax))
    ]
    handed, stated = _handed_limits(container, variables), [_HEAPS[h.stated_by] for h in heaps]
    if any(name in _SHARES and value and _SHARES[name] not in stated for name, value in options):
        handed.add(f"limits.{MEMORY}")
    reads = tuple(each for each in RESOURCES if f"limits.{each}" in handed)
    return max(heaps, key=lambda heap: heap.size_bytes, default=None), reads


def _handed_limits(container: str, variables: list[_Variable]) -> set[str]:
    sources = {each.name: each.value_from for each in variables}.values()
    refs = (source.resource_field_ref for source in sources if source)
    return {ref.resource for ref in refs if ref and ref.container_name in ("", container)}


def _options(variables: list[_Variable], words: list[str]) -> Iterator[tuple[str, str]]:
    """In any variable, since an image's entry point may pass any of them on."""
    values: dict[str, str | None] = {}
    for each in variables:  # The kubelet expands only those that come before.
        values[each.name] = None if each.value_from else _as_kubelet(each.value, values)
    for name in (*_HEAPS, *_SHARES):
        if value := values.get(name):
            yield name, _as_shell(value, values)
    text = "\n".join([*filter(None, values.values()), *(_as_kubelet(w, values) for w in words)])
    for line in _as_shell(text, values).splitlines() if _hinted(text) else ():
        if _hinted(line):
            plain = _V8_SPELLING.sub(lambda found: found[0].replace("_", "-"), line)
            for name, value in _OPTION.findall(plain):
                yield name.removesuffix("="), value.replace('"', "").replace("'", "")


def _hinted(text: str) -> bool:
    return any(map(text.__contains__, _HINTS))


def _as_kubelet(text: str, values: Mapping[str, str | None]) -> str:
    if "$" not in text:
        return text
    return _KUBELET_REFERENCE.sub(
        lambda found: _substitute(found, values.get(found[1])) if found[1] else "$", text
    )


def _as_shell(text: str, values: Mapping[str, str | None]) -> str:
    if "$" not in text:
        return text
    return _SHELL_REFERENCE.sub(lambda found: _shell_value(found, values), text)


def _shell_value(found: re.Match[str], values: Mapping[str, str | None]) -> str:
    name, default = found[1] or found[2], found[3]
    if default is not None and values.get(name, "") == "":
        return default
    return _substitute(found, values.get(name))


def _substitute(reference: re.Match[str], value: str | None) -> str:
    return reference[0] if value is None or len(value) > _LONGEST_SUBSTITUTE else value


def _size(value: str, syntax: _Syntax) -> int:
    """0 for what the runtime would refuse, and for a size that no process could have."""
    if not (found := syntax.pattern.fullmatch(value)):
        return 0
    digits, unit = found[1].lower(), found[2].lower()
    size = int(digits, 16 if digits.startswith("0x") else syntax.base) * syntax.units[unit]
    return size if MIB <= size <= MOST_AMOUNT else 0
