"""What the webhook would make of the advice, for `--patches` and `--nodes`."""

from dataclasses import replace

from msgspec import structs

from admission.flags import Flags
from admission.pods import size_by
from vpa.kube.cluster import Cluster
from vpa.kube.cluster_view import NODE_GUARDS_OF_THE_UPDATER, CachedClusterView
from vpa.model.autoscaler import Autoscaler, Mode
from vpa.model.pin import InEffect
from vpa.model.pod import Pod
from vpa.model.settings import Settings
from vpa.model.sizing import Sizing

# These fit a pod to the room that the cluster has today. A patch is applied some other day, and
# the node estimate asks how much room a pod takes, not how much there is.
_ROOM_GUARDS = frozenset({"quota", "node-size", "size-hold", *NODE_GUARDS_OF_THE_UPDATER})
# A probation is over in minutes.
_LEFT_OUT = _ROOM_GUARDS | {"probation"}


class PodSizer:
    """The webhook, with its default flags and without the guards that look for room."""

    def __init__(self, cluster: Cluster) -> None:
        """Adds caches, so it must be made before the cluster is filled."""
        self.view = CachedClusterView(cluster, _LEFT_OUT, None)
        self._flags = replace(Flags(), disable_guards=_LEFT_OUT)

    def size(self, vpa: Autoscaler, settings: Settings, pod: Pod, *, now: float) -> Sizing:
        # The question is what the advice would come to, so `Off` counts as well.
        acting = structs.replace(vpa, mode=Mode.INITIAL)
        return size_by(InEffect(acting, settings), pod, self._flags, self.view, now=now)
