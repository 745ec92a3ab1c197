"""One workload, `web`, and what must be true of it through any fault."""

from tests.cluster.stage import VPA, Stage, names
from tests.support.installed import LEASES
from tests.support.recommending import MIB, advice_in
from vpa.model.quantity import parse_quantity
from vpa.model.times import DAY, HOUR
from vpa.sandbox import manifests, wait_for

CHECKPOINT = "VerticalPodAutoscalerCheckpoint"
# The advice for 500m and a peak of 1Gi.
LEARNED = {"cpu": "587m", "memory": "1238659775"}
KILLABLE = manifests.container(cpu="100m", memory="200Mi", memory_limit="2Gi")
FLOOR_MIB = 2457  # That limit, bumped.
JUMPS = {
    "an hour ahead": HOUR,
    "an hour back": -HOUR,
    "a year ahead": 365 * DAY,
    "a year back": -365 * DAY,
}
# For a VPA whose advice the test writes.
NOBODYS = [{"name": "none"}]


class Scene(Stage):
    def __init__(self, sandbox, namespace, rig):
        super().__init__(sandbox, namespace, None)
        self.rig = rig

    def deploy(self, name="web", *containers, replicas=2, **template):
        super().deploy(name, *containers, replicas=replicas, **template)
        self.start_counting(replicas)

    def start_counting(self, replicas):
        """From now on, a pod that goes is the updater's doing."""
        self.first_pods = names(self.wait_for_pods("web", replicas))
        self._wait_for_witness(self.first_pods)
        self.rig.witness.ready[self.namespace] = [replicas]
        self.rig.witness.gone[self.namespace].clear()

    def use(self, memory, cpu="500m"):
        self.sandbox.usage.set(self.namespace, "web", cpu=cpu, memory=memory)

    def learn(self, *containers, dated_back=True, **deployment):
        """Advice that rests on a peak which is over, and so cannot be learned again.

        The pods are too small for it, and only the mode keeps the updater from them.
        """
        self.deploy("web", *containers, **deployment)
        if dated_back:
            self.sandbox.usage.fast_forward(behind_seconds=86400, namespace=self.namespace)
        self.use("1Gi")
        self.switch("Off")
        wait_for("advice", lambda: self.target() == LEARNED)
        self.use("300Mi")
        if dated_back:
            least = parse_quantity("200m")
            wait_for("bounds", lambda: parse_quantity(self.advice()["lowerBound"]["cpu"]) > least)
        wait_for("a checkpoint", lambda: self.sandbox.list(CHECKPOINT, self.namespace))

    def switch(self, mode, **spec):
        return self.sandbox.apply(manifests.vpa(self.namespace, "web", mode=mode, **spec))

    def block(self, advise=None):
        """Advice that the updater tries to act on in every pass, and a budget that refuses."""
        budget = manifests.pod_disruption_budget(self.namespace, "web", maxUnavailable=0)
        self.sandbox.apply(budget)
        advise() if advise else self.advise(recommenders=NOBODYS)
        self.wait_for_reason("DisruptionBudget")

    def unblock(self):
        self.sandbox.delete("PodDisruptionBudget", "web", self.namespace)

    def protect(self, pod, wanted):
        note = {"karpenter.sh/do-not-disrupt": "true" if wanted else None}
        self.sandbox.patch("Pod", pod, self.namespace, {"metadata": {"annotations": note}})

    def wait_for_a_beat(self):
        """The updater waits for the webhook, for which a fault may end a moment later."""

        def renewed():
            return self.sandbox.get("Lease", LEASES["admission"], "snug")["spec"]["renewTime"]

        before = renewed()
        wait_for("the webhook to renew its Lease", lambda: renewed() != before)

    def advice(self, name="web"):
        status = self.sandbox.get(VPA, name, self.namespace).get("status", {})
        return advice_in(status).get("app", {})

    def target(self, name="web"):
        return self.advice(name).get("target")

    def mib(self):
        return parse_quantity(self.target()["memory"]).whole / MIB

    def blank_status(self, name="web"):
        """So that the next advice can come from nothing but the recommender's own history."""
        self.sandbox.patch(VPA, name, self.namespace, {"status": None}, subresource="status")

    def evicted(self):
        return len(self.first_pods - names(self.pods()))

    def assert_left_alone(self):
        self.rig.updater.let_pass(3)
        assert self.evicted() == 0

    def assert_updater_resumes(self):
        self.rig.updater.let_pass(2)
        assert self.evicted() > 0

    def assert_rolls_out(self, wanted, *, most_unsized=0):
        """Each pod goes once, and at most half are down. So many may come back without a size."""
        count, witness = len(self.first_pods), self.rig.witness
        last = names(self.wait_for_size("web", count, **wanted))
        self.wait_for_reason("UpToDate")
        self._wait_for_witness(last)
        gone = witness.gone[self.namespace].values()
        had = {str(pod.spec.container("app").resources.requests["cpu"]) for pod in gone}
        assert had == {"100m"}
        assert count <= len(gone) <= count + most_unsized
        assert min(witness.ready[self.namespace]) >= count // 2

    def assert_advice_never_fell(self):
        seen = self.rig.witness.advised[self.namespace]
        targets = [vpa.status.advice["app"].target["memory"] for vpa in seen]
        assert targets
        assert targets == sorted(targets)

    def _wait_for_witness(self, ready):
        def seen():
            pods = self.rig.witness.pods.where(self.namespace)
            return {pod.name for pod in pods if pod.ready and not pod.deleting}

        wait_for("the witness to catch up", lambda: seen() == ready)
