import json

import pytest
from click.testing import _NamedTextIOWrapper

from tests.cli.running import VPA, one_line, run, tenant
from tests.support.recommending import advice_in
from vpa.model.autoscaler import RESET_ANNOTATION
from vpa.sandbox import manifests, wait_for


def stamp(sandbox, namespace):
    metadata = sandbox.get(VPA, "web", namespace)["metadata"]
    return metadata.get("annotations", {}).get(RESET_ANNOTATION)


@pytest.fixture
def reset(sandbox, namespace):
    sandbox.apply(manifests.vpa(namespace, "web", mode="Off"))

    def reset(*words, kubeconfig=sandbox.kubeconfig, **options):
        return run(kubeconfig, "reset", "web", "-n", namespace, *words, **options)

    return reset


def test_a_running_recommender_forgets(sandbox, namespace, reset):
    def memory():
        advice = advice_in(sandbox.get(VPA, "web", namespace).get("status", {})).get("app")
        return advice and advice["target"]["memory"]

    sandbox.apply(manifests.deployment(namespace, "web", replicas=1))
    sandbox.usage.set(namespace, "web", cpu="500m", memory="512Mi")
    flags = f"--vpa-object-namespace={namespace}", "--recommender-interval=200ms"
    with sandbox.start("recommender", *flags):
        assert wait_for("advice", memory) == "628694953"
        sandbox.usage.set(namespace, "web", cpu="10m", memory="10Mi")
        result = reset("--yes")
        assert (result.exit_code, result.stderr) == (0, "")
        assert result.stdout == f"The history of {namespace}/web is forgotten.\n"
        (checkpoint,) = sandbox.list(f"{VPA}Checkpoint", namespace)
        state = json.loads(checkpoint["metadata"]["annotations"]["snug.vpa/state"])
        assert state["reset"] == stamp(sandbox, namespace)
        wait_for("advice from the new usage alone", lambda: memory() == "250Mi")

    # The checkpoint shows the first reset, which must not pass for the second.
    result = reset("--yes", "--timeout=200ms")
    assert result.exit_code == 3
    assert "takes effect when a Snug recommender next runs" in result.stdout
    assert stamp(sandbox, namespace) > state["reset"]


def test_without_a_terminal_it_refuses(sandbox, namespace, reset):
    assert "pass --yes" in one_line(reset(input="y\n"), code=2)
    assert stamp(sandbox, namespace) is None


@pytest.mark.parametrize("answer, code", [("y", 0), ("n", 1), ("", 1)])
def test_it_asks_and_warns_first(sandbox, namespace, reset, monkeypatch, answer, code):
    monkeypatch.setattr(_NamedTextIOWrapper, "isatty", lambda _: True, raising=False)
    target = {"kind": "Deployment", "name": "web"}
    sandbox.apply(manifests.vpa(namespace, "twin", targetRef=target))
    result = reset("--timeout=0", input=f"{answer}\n")
    assert result.stderr.index("also lost to twin") < result.stderr.index("Forget all")
    assert (result.exit_code, bool(stamp(sandbox, namespace))) == (code, not code)


def test_a_reader_may_not(sandbox, namespace, reset):
    line = one_line(reset("--yes", kubeconfig=tenant(sandbox, namespace)))
    assert "you may not patch verticalpodautoscalers" in line


def test_someone_who_cannot_see_checkpoints_is_not_kept_waiting(sandbox, namespace, reset):
    config = tenant(sandbox, namespace, "list patch", "verticalpodautoscalers")
    result = reset("--yes", "--timeout=1h", kubeconfig=config)
    assert (result.exit_code, bool(stamp(sandbox, namespace))) == (3, True)
    assert "cannot read verticalpodautoscalercheckpoints" in result.stderr
