"""HorizontalPodAutoscalers, which is also what KEDA creates."""

from msgspec import Struct

from vpa.model.reference import Ref


class HorizontalAutoscaler(Struct, frozen=True, gc=False):
    namespace: str
    name: str
    target: Ref
    # The resources that it measures against their requests.
    by_utilization: frozenset[str]
