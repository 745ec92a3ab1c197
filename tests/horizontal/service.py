"""The real recommender beside a model of a Deployment under an HPA, on a clock that is moved."""

import itertools
import math
from collections import deque

from tests.support.objects import hpa
from tests.support.recommending import World, key_of
from vpa.kube.kinds import STATE
from vpa.model.quantity import parse_quantity
from vpa.model.times import MINUTE, format_instant
from vpa.sandbox import manifests

SIZE = {"snug.vpa/hpa": "size"}
TOLERANCE, WINDOW_MINUTES = 0.1, 5


def autoscaler(namespace="n", least=4, most=20, percent=70, **spec):
    thing = hpa(namespace, "web", type="Utilization", averageUtilization=percent)
    thing["spec"] |= {"minReplicas": least, "maxReplicas": most, **spec}
    return thing


class Service(World):
    """`demand` gives the millicores of all replicas by the seconds since the start, and `fixed` is
    what each uses on top. Pods take a recorded step in place, a pass after it is published.

    `limit` is the CPU limit over the request, and `hot` the first replica's share of the demand.
    What a limit cuts off is lost. Without one a replica gets what it wants, but demand above its
    request counts as unserved.
    """

    def __init__(
        self, demand, *flags, request=2000, fixed=0, limit=None, hot=0, annotations=SIZE, **scaling
    ):
        super().__init__(*flags)
        self.demand, self.fixed, self.began = demand, fixed, self.clock.at
        self.request, self.limit, self.hot = request, limit, hot
        self.follows_advice = True
        self.hpa = autoscaler(**scaling)
        self.pods, self._numbers = [], itertools.count()
        self._wishes = deque(maxlen=WINDOW_MINUTES)
        self.core_hours = self.scale_events = self.unserved_minutes = self.most_replicas = 0
        self.requests = [request]
        self.apply(manifests.deployment("n", "web", self._container()), self.hpa)
        self.set_vpa(annotations=annotations)
        self._scale_to(self.hpa["spec"]["minReplicas"])

    def recorded(self):
        record = self.objects.get((STATE.name, "n", "web"))
        return record["status"]["recommender"] if record else {}

    def step(self):
        return self.recorded().get("totalDemand", {})

    def cpu(self, bound="target"):
        return parse_quantity(self.advice()["app"][bound]["cpu"]).millis

    async def live(self, seconds, *, every=10):
        """The HPA acts each minute, and the recommender once in `every`."""
        for minute in range(1, int(seconds / MINUTE) + 1):
            self.clock.at += MINUTE
            wanted = self._spread(self.demand(self.clock.at - self.began))
            used = [min(each, self.request * (self.limit or math.inf)) for each in wanted]
            self.core_hours += self.request * len(self.pods) / 1000 / 60
            self.unserved_minutes += max(wanted) > self.request * (self.limit or 1)
            if minute % every == 0:
                self._take_step()
                for pod, millis in zip(self.pods, used, strict=True):
                    self.use(pod, cpu=f"{math.ceil(millis)}m", memory="512Mi")
                await self.recommender.run_pass()
                self.client.requests.clear()
            self._autoscale(math.fsum(used))

    def edit_hpa(self, **scaling):
        self.hpa = autoscaler(**scaling)
        self.apply(self.hpa)

    def _spread(self, demand):
        count = len(self.pods)
        first = demand * max(self.hot, 1 / count)
        others = [(demand - first) / (count - 1)] * (count - 1)
        return [each + self.fixed for each in (first, *others)]

    def _take_step(self):
        if self.follows_advice and self.step().get("targets") and self.cpu() != self.request:
            self.request = self.cpu()
            self.requests.append(self.request)
            for name in self.pods:
                pod = self.objects["Pod", "n", name]
                self.apply(pod | {"spec": pod["spec"] | {"containers": [self._container()]}})

    def _autoscale(self, total):
        spec, count = self.hpa["spec"], len(self.pods)
        target = spec["metrics"][0]["resource"]["target"]["averageUtilization"] / 100
        ratio = total / (count * self.request * target)
        wish = count if abs(ratio - 1) <= TOLERANCE else math.ceil(ratio * count)
        self._wishes.append(wish)
        wanted = min(max(wish, min(count, max(self._wishes))), max(2 * count, count + 4))
        wanted = min(max(wanted, spec["minReplicas"]), spec["maxReplicas"])
        self.scale_events += wanted != count
        self._scale_to(wanted)

    def _scale_to(self, count):
        while len(self.pods) > count:
            self.delete("Pod", name := self.pods.pop())
            self.usage.pop(name)
        while len(self.pods) < count:
            self.pods.append(name := f"web-{next(self._numbers)}")
            self.add_pod(name, "web", self._container())
            pod, now = self.objects["Pod", "n", name], format_instant(self.clock.at)
            ready = {"type": "Ready", "status": "True", "lastTransitionTime": now}
            self.apply(pod | {"status": pod["status"] | {"startTime": now, "conditions": [ready]}})
        self.most_replicas = max(self.most_replicas, count)

    def _container(self):
        limit = self.limit and f"{self.request * self.limit}m"
        return manifests.container(cpu=f"{self.request}m", cpu_limit=limit)

    def remove_hpa(self):
        self.delete(*key_of(self.hpa)[::2])
