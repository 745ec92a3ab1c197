"""`status.updater` as it is stored. The CRD describes each field.

A field may be added. One that is renamed, or changes its meaning, takes a new version of the CRD.
"""

from datetime import UTC, datetime

from msgspec import Struct

from updater.progress.probation.state import Sign
from vpa.kube.wire.common import WireResourceList
from vpa.kube.wire.state import WireFloor, WireGrowth, WireRunningSize, WireSize, WireSizeHold
from vpa.model.reasons import Reason


class Fields(Struct, rename="camel", omit_defaults=True, gc=False):
    pass


def instant(at: float) -> datetime:
    return datetime.fromtimestamp(int(at), UTC)


Size = WireSize


class Reference(Fields):
    kind: str
    name: str
    group: str = ""


class LastGood(Fields):
    size: Size
    controller: Reference | None = None


class BackOff(Fields):
    reason: Reason
    message: str
    until: datetime
    failed_size: Size | None = None
    short_controller: Reference | None = None
    stuck_pod: str = ""
    lacked_room: bool = False
    webhook_started: str = ""


class Replacement(Fields):
    before: Size
    after: Size
    controller: Reference | None = None
    since: datetime | None = None
    evicted_pod: str = ""
    new_pod: str = ""
    was_ready: bool = False
    was_down: bool = False
    webhook_started: str = ""
    waited_passes: int = 0


class Rollout(Fields):
    # When the newest pods so far were created, and their UIDs. Any later pod is a replacement.
    newest_at: datetime
    newest_pods: list[str] = []
    pending: list[Replacement] = []
    # Written before an eviction: each of these `pods` that is missing later went like this one.
    evicting: Replacement | None = None
    pods: int = 0
    gets_through: bool = False
    proven: bool = False


class DeploymentRollout(Fields):
    restarted_at: str
    generation: int
    replacement: Replacement
    earlier_restarted_at: str = ""
    failure: str = ""
    confirmed: bool = False


class Rounds(Fields):
    targets: dict[str, WireResourceList]
    last_at: datetime
    completed: int = 0
    pods_in_this: int = 0
    nearest: float = 0


class Watch(Fields):
    pod: str
    before: Size
    size: Size
    since: datetime
    start_seconds: int
    restarts: int = 0
    ready_since: datetime | None = None
    well_since: datetime | None = None
    passed: bool = False
    failed_before: bool = False
    recovering: bool = False
    earlier_pods: list[str] = []
    excused_at: datetime | None = None


class Limit(Fields):
    container: str
    resource: str
    until: datetime | None = None


class Rollback(Fields):
    harmed_pod: str
    sign: Sign
    failed_size: Size
    start_seconds: int
    at_start: bool = False
    restores: list[Limit] = []
    other_pods: list[str] = []
    checked_pod: str = ""
    check: Watch | None = None
    uncured: bool = False


class HeldSize(Fields):
    size: Size
    message: str
    since: datetime
    until: datetime | None = None
    spares_well_pods: bool = False


class FailedSize(Fields):
    container: str
    resource: str
    at: datetime
    request: str = ""
    limit: str = ""
    alone: bool = False
    at_start: bool = False


class Probation(Fields):
    proven_size: Size = {}
    watches: dict[str, Watch] = {}
    rollback: Rollback | None = None
    held_size: HeldSize | None = None
    failed_sizes: list[FailedSize] = []
    restored_limits: list[Limit] = []
    blamed: int = 0
    cleared: int = 0
    outages: int = 0


class Change(Fields):
    number: int
    at: datetime
    before: Size
    after: Size
    cause: str
    method: str
    outcome: str
    pods: int
    last_at: datetime | None = None
    steps: int = 1
    message: str = ""


class Rate(Fields):
    cpu_millis: int = 0
    memory_bytes: int = 0
    pods_without_template: int = 0


class Totals(Fields):
    at: datetime
    millicore_seconds: int = 0
    mebibyte_seconds: int = 0
    pod_seconds_without_template: int = 0
    oom_kills: int = 0
    rollbacks: int = 0


class Savings(Fields):
    since: datetime
    totals: Totals
    rate: Rate
    midnights: list[Totals] = []


class Updater(Fields):
    target: Reference | None = None
    vpa_uid: str = ""
    vpa_generation: int = 0
    template_revision: int = 0
    reverted_at: datetime | None = None
    outdated_at: datetime | None = None
    last_good: LastGood | None = None
    back_off: BackOff | None = None
    size_hold: WireSizeHold | None = None
    failures: int = 0
    rollout: Rollout | None = None
    deployment_rollout: DeploymentRollout | None = None
    rounds: Rounds | None = None
    restarting_pods: list[str] = []
    refused_limits: dict[str, str] = {}
    probation: Probation | None = None
    floors: list[WireFloor] = []
    growth: dict[str, WireGrowth] = {}
    running: WireRunningSize | None = None
    journal: list[Change] = []
    savings: Savings | None = None
