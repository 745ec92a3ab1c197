"""Upstream's feature gates."""

from dataclasses import dataclass

from vpa.runtime.flags import Syntax, parse_bool

_ALPHA = ("CPUStartupBoost", "InPlace", "PerVPAConfig")
_RETIRED = "InPlaceOrRecreate"
_KNOWN = (*_ALPHA, "AllAlpha", "AllBeta", _RETIRED)


@dataclass(frozen=True, slots=True)
class Gates:
    """The value of `--feature-gates`."""

    cpu_startup_boost: bool = False
    in_place: bool = False
    per_vpa_config: bool = False
    # Upstream 1.7 refuses to start over InPlaceOrRecreate, yet manifests still carry it.
    names_retired: bool = False


def _parse(text: str) -> Gates:
    named = {}
    for entry in filter(None, text.split(",")):
        name, _, value = (part.strip() for part in entry.partition("="))
        if name not in _KNOWN:
            raise ValueError(f"unknown feature gate {name[:40]!r}; known are {', '.join(_ALPHA)}")
        named[name] = parse_bool(value)
    boost, in_place, per_vpa = (named.get(name, named.get("AllAlpha", False)) for name in _ALPHA)
    return Gates(boost, in_place, per_vpa, names_retired=_RETIRED in named)


GATES = Syntax("Name=bool,...", _parse, joiner=",")
