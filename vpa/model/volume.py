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
    # Pods on several nodes can mount it: however they ask for it, or if they ask only to read.
    shared: bool = False
    shared_by_readers: bool = False
