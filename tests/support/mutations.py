"""Valid JSON documents, damaged in a few places."""

import copy

import msgspec
from hypothesis import strategies as st
from msgspec import Raw

_ABSENT = object()
_NUMBERS = ["0", "-1", "0.5", "1e308", "1e999", "-1e999", "1e-320", str(2**63), "9" * 400]
_TEXTS = ["", "0", "-1", "1n", "1e999", "-1e999", "9" * 64 + "Ei", "NaN", "*", "a/~b", "\x00", "²"]
_TEXTS += ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59-23:59", "2026-01-01T00:00:00"]
_RAW = [*(n.encode() for n in _NUMBERS), b'"\xff"', b'"\\ud800"', b"[" * 400 + b"]" * 400]
ODD = [_ABSENT, None, True, [], {}, [None], [{}], {"": None}, *_TEXTS, *map(Raw, _RAW)]


def paths_in(value, path=()):
    if not isinstance(value, dict | list):
        return
    for key in value if isinstance(value, dict) else range(len(value)):
        yield (*path, key)
        yield from paths_in(value[key], (*path, key))


def damaged(document, *changes):
    """As JSON, with each (path, value) put in."""
    for path, value in sorted(changes, key=lambda change: -len(change[0])):
        document = _with(document, path, value)
    return msgspec.json.encode(document)


def _with(parent, path, value):
    key, *rest = path
    parent = copy.copy(parent)
    if isinstance(parent, list) and key >= len(parent):
        return parent
    if rest:
        parent[key] = _with(parent[key], rest, value)
    elif value is not _ABSENT:
        parent[key] = value
    elif isinstance(parent, list) or key in parent:
        del parent[key]
    return parent


def mutations(document):
    """Odd values, and values from elsewhere in the document, which get past checks of type."""
    paths = list(paths_in(document))
    values = st.sampled_from(ODD) | st.sampled_from([_at(document, path) for path in paths])
    change = st.tuples(st.sampled_from(paths), values | st.integers() | st.text(max_size=8))
    return st.lists(change, min_size=1, max_size=3).map(lambda found: damaged(document, *found))


def _at(value, path):
    for key in path:
        value = value[key]
    return value
