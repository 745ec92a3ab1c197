"""HorizontalPodAutoscalers, which is also what KEDA creates."""

from msgspec import Struct

from vpa.model.reference import Ref


class HorizontalAutoscaler(Struct, frozen=True, gc=False):
    namespace: str
    name: str
    target: Ref
    # Each resource that it measures against its requests, with the container; "" for all of them.
    by_utilization: tuple[tuple[str, str], ...]
