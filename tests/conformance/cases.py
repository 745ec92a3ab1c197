"""Loads the vectors, whose formats are described in vectors/README.md."""

import json
from pathlib import Path

import pytest

from vpa.model.quantity import parse_quantity


def load(name):
    lines = (Path(__file__).parent / "vectors" / f"{name}.jsonl").read_text().splitlines()
    return {case["name"]: case for case in map(json.loads, lines)}


def every(name):
    cases = load(name)
    return pytest.mark.parametrize("case", cases.values(), ids=cases)


def canonical(resources):
    return {name: str(parse_quantity(str(text))) for name, text in resources.items()}
