"""PromQL text. Every name that comes from the cluster passes through `quoted`."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

LABEL_NAME = r"[a-zA-Z_][a-zA-Z0-9_]*"
METRIC_NAME = r"[a-zA-Z_:][a-zA-Z0-9_:]*"
STRING = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`[^`]*`"""
# Long enough to hold two scrapes at any usual interval.
LOOKBACK_SECONDS = 300
# Without `honor_labels`, this comes before each label of a series that its target has too.
EXPORTED = "exported_"
# The label that tells the parts of a `tagged` query apart.
TAG = "snug_found"
# The counters of cAdvisor whose ratio is how much a container is throttled.
THROTTLED_PERIODS = "container_cpu_cfs_throttled_periods_total"
CPU_PERIODS = "container_cpu_cfs_periods_total"
# What cAdvisor's labels may be for the namespace, the pod and the container.
LABEL_FORMS = (
    ("namespace", "pod", "container"),
    ("namespace", "pod_name", "container_name"),  # Before Kubernetes 1.16.
    ("namespace", "pod_name", "name"),  # Upstream's defaults.
    # Without `honor_labels`: of a cAdvisor in a pod of its own, and of the kubelet's Service.
    (f"{EXPORTED}namespace", f"{EXPORTED}pod", f"{EXPORTED}container"),
    (f"{EXPORTED}namespace", "pod", "container"),
)

_MOST_PODS_A_QUERY = 100
_MOST_QUERY_LETTERS = 6000  # In lists of names. A proxy that takes no POST must fit them in a URL.
_ESCAPES = str.maketrans({sign: f"\\{sign}" for sign in r"\.+*?()|[]{}^$"})
_MATCHER = re.compile(
    rf"""\s*({LABEL_NAME})\s*(=~|!~|!=|=)\s*(?:({STRING})|([^\s,"'`{{}}=]+))\s*(?:,|$)"""
)
_SELECTOR = re.compile(rf"\s*({METRIC_NAME})\s*(?:\{{(.*)\}})?\s*(?:\[\w+\])?\s*", re.DOTALL)


class Matcher(NamedTuple):
    """A label matcher, such as `job="kubelet"`."""

    label: str
    operator: str
    # With its quotes.
    literal: str

    def __str__(self) -> str:
        return "".join(self)


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def equal(label: str, value: str) -> Matcher:
    return Matcher(label, "=", quoted(value))


def unequal(label: str, value: str) -> Matcher:
    return Matcher(label, "!=", quoted(value))


def among(label: str, values: Iterable[str]) -> Matcher:
    # `re.escape` also escapes hyphens, which keeps Prometheus from seeing a set of plain words.
    words = (value.translate(_ESCAPES) for value in values)
    return Matcher(label, "=~", quoted("|".join(words)))


def in_lists(
    pods: Iterable[str],
    most: int = _MOST_PODS_A_QUERY,
    containers: Mapping[str, Iterable[str]] | None = None,
    *,
    repeats: int = 3,
) -> Iterator[list[str]]:
    """As many at a time as one query may name, with their `containers`, in so many selectors."""
    room = _MOST_QUERY_LETTERS // repeats
    some: list[str] = []
    named: set[str] = set()
    letters = 0
    for pod in pods:
        names = {pod, *(containers[pod] if containers else ())}
        letters += sum(len(name) + 1 for name in names - named)
        if some and (len(some) >= most or letters > room):
            yield some
            some, named, letters = [], set(), sum(len(name) + 1 for name in names)
        some.append(pod)
        named |= names
    if some:
        yield some


def parse_matchers(text: str) -> tuple[Matcher, ...]:
    """Read `a="b",c=~"d"`, or raise ValueError. A plain word needs no quotes."""
    text = text.strip().removeprefix("{").removesuffix("}").strip()
    matchers = []
    position = 0
    while position < len(text):
        found = _MATCHER.match(text, position)
        if found is None:
            raise ValueError('it must be label matchers such as cluster="prod"')
        matchers.append(Matcher(found[1], found[2], found[3] or quoted(found[4])))
        position = found.end()
    return tuple(matchers)


@dataclass(frozen=True, slots=True)
class Selection:
    """A series selector: a metric with its matchers."""

    metric: str
    matchers: tuple[Matcher, ...] = ()
    offset_seconds: int = 0

    def where(self, *more: Matcher) -> "Selection":
        return replace(self, matchers=(*self.matchers, *more))

    def or_without(self, label: str) -> "Selection":
        """Less its `label!=""`, for which Prometheus reads the index of every value there is."""
        return replace(self, matchers=tuple(m for m in self.matchers if m != unequal(label, "")))

    def naming(self, label: str, values: Iterable[str]) -> "Selection":
        return self.or_without(label).where(among(label, values))

    def earlier(self, seconds: int) -> "Selection":
        return replace(self, offset_seconds=self.offset_seconds + seconds)

    def over(self, seconds: float) -> str:
        return self._text(f"[{max(1, round(seconds))}s]")

    def __str__(self) -> str:
        return self._text("")

    def _text(self, span: str) -> str:
        offset = f" offset {self.offset_seconds}s" if self.offset_seconds else ""
        return f"{self.metric}{{{','.join(map(str, self.matchers))}}}{span}{offset}"


def parse_selection(text: str) -> Selection | None:
    """A metric with its matchers, less any range; None if the text is more than that."""
    found = _SELECTOR.fullmatch(text)
    try:
        return Selection(found[1], parse_matchers(found[2] or "")) if found else None
    except ValueError:
        return None


def highest(labels: Iterable[str], expression: str) -> str:
    """Never a sum: a restarted container's old series lingers, and two jobs may scrape one node."""
    return f"max by ({','.join(labels)}) ({expression})"


def tagged(expressions: Mapping[str, str]) -> str:
    """Several in one query. Each series has the name of its expression in the label `TAG`."""
    return " or ".join(
        f'label_replace({expression}, "{TAG}", {quoted(name)}, "", "")'
        for name, expression in expressions.items()
    )


def peak(series: Selection, seconds: float) -> str:
    return f"max_over_time({series.over(seconds)})"


def latest(series: Selection, seconds: float) -> str:
    return f"last_over_time({series.over(seconds)})"


def of_newest(labels: Iterable[str], series: Selection, expression: str) -> str:
    """The expression, for only that one of each container's series which was scraped last.

    cAdvisor dates its own samples, so nothing marks a dead run's series as stale.
    """
    names, at = tuple(labels), f"timestamp({series})"
    return f"{expression} and {at} == on ({','.join(names)}) group_left () {highest(names, at)}"


def latest_rate(counter: Selection) -> str:
    return f"irate({counter.over(LOOKBACK_SECONDS)})"


def mean_rate(counter: Selection, seconds: float, *, brief: bool = False) -> str:
    """The rate while the container ran in each step. A `brief` one seldom runs for all of it."""
    rate = f"rate({counter.over(seconds)})"
    if seconds < LOOKBACK_SECONDS:
        # So short a step may hold only one scrape. With none, the run may have ended before it.
        return f"({rate} or {latest_rate(counter)}) and count_over_time({counter.over(seconds)})"
    # `rate` spreads a run of three minutes over the whole step. The fitted slope does not, and it
    # can exceed 1.5 times the rate only if the series spans less than the step.
    return f"deriv({counter.over(seconds)}) > {1 if brief else 1.5} * {rate} or {rate}"


def sanitized(label: str) -> str:
    return re.sub(r"[^a-zA-Z0-9_]", "_", label)
