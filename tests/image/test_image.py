"""The image by itself."""

import re

from tests.image.build import REPOSITORY, TAG
from tests.image.release import PATIENCE_SECONDS
from vpa.sandbox import manifests, wait_for


def test_a_program_starts_without_compiling_anything(sandbox, namespace):
    command = ["python", "-v", "/recommender", "--help"]
    app = manifests.container(image=f"{REPOSITORY}:{TAG}", command=command)
    sandbox.apply(manifests.pod(namespace, "help", app, restartPolicy="Never"))

    def phase():
        return sandbox.get("Pod", "help", namespace)["status"]["phase"]

    wait_for("the pod to end", lambda: phase() in ("Succeeded", "Failed"), PATIENCE_SECONDS)
    log = sandbox.kubectl("logs", f"--namespace={namespace}", "help")
    assert phase() == "Succeeded", log[-2000:]
    loaded = re.findall(r"# code object from '?([^'\s]+)", log)
    assert any(path.startswith("/opt/snug/") for path in loaded)
    assert [path for path in loaded if not path.endswith(".pyc")] == []
