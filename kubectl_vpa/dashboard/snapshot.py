"""What one read of the cluster has found. Nothing in it changes once it is served."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kubectl_vpa.dashboard.readings import Readings
from kubectl_vpa.report.findings.rows import Row
from kubectl_vpa.report.findings.totals import Report
from vpa.model.autoscaler import Autoscaler
from vpa.model.override import Override
from vpa.model.reference import Ref
from vpa.model.state import StateRecord

# Namespace, kind in lower case, and name.
Address = tuple[str, str, str]


def address_of(workload: Ref) -> Address:
    return workload.namespace, workload.kind.lower(), workload.name


@dataclass(frozen=True, slots=True)
class Details:
    """Of one workload."""

    rows: Sequence[Row]
    vpa: Autoscaler | None = None
    override: Override | None = None
    # By class of nodes. The VPA's own is under "".
    records: dict[str, StateRecord] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Snapshot:
    report: Report
    workloads: Mapping[Address, Details]
    readings: Readings = field(default_factory=Readings)
    # What the workloads' pages lack, and why.
    notes: Sequence[str] = ()
