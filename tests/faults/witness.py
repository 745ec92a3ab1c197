"""Every change of every pod and VPA, since polling would miss a dip that lasts a moment."""

from collections import defaultdict

from vpa.kube import kinds
from vpa.kube.reflector import Cache
from vpa.kube.wire.autoscaler import decode_autoscaler
from vpa.kube.wire.pod import decode_pod


class Witness:
    """Each record is by namespace."""

    def __init__(self, client):
        self.pods = Cache(client, kinds.POD, decode_pod, index=lambda pod: pod.namespace)
        self.vpas = Cache(client, kinds.VPA, decode_autoscaler)
        self.ready = defaultdict(list)
        self.gone = defaultdict(dict)
        self.advised = defaultdict(list)
        self.pods.listen(self._on_pod)
        self.vpas.listen(self._on_vpa)

    def _on_pod(self, old, new):
        pod = new or old
        up = [each for each in self.pods.where(pod.namespace) if each.ready and not each.deleting]
        self.ready[pod.namespace].append(len(up))
        if new is None or new.deleting:
            self.gone[pod.namespace][pod.uid] = pod

    def _on_vpa(self, _, new):
        if new and "app" in new.status.advice:
            self.advised[new.namespace].append(new)
