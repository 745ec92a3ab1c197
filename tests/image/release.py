"""The chart, installed by Helm from the image that was just built."""

from contextlib import suppress

from tests.image.build import REPOSITORY, TAG
from tests.support.installed import CHART, LEASES, helm
from vpa.sandbox import Sandbox, SandboxError, wait_for
from vpa.sandbox.manifests import Manifest

NAME = NAMESPACE = "snug"
# An emulated processor is slow, and the real one may be busy.
PATIENCE_SECONDS = 600

# A leader that is starved of CPU for ten seconds would give up and exit.
_LONG_LEASE = "--leader-elect-lease-duration=150s,--leader-elect-renew-deadline=120s"
_VALUES = (
    f"--set-string=image.repository={REPOSITORY},image.tag={TAG}",
    "--set=admissionController.timeoutSeconds=30",
    f"--set=recommender.extraArgs={{--recommender-interval=5s,{_LONG_LEASE}}}",
    f"--set=updater.extraArgs={{--updater-interval=5s,{_LONG_LEASE}}}",
)


def install(sandbox: Sandbox) -> None:
    sandbox.create_namespace(NAMESPACE, {"pod-security.kubernetes.io/enforce": "restricted"})

    def available() -> bool:
        found = sandbox.list("Deployment", NAMESPACE)
        return all(d["status"].get("availableReplicas", 0) == d["spec"]["replicas"] for d in found)

    def roll_out(verb: str, *values: str) -> None:
        arguments = verb, NAME, CHART, f"--namespace={NAMESPACE}", *_VALUES, *values
        helm(*arguments, kubeconfig=sandbox.kubeconfig)
        wait_for("the chart's pods to be Ready", available, PATIENCE_SECONDS)

    def webhook_reached() -> bool:
        # It renews this Lease only once the API server has called it.
        leases = {each["metadata"]["name"]: each for each in sandbox.list("Lease", NAMESPACE)}
        return "renewTime" in leases.get(LEASES["admission"], {}).get("spec", {})

    try:
        # Two pods at a time. Four that share one busy core can outlast their startup probes.
        roll_out("install", "--set=recommender.replicas=0,updater.replicas=0")
        roll_out("upgrade")
        wait_for("the API server to reach the webhook", webhook_reached, PATIENCE_SECONDS)
    except SandboxError as error:
        raise SandboxError(f"{error}\n{report(sandbox)}") from None


def is_ready(pod: Manifest) -> bool:
    conditions = pod["status"].get("conditions", [])
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)


def logs(sandbox: Sandbox) -> str:
    selector = f"--selector=app.kubernetes.io/instance={NAME}"
    return sandbox.kubectl("logs", f"--namespace={NAMESPACE}", selector, "--prefix", "--tail=-1")


def report(sandbox: Sandbox) -> str:
    """What explains a failure. It is gone with the machine, and takes long to get again."""
    text = sandbox.kubectl("get", "pods,events", "--all-namespaces")
    with suppress(SandboxError):  # A container that never started has no log.
        text += logs(sandbox)
    return text
