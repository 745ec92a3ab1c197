"""The dashboard's pages, from a snapshot and its age."""

import gzip
from dataclasses import dataclass
from urllib.parse import quote

from markupsafe import Markup

from kubectl_vpa.dashboard import workload
from kubectl_vpa.dashboard.snapshot import Address, Details, Snapshot, address_of
from kubectl_vpa.dashboard.splice import Spliced
from kubectl_vpa.output import terminal
from kubectl_vpa.output.html import render
from kubectl_vpa.report.formats.document import as_json
from kubectl_vpa.report.formats.page import page_values
from vpa.model.reference import Ref

_PACKAGES = ("kubectl_vpa.dashboard", "kubectl_vpa.report")
# Text from the cluster is escaped, and so cannot pass for this.
_SLOT = Markup("<!--age-->")
_MOST_SUGGESTIONS = 10


@dataclass(frozen=True, slots=True)
class Age:
    """Of a snapshot, at the moment of a request."""

    seconds: float
    # The ages at which the next snapshot is due, and at which this one is old.
    due_after: float
    old_after: float
    failure: str = ""

    @property
    def old(self) -> bool:
        return self.seconds > self.old_after


@dataclass(frozen=True, slots=True)
class Prepared:
    """A snapshot, with the answers that take too long to make for each request."""

    snapshot: Snapshot
    # What the report's templates need.
    values: dict[str, object]
    index: Spliced
    gzipped_json: bytes


def prepare(snapshot: Snapshot) -> Prepared:
    values = page_values(snapshot.report)
    index = Spliced(_render("index.html", **values, freshness=_SLOT), _SLOT.encode())
    return Prepared(snapshot, values, index, gzip.compress(as_json(snapshot.report).encode(), 6))


def freshness(age: Age) -> bytes:
    return _render("freshness.html", age=age)


def workload_page(prepared: Prepared, details: Details, age: Age, period: str) -> bytes:
    view = workload.view(prepared.snapshot, details, period)
    return _render("workload.html", **prepared.values, view=view, age=age)


def waiting_page(failure: str) -> bytes:
    return _render("waiting.html", failure=failure)


def missing_page(prepared: Prepared, wanted: Address | None, age: Age, *, root: str) -> bytes:
    similar = []
    if wanted:
        namespace, _, name = wanted
        known = prepared.snapshot.workloads
        near = [each for each in known if name in each[2] or each[2] in name]
        near = near or [each for each in known if each[0] == namespace]
        near.sort(key=lambda each: (each[2] != name, each[0] != namespace))
        similar = [known[each].rows[0].workload for each in near[:_MOST_SUGGESTIONS]]
    values = {"wanted": wanted, "similar": similar, "root": root}
    return _render("missing.html", **prepared.values, **values, age=age)


def _link(ref: Ref) -> str:
    """From the index. Links are relative, so that a proxy may serve the pages under any path."""
    return "/".join(["workloads", *(quote(part, safe="") for part in address_of(ref))])


def _render(template: str, **values: object) -> bytes:
    page = render(_PACKAGES, template, **{"link": _link, "span": terminal.span, **values})
    return page.encode(errors="replace")
