"""How far into the past a PromQL query reads, by its ranges, subqueries and offsets."""

import re

from vpa.model.times import parse_prometheus_duration
from vpa.prometheus.promql import METRIC_NAME, STRING

_STRING_OR_COMMENT = re.compile(rf"{STRING}|#[^\n]*")
# Label names are no operands, and `sum(x) by (pod)[5m:]` is a subquery of the sum.
_LABELS = re.compile(
    r"\{[^{}]*\}|(?<![\w:])(?:by|without|on|ignoring|group_left|group_right)\s*\([^()]*\)"
    r"|@\s*(?:start|end)\s*\(\s*\)",
    re.IGNORECASE,
)
_TOKEN = re.compile(
    r"\[(?P<range>[^\]:]*)[^\]]*\]|offset(?![\w:])\s*(?P<sign>[+-]?)\s*(?P<offset>[\w.]*)"
    rf"|{METRIC_NAME}|[()@]",
    re.IGNORECASE,
)


def without_comments(query: str) -> str:
    return _STRING_OR_COMMENT.sub(lambda found: "" if found[0][0] == "#" else found[0], query)


def look_back_seconds(query: str) -> float:
    """Raises ValueError if it cannot be told. Whether the query is valid is Prometheus's to say."""
    # The longest so far within each open parenthesis, and that of the operand just read.
    longest, operand = [0.0], 0.0
    # A selector may be nothing but its matchers, and then it still is a new operand.
    bare = _LABELS.sub(
        lambda found: " x " if found[0][0] == "{" else " ", _STRING_OR_COMMENT.sub(" ", query)
    )
    for token in _TOKEN.finditer(bare):
        if token["range"] is not None:
            operand += _seconds(token["range"].strip())
        elif token["offset"] is not None:
            operand += 0 if token["sign"] == "-" else _seconds(token["offset"])
        elif token[0] == "@":
            raise ValueError("`@` fixes a time")
        elif token[0] == ")" and len(longest) > 1:
            operand = longest.pop()
        else:
            operand = 0
            if token[0] == "(":
                longest.append(0)
        longest[-1] = max(longest[-1], operand)
    return max(longest)


def _seconds(text: str) -> float:
    # Prometheus 3 takes plain seconds too.
    plain = re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?", text)
    return float(text) if plain else parse_prometheus_duration(text)
