"""The objects that own pods."""

from msgspec import Struct

from vpa.model.pod import PodSpec
from vpa.model.reference import Ref
from vpa.model.selector import Selector


class Workload(Struct, frozen=True, gc=False):
    ref: Ref
    owner: Ref | None = None
    selector: Selector | None = None
    # How many pods it is meant to have; None where only the live pods can tell.
    replicas: int | None = None
    # None for a custom kind, of which only the scale subresource is read.
    template: PodSpec | None = None

    @property
    def namespace(self) -> str:
        return self.ref.namespace

    @property
    def name(self) -> str:
        return self.ref.name
