"""What the report's tests share."""

from kubectl_vpa.report.sizing import PodSizer
from updater.flags import Flags
from vpa.kube.policies import Policies


def sizer_for(cluster):
    """With default flags."""
    flags = Flags()
    return PodSizer(cluster, flags, Policies(cluster, flags.settings))
