"""The recommender and the updater on one record, with the chart's permissions."""

from tests.cluster.stage import FAST, Stage
from vpa.kube.kinds import STATE
from vpa.sandbox import manifests, wait_for


def test_each_writer_keeps_the_others_fields(chart, sandbox, namespace):
    def use(memory):
        sandbox.usage.set(namespace, "web", cpu="100m", memory=memory)

    def status():
        records = sandbox.list(STATE.name, namespace)
        return records[0]["status"] if records else {}

    def wait_for_peak(memory):
        wanted = {"memoryPeaks": {"app": memory}}
        wait_for(f"a peak of {memory}", lambda: status().get("recommender") == wanted)

    Stage(sandbox, namespace, None).deploy("web", replicas=1)
    use("128Mi")
    sandbox.apply(manifests.vpa(namespace, "web"))
    with chart.start("recommender", "--recommender-interval=200ms") as recommender:
        wait_for_peak("128Mi")
        with chart.start("updater", FAST, "--use-admission-controller-status=false"):
            wait_for("the updater's fields", lambda: "updater" in status())
        assert status().keys() == {"recommender", "updater"}
        use("160Mi")
        wait_for_peak("160Mi")
        assert status().keys() == {"recommender", "updater"}
    assert "WARNING" not in recommender.log()
