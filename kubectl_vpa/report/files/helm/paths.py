"""Where a chart keeps a container's `resources`, as a flag or an annotation says it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from vpa.model.reference import Ref

# Outside `snug.vpa/`, so it is no setting and the programs' caches do not keep it.
ANNOTATION = "helm.snug.vpa/path"

# From the top of the values down.
Keys = tuple[str, ...]

_KEY = r"(?:\\.|[^\\.,=\[\]\s])+"
_RULE = re.compile(
    r"(?:(?:(?:(?P<namespace>[a-z0-9-]+)/)?(?P<kind>[A-Za-z]+)/(?P<name>[a-z0-9.-]+))?"
    r"(?:(?:^|:)(?P<container>[a-z0-9-]+))?=)?(?P<path>.*)",
    re.DOTALL,
)


@dataclass(frozen=True, slots=True)
class PathRule:
    """A part that is empty fits all."""

    text: str = field(compare=False)
    keys: Keys = field(compare=False)
    namespace: str
    kind: str
    name: str
    container: str

    def fits(self, ref: Ref, container: str) -> bool:
        return (
            self.namespace in ("", ref.namespace)
            and (not self.name or (self.kind, self.name) == (ref.kind.lower(), ref.name))
            and self.container in ("", container)
        )


def parse_rules(texts: Iterable[str]) -> list[PathRule]:
    """Each is `[[NAMESPACE/]KIND/NAME][:CONTAINER]=PATH` or a path. Raises ValueError."""
    rules: dict[PathRule, PathRule] = {}
    for text in texts:
        found = _RULE.fullmatch(text)
        assert found
        namespace, kind, name, container, path = found.groups("")
        if "=" not in text and re.match(r"[^.]*[/:]", text):
            raise ValueError(f"{text} lacks =PATH, as in deployment/web:app=server.resources")
        rule = PathRule(text, parse_keys(path), namespace, kind.lower(), name, container)
        if (other := rules.setdefault(rule, rule)).keys != rule.keys:
            raise ValueError(f"{other.text} and {text} give two paths for the same containers")
    return list(rules)


def parse_annotation(text: str) -> list[PathRule]:
    """Rules with commas between them. Raises ValueError."""
    return parse_rules(filter(None, map(str.strip, re.split(r"(?<!\\),", text))))


def parse_keys(path: str) -> Keys:
    """As in Helm's `--set`. Raises ValueError."""
    if re.search(r"(?<!\\)\[\d*\]", path):
        raise ValueError(
            f"{path} leads into a list, which Helm replaces whole, so its other fields would be "
            "lost; use --patches in a post-renderer"
        )
    if not (path.isprintable() and re.fullmatch(rf"{_KEY}(?:\.{_KEY})*", path)):
        raise ValueError(
            f"{path!r} is not like server.resources or deployment/web:app=server.resources"
        )
    return tuple(re.sub(r"\\(.)", r"\1", key) for key in re.findall(_KEY, path))


def format_keys(keys: Keys) -> str:
    return ".".join(re.sub(r"[\\.,=\[\]\s]", r"\\\g<0>", key) for key in keys)


def path_for(
    ref: Ref, container: str, flags: list[PathRule], annotated: list[PathRule]
) -> Keys | None:
    """A flag that names the workload comes first, then its annotation, then any other flag."""
    named = [rule for rule in flags if rule.name]
    for rules in (named, annotated, flags):
        if fitting := [rule for rule in rules if rule.fits(ref, container)]:
            return max(fitting, key=lambda rule: (bool(rule.container), bool(rule.namespace))).keys
    return None
