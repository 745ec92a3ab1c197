import io
import json

import pytest
import yaml

from kubectl_vpa.plan.policy_file import read_policies
from vpa.model.autoscaler import Mode
from vpa.runtime.errors import FatalError

HEAD = "apiVersion: snug.vpa/v1alpha1\nkind: AutoscalingPolicy\nmetadata: {name: apply}\n"
GOOD = HEAD + "spec:\n  createAutoscalers: {updateMode: Recreate}\n  settings: {paused: true}\n"
STORED = "{name: apply, creationTimestamp: 2026-01-01T00:00:00Z}\nstatus: {workloads: 3}"
SAVED = {
    "plain": GOOD.encode(),
    "Windows": GOOD.replace("\n", "\r\n").encode("utf-8-sig"),
    "PowerShell": GOOD.encode("utf-16"),
    "empty documents": f"---\n# Source: policy.yaml\n---\n{GOOD}---\n".encode(),
    "from the server": GOOD.replace("{name: apply}", STORED).encode(),
    "a list in JSON": json.dumps(
        {"kind": "List", "items": [yaml.safe_load(GOOD)]}, indent="\t"
    ).encode(),
    "a null": f"{GOOD}  kinds:\n".encode(),
}
WRONG = {
    HEAD + "spec: {createAutoscaler: {}}": "spec has no field createAutoscaler; it has priority",
    HEAD + "spec: {}\nsettings: {}": "apply: it has no field settings",
    HEAD + "spec: {settings: {direktion: up}}": "spec.settings has no field direktion",
    HEAD + "spec: {settings: {direction: left}}": "spec.settings.direction must be one of",
    HEAD + "spec: {settings: {max-decrease: 130%}}": "max-decrease: Input should be less",
    HEAD + "spec: {createAutoscalers: {updateMode: Off}}": "need their quotes",
    HEAD + "spec: {workloadSelector: {app: web}}": "spec.workloadSelector has no field app",
    HEAD + "spec: {workloadSelector: {matchExpressions: [{key: a, operator: In}]}}": "needs values",
    HEAD + "spec: {settings: {disruption-budgets: [{pods: 1, duration: 1h}]}}": "go together",
    HEAD: "must contain ['spec']",
    GOOD.replace("v1alpha1", "v1"): "must have apiVersion snug.vpa/v1alpha1",
    GOOD.replace("name: apply", ""): "has no metadata.name",
    GOOD + GOOD: "line 7: apiVersion is given twice",
    f"{GOOD}---\n{GOOD}": "apply 2 times",
    GOOD + "\tpriority: 1": "is not YAML: line 7",
    "kind: Namespace": "has no AutoscalingPolicy, only Namespace",
    "hello": "no Kubernetes object",
    "": "has no AutoscalingPolicy",
}


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_a_policy_as_people_save_it(saved):
    (policy,), passed_over = read_policies([io.BytesIO(saved)])
    assert (policy.name, policy.creates, passed_over) == ("apply", Mode.RECREATE, [])
    assert policy.settings == (("paused", "true"),)


def test_other_objects_are_named():
    found = read_policies([io.BytesIO(f"kind: Namespace\n---\n{GOOD}".encode())])
    assert (len(found.policies), found.passed_over) == (1, ["Namespace"])


@pytest.mark.parametrize("text, cause", WRONG.items(), ids=WRONG.values())
def test_a_mistake_is_named(text, cause):
    with pytest.raises(FatalError) as raised:
        read_policies([io.BytesIO(text.encode())])
    assert cause in str(raised.value)
