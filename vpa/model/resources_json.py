"""Requests and limits as JSON, for a pod's annotations. What is garbled reads as nothing."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from vpa.model.quantity import parse_quantity
from vpa.model.resources import RESOURCES, Resources, as_text


def dump_resources(resources: Resources) -> str:
    """In the format of upstream's boost annotation."""
    return json.dumps(_plain(resources), separators=(",", ":"))


def load_resources(text: str) -> Resources:
    try:
        return _resources(json.loads(text))
    except (ValueError, AttributeError):
        return Resources()


def dump_by_container(resources: Mapping[str, Resources]) -> str:
    plain = {name: _plain(each) for name, each in resources.items()}
    return json.dumps(plain, separators=(",", ":"))


@lru_cache(maxsize=1024)
def load_by_container(text: str) -> Mapping[str, Resources]:
    try:
        return {name: _resources(each) for name, each in json.loads(text).items()}
    except (ValueError, AttributeError):
        return {}


def _plain(resources: Resources) -> dict[str, dict[str, str]]:
    own = resources.only(RESOURCES)
    return {"requests": as_text(own.requests), "limits": as_text(own.limits)}


def _resources(plain: Any) -> Resources:
    sides = (plain.get(side) or {} for side in ("requests", "limits"))
    return Resources(*({n: parse_quantity(str(q)) for n, q in s.items()} for s in sides))
