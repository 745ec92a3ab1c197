"""An explanation, as `-o json` prints it. Amounts are millicores of CPU and bytes of memory."""

from msgspec import Struct

from vpa.model.resources import RESOURCES, ResourceList, amount_of
from vpa.model.status import Condition

Amounts = dict[str, int]


def amounts(resources: ResourceList) -> Amounts:
    return {name: amount_of(name, resources[name]) for name in RESOURCES if name in resources}


class _Part(Struct, rename="camel"):
    """Anything that is printed as JSON."""


class Bucket(_Part):
    """One bar of a usage histogram."""

    start: float
    end: float
    # Of the whole weight, in which newer samples count for more.
    share: float


class Step(_Part):
    """One stage on the way from the histogram to the target."""

    name: str
    detail: str
    # The target once this step is done.
    amount: int


class Derivation(_Part):
    """How the target of one resource comes about."""

    resource: str
    histogram: list[Bucket]
    steps: list[Step]
    # What the status says, which is what counts.
    target: int | None
    lower_bound: int | None
    upper_bound: int | None
    # Why the steps do not end at the target.
    discrepancy: str = ""


class ContainerAdvice(_Part):
    """One container's history, and how each of its targets comes about."""

    name: str
    # What the history is made of, or why there is none.
    history: str
    resources: list[Derivation]


class HoldReason(_Part):
    reason: str
    message: str


class NewContainer(_Part):
    """One container of a new pod, before and after the webhook."""

    name: str
    template_requests: Amounts
    template_limits: Amounts
    requests: Amounts
    limits: Amounts
    notes: list[str]


class NewPod(_Part):
    """What the webhook would make of the workload's next pod."""

    containers: list[NewContainer] = []
    held: list[HoldReason] = []
    # Why it is not sized by this VPA.
    note: str = ""


class PodAction(_Part):
    """What the updater's next pass does about one pod."""

    name: str
    # By container.
    requests: dict[str, Amounts]
    # `evict`, `rollout`, `resize`, `wait` or `keep`.
    action: str
    reason: str
    message: str
    after: dict[str, Amounts] | None = None


class Bound(_Part):
    """A floor under one container's request or limit, or a ceiling over its limit."""

    container: str
    resource: str
    reason: str
    message: str
    least_request: int | None
    least_limit: int | None
    most_limit: int | None


class WatchedPod(_Part):
    """A pod whose size was lowered of late."""

    name: str
    # `probation`, on which the others wait; `watched`; or `passed`.
    state: str
    since: str
    note: str


class FailedSize(_Part):
    """A size that has done harm. Only what was blamed is given."""

    container: str
    resource: str
    request: int | None
    limit: int | None
    at: str


class Safety(_Part):
    """What keeps the pods from being made too small."""

    bounds: list[Bound]
    watched_pods: list[WatchedPod]
    failed_sizes: list[FailedSize]


class ClassOfNodes(_Part):
    """The nodes that have one value of the label in the setting `size-by`."""

    label: str
    value: str
    pods: int
    # By container. Empty where the pods get the workload's advice.
    targets: dict[str, Amounts]


class Explanation(_Part, omit_defaults=True):
    """All that `vpa explain` says of one VPA."""

    namespace: str
    name: str
    target: str
    mode: str
    containers: list[ContainerAdvice]
    new_pod: NewPod
    pods: list[PodAction]
    conclusion: HoldReason | None
    conditions: tuple[Condition, ...]
    # What had to be assumed.
    notes: list[str]
    safety: Safety
    node_classes: list[ClassOfNodes] = []
