"""PersistentVolumes that only some nodes can reach, or that several can mount at once."""

from msgspec import Struct

from vpa.model.node import NodeTerm


class Volume(Struct, frozen=True, gc=False):
    name: str
    # The namespace and name of the claim that it is bound to.
    claim: tuple[str, str]
    # Its required node affinity: any one term will do.
    terms: tuple[NodeTerm, ...]
    namespace: str = ""
    shared: bool = False
