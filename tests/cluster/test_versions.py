"""What each release of Kubernetes lets the updater do to a running pod."""

import pytest

from tests.cluster.stage import names
from tests.support.objects import advice, requests
from vpa.sandbox import pod_script
from vpa.sandbox.manifests import container

pytestmark = pytest.mark.matrix


def test_more_cpu_and_less_memory_with_a_boost(stage):
    version, boost = stage.sandbox.version, {"cpu": {"type": "Factor", "factor": 2}}
    app = container(cpu="100m", memory="1Gi", memory_limit="2Gi")
    spec = {"mode": "InPlaceOrRecreate", "startupBoost": boost}
    stage.advise("web", advice(cpu="300m", memory="1Gi"), **spec)
    stage.wait_for_reason("NoPods")
    born = stage.deploy("web", app, replicas=2, annotations={pod_script.READY_AFTER: "0.5"})
    assert {requests(pod)["cpu"] for pod in born} == {"600m" if version >= (1, 33) else "300m"}

    stage.advise("web", advice(cpu="500m", memory="256Mi"), **spec)
    pods = stage.wait_for_size("web", 2, cpu="500m", memory="256Mi")
    limits = {requests(pod, side="limits")["memory"] for pod in pods}
    if version < (1, 33):
        assert (limits, stage.evictions()) == ({"512Mi"}, 2)
        assert "no startup boost" in stage.wait_for_reason("UpToDate")
    elif version == (1, 33):
        assert (limits, names(pods)) == ({"2Gi"}, names(born))
        assert "new pods get the lower limit" in stage.wait_for_reason("ResizeUnsupported")
    else:
        assert (limits, names(pods)) == ({"512Mi"}, names(born))
        stage.wait_for_reason("UpToDate")
    failures = "vpa_updater_failed_in_place_update_attempts_total"
    lines = stage.updater.metrics().splitlines()
    assert not [line for line in lines if line.startswith(failures) and stage.namespace in line]
