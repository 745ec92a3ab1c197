"""Label selectors."""

import re
from collections.abc import Mapping

from msgspec import Struct

NAMESPACE_NAME_LABEL = "kubernetes.io/metadata.name"

_KEY = r"[\w./-]+"
_TERM = re.compile(
    rf"\s*(?:!\s*(?P<absent>{_KEY})|(?P<key>{_KEY})"
    r"(?:\s*(?P<sign>==?|!=)\s*(?P<value>[\w.-]*)|\s+(?P<word>in|notin)\s*\((?P<values>[^()]*)\))?)"
    r"\s*(?:,|$)"
)
_OPERATORS = {None: "Exists", "=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn"}


class Requirement(Struct, frozen=True, gc=False):
    """One condition of a selector, such as `tier in (a,b)`."""

    key: str
    operator: str
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt":  # Node selectors only.
                try:
                    difference = int(value or "") - int(self.values[0])
                except (ValueError, IndexError):
                    return False
                return difference > 0 if self.operator == "Gt" else difference < 0
        return False


class Selector(Struct, frozen=True, gc=False):
    """All requirements must hold, so an empty selector matches everything."""

    requirements: tuple[Requirement, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.matches(labels) for requirement in self.requirements)

    def allowed_values(self, key: str) -> tuple[str, ...] | None:
        """The label must have one of these. None if no requirement lists its values."""
        for each in self.requirements:
            if each.key == key and each.operator == "In":
                return each.values
        return None

    def __str__(self) -> str:
        forms = {"In": "{} in ({})", "NotIn": "{} notin ({})", "DoesNotExist": "!{}"}
        return ",".join(
            forms.get(each.operator, "{}").format(each.key, ",".join(each.values))
            for each in self.requirements
        )


def equalities(labels: Mapping[str, str]) -> tuple[Requirement, ...]:
    return tuple(Requirement(key, "In", (value,)) for key, value in labels.items())


def parse_selector(text: str) -> Selector:
    """Read the text form, such as `app=web,tier in (a,b)`, or raise ValueError."""
    requirements = []
    position = 0
    while position < len(text):
        term = _TERM.match(text, position)
        if term is None:
            raise ValueError(f"{text[:80]!r} is not a label selector")
        position = term.end()
        if term["absent"]:
            requirements.append(Requirement(term["absent"], "DoesNotExist"))
            continue
        listed = term["values"] if term["word"] else term["value"]
        values = () if listed is None else tuple(value.strip() for value in listed.split(","))
        operator = _OPERATORS[term["sign"] or term["word"]]
        requirements.append(Requirement(term["key"], operator, values))
    return Selector(tuple(requirements))
