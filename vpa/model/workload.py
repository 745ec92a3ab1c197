"""The objects that own pods."""

from collections.abc import Mapping

from msgspec import Struct

from vpa.model.deployment import Deployment
from vpa.model.node import Placement
from vpa.model.pod import PodSpec
from vpa.model.reference import Ref
from vpa.model.selector import Selector

# These say so if they cannot create a pod. The others leave it to be guessed.
REPORT_FAILURES = ("ReplicaSet", "ReplicationController")


class Workload(Struct, frozen=True, gc=False):
    """A Deployment, a ReplicaSet, a Job or the like."""

    ref: Ref
    owner: Ref | None = None
    labels: Mapping[str, str] = {}
    # Those under `snug.vpa/`. A custom kind's are not read.
    annotations: Mapping[str, str] = {}
    selector: Selector | None = None
    # The size that disruption is measured against; None where only the live pods can tell.
    replicas: int | None = None
    # None for a custom kind, of which only the scale subresource is read.
    template: PodSpec | None = None
    placement: Placement = Placement()
    # A checksum of the whole template, also of what Snug does not read, but for the annotation by
    # which Snug starts a rollout; 0 if there is none.
    revision: int = 0
    # Those of the template's annotations that tell of a startup boost.
    boost_annotations: Mapping[str, str] = {}
    # The settings among them, which do not count there.
    template_settings: tuple[str, ...] = ()
    # The pods that it wants, the extra ones that a rollout adds, and those that it has.
    desired: int = 0
    surge: int = 0
    present: int = 0
    # Why its controller cannot create pods, if it says so.
    failure: str = ""
    # None for any other kind.
    deployment: Deployment | None = None

    @property
    def namespace(self) -> str:
        return self.ref.namespace

    @property
    def name(self) -> str:
        return self.ref.name


def has_current_size(controller: Workload, target: Workload | None) -> bool:
    """False of a Deployment's old ReplicaSet, if the new template has other resources."""
    return (
        target is None or target.ref.kind != "Deployment" or controller.template == target.template
    )
