"""The updater's decisions on what a real Prometheus says of applications that look well."""

import pytest

from tests.prometheus.rig import login
from tests.support.applications import App, Applications, amount
from tests.support.objects import advice
from vpa.sandbox.manifests import container
from vpa.sandbox.prometheus import Series

PASSES = 22
COUNTERS = {
    "Throttled": "container_cpu_cfs_throttled_periods_total",
    "HealthQuery": "errors_total",
}
PERIODS = "container_cpu_cfs_periods_total"
ALL = PERIODS, *COUNTERS.values()


class Measured(Applications):
    """Two pods of 1 CPU whose advice is 200m. Each pass adds a minute to their counters."""

    def __init__(self, prometheus, space, now):
        flags = [f"--{name}={value}" for name, value in login(prometheus).items()]
        super().__init__(*flags, f'--prometheus-label-matchers=test="{space}"')
        self.prometheus, self.space, self.totals = prometheus, space, {}
        self.clock.at = now - 60 * PASSES
        query = f'rate(errors_total{{test="{space}",pod="$pod"}}[$window]) > bool 1'
        self.deploy(
            App(),
            container(cpu="1", cpu_limit="1", memory="1Gi"),
            advised=[advice(cpu="200m", memory="1Gi")],
            mode="InPlaceOrRecreate",
            settings={"health-query": query},
            replicas=2,
        )

    async def live(self, rate_of, names=ALL):
        """Gives all that the status has said."""
        said = []
        for _ in range(PASSES):
            self.prometheus.write(
                [self._minute(pod, name, rate_of) for pod in self.of() for name in names]
            )
            await self.step()
            said.append(self.condition()["message"])
        return " ".join(said)

    def _minute(self, pod, name, rate_of):
        rate = 10 if name == PERIODS else rate_of(name, amount(pod, "cpu"))
        key = pod["metadata"]["name"], name
        self.totals[key] = (start := self.totals.get(key, 0)) + 60 * rate
        labels = {"namespace": "shop", "pod": key[0], "container": "app", "test": self.space}
        return Series(name, labels, [(self.clock.now() + s, start + s * rate) for s in (30, 60)])

    def rollbacks(self, sign):
        registry = self.context.registry
        return registry.get_sample_value("snug_updater_rollbacks_total", {"sign": sign})


@pytest.fixture
def world(prometheus, space, now):
    return Measured(prometheus, space, now)


@pytest.mark.parametrize("sign", COUNTERS)
async def test_harm_that_only_prometheus_sees_is_rolled_back(world, sign):
    await world.live(lambda name, limit: 6 * (name == COUNTERS[sign] and limit < 500))
    assert (world.sizes("cpu"), world.rollbacks(sign)) == ([1000] * 2, 1)
    assert [each["limit"] for each in world.record()["probation"]["failedSizes"]] == ["200m"]


async def test_a_healthy_twin_is_shrunk(world):
    await world.live(lambda *_: 0)
    assert (world.sizes("cpu"), world.reason()) == ([200] * 2, "UpToDate")


async def test_a_query_that_is_true_of_the_old_size_too_blames_no_size(world):
    said = await world.live(lambda name, _: 6 * (name == "errors_total"))
    assert (world.rollbacks("HealthQuery"), world.record()["probation"].get("failedSizes")) == (
        0,
        None,
    )
    assert "fail alike" in said


async def test_no_series_proves_nothing_and_the_status_says_so(world):
    await world.live(lambda *_: 0, names=(PERIODS, COUNTERS["Throttled"]))
    assert (world.sizes("cpu"), world.reason()) == ([200, 1000], "Probation")
    assert "gives no series" in world.condition()["message"]
