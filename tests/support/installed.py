"""Snug's programs with the permissions and arguments of an installation, not an administrator's."""

import base64
import ssl
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import yaml

from vpa.kube.client import ApiError, Patch
from vpa.runtime import pki
from vpa.sandbox import loopback, programs, wait_for

DEPLOY = Path(__file__).parents[2] / "deploy"
CHART = DEPLOY / "helm" / "snug"
REGISTRATION = "vpa-webhook-config"
SECRET = "snug-webhook-certs"

COMPONENTS = {
    "recommender": "recommender",
    "updater": "updater",
    "admission": "admission-controller",
}
LAUNCHER = Path(__file__).with_name("launcher.py")
LEASES = {
    "recommender": "vpa-recommender-lease",
    "updater": "vpa-updater",
    "admission": "vpa-admission-controller",
}
RBAC = "rbac.authorization.k8s.io"
ACCESS_KINDS = ("ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding")


def helm(*arguments, kubeconfig="/dev/null"):
    result = subprocess.run(
        [programs.find("helm"), *map(str, arguments)],
        env=loopback.environment() | {"KUBECONFIG": str(kubeconfig)},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def render(*arguments, release="snug", namespace="snug"):
    text = helm("template", release, CHART, f"--namespace={namespace}", *arguments)
    return [each for each in yaml.safe_load_all(text) if each]


def pod_spec(objects, program):
    specs = (each["spec"]["template"]["spec"] for each in objects if each["kind"] == "Deployment")
    return next(spec for spec in specs if spec["containers"][0]["name"] == COMPONENTS[program])


def discard(sandbox, kind, name, namespace=""):
    with suppress(ApiError):
        sandbox.delete(kind, name, namespace)


@dataclass
class Program:
    account: str
    arguments: list


class Installation:
    """`blanks` are the objects that are installed empty, for the webhook to fill in."""

    def __init__(self, sandbox, namespace, programs, blanks=()):
        self.namespace = namespace
        self._sandbox = sandbox
        self._programs = programs
        self._blanks = blanks
        self._started = {name: [] for name in programs}
        self._kubeconfigs = {
            name: sandbox.kubeconfig_for(namespace, each.account) for name, each in programs.items()
        }

    def start(self, program, *flags, env=None, **options):
        """As `Sandbox.start`. Stopping the last webhook removes what the webhooks made."""
        if program == "admission":
            self._sandbox.apply(*self._blanks)
        elif not self._running(program):
            # A leader that was killed has not released it.
            discard(self._sandbox, "Lease", LEASES[program], self.namespace)
        # The sandbox's own flags come first, so these would take the place of its loopback ones.
        listeners = ("--address=", "--listen-address=", "--port=")
        arguments = [a for a in self._programs[program].arguments if not a.startswith(listeners)]
        if program == "updater":
            # Or a controller on a busy machine would have three seconds to replace a pod.
            arguments.append("--patience-passes=20")
        wait = options.pop("wait", True)
        process = self._sandbox.start(
            program,
            *arguments,
            *flags,
            env={"NAMESPACE": self.namespace, **(env or {})},
            wait=False,
            **{"kubeconfig": self._kubeconfigs[program], "launcher": LAUNCHER, **options},
        )
        self._started[program].append(process)
        stop = process.stop

        def stop_and_tidy(*arguments, **options):
            code = stop(*arguments, **options)
            self.tidy()
            return code

        process.stop = stop_and_tidy
        if wait:
            process.wait_until_ready("/ready")
        return process

    def token(self, program, bound_to=None):
        """A new one for its ServiceAccount. Deleting the Secret that it is bound to revokes it."""
        secret = bound_to and {"apiVersion": "v1", "kind": "Secret", "name": bound_to}
        account, request = self._programs[program].account, {"spec": {"boundObjectRef": secret}}
        answer = self._sandbox.create(
            "ServiceAccount", account, self.namespace, request, subresource="token"
        )
        return answer["status"]["token"]

    def tidy(self):
        """Remove what webhooks have left, unless one still runs. `kill` alone leaves it all."""
        if self._started["admission"] and not self._running("admission"):
            self._started["admission"].clear()
            discard(self._sandbox, "MutatingWebhookConfiguration", REGISTRATION)
            discard(self._sandbox, "Lease", LEASES["admission"], self.namespace)
            discard(self._sandbox, "Secret", SECRET, self.namespace)

    def _running(self, program):
        return any(process.exit_code is None for process in self._started[program])


def install_chart(sandbox):
    objects = render()
    sandbox.create_namespace("snug")
    sandbox.apply(*(each for each in objects if each["kind"] in ACCESS_KINDS))
    specs = {program: pod_spec(objects, program) for program in COMPONENTS}
    programs = {
        program: Program(spec["serviceAccountName"], spec["containers"][0]["args"])
        for program, spec in specs.items()
    }
    blanks = [o for o in objects if o["kind"] in ("MutatingWebhookConfiguration", "Secret")]
    return Installation(sandbox, "snug", programs, blanks)


def allow_rollouts(sandbox, namespace):
    """Gives the updater, in one namespace, what the chart's `updater.patchDeployments` adds."""

    def rules(*values):
        roles = (each for each in render(*values) if each["kind"] == "ClusterRole")
        return next(each["rules"] for each in roles if each["metadata"]["name"] == "snug-updater")

    usual = rules()
    added = [each for each in rules("--set=updater.patchDeployments=true") if each not in usual]
    head = {"apiVersion": f"{RBAC}/v1", "metadata": {"namespace": namespace, "name": "rollouts"}}
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": "rollouts"},
        "subjects": [{"kind": "ServiceAccount", "namespace": "snug", "name": "snug-updater"}],
    }
    sandbox.apply(head | {"kind": "Role", "rules": added}, head | {"kind": "RoleBinding"} | binding)
    what = {"verb": "patch", "group": "apps", "resource": "deployments", "namespace": namespace}
    review = {
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SubjectAccessReview",
        "spec": {"user": "system:serviceaccount:snug:snug-updater", "resourceAttributes": what},
    }
    wait_for(
        "the Role",
        lambda: sandbox.create("SubjectAccessReview", "", "", review, subresource="")["status"][
            "allowed"
        ],
    )


def rule(groups, resources, verbs, **more):
    named = {"resources": resources.split(), "verbs": verbs.split()}
    return {"apiGroups": groups.split(" "), **named, **more}


READ = "get list watch"
STOCK_FOR_ALL = [
    rule("autoscaling.k8s.io", "verticalpodautoscalers", READ),
    rule("", "pods limitranges nodes replicationcontrollers", READ),
    rule("apps", "daemonsets deployments replicasets statefulsets", READ),
    rule("batch", "jobs cronjobs", READ),
    rule("*", "*/scale", "get watch"),
]
STOCK_EVENTS = [rule(g, "events", f"{READ} create patch update") for g in ("", "events.k8s.io")]
STOCK = {
    "recommender": [
        *STOCK_EVENTS,
        rule("metrics.k8s.io", "pods", "get list"),
        rule("", "namespaces", "get list"),
        rule("autoscaling.k8s.io", "verticalpodautoscalers/status", "get patch"),
        rule(
            "autoscaling.k8s.io", "verticalpodautoscalercheckpoints", f"{READ} create patch delete"
        ),
    ],
    "updater": [
        *STOCK_EVENTS,
        rule("", "pods/eviction", "create"),
        rule("", "pods pods/resize", "patch"),
        rule("coordination.k8s.io", "leases", READ),
    ],
    "admission": [
        rule("", "configmaps", READ),
        rule(
            "admissionregistration.k8s.io",
            "mutatingwebhookconfigurations",
            "get list create patch delete",
        ),
        rule("coordination.k8s.io", "leases", f"{READ} create update"),
    ],
}


def grant(kind, account, rules):
    metadata = {"name": f"stock-{account}"}
    if kind == "Role":
        metadata["namespace"] = "kube-system"
    head = {"apiVersion": f"{RBAC}/v1", "metadata": metadata}
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": kind, "name": metadata["name"]},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": "kube-system"}],
    }
    return head | {"kind": kind, "rules": rules}, head | {"kind": f"{kind}Binding"} | binding


def install_stock(sandbox):
    """What upstream's manifests grant, which is all that someone who swaps images has."""
    programs = {}
    for program, component in COMPONENTS.items():
        account = f"vpa-{component}"
        metadata = {"namespace": "kube-system", "name": account}
        sandbox.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
        sandbox.apply(*grant("ClusterRole", account, STOCK_FOR_ALL + STOCK[program]))
        if program != "admission":
            leases, own = ("coordination.k8s.io", "leases"), [LEASES[program]]
            rules = [rule(*leases, "create"), rule(*leases, "get watch update", resourceNames=own)]
            sandbox.apply(*grant("Role", account, rules))
        programs[program] = Program(account, [])
    return Installation(sandbox, "kube-system", programs)


def registered_hook(sandbox):
    return sandbox.get("MutatingWebhookConfiguration", REGISTRATION)["webhooks"][0]


def registered_bundle(sandbox):
    return base64.b64decode(registered_hook(sandbox)["clientConfig"].get("caBundle", ""))


def change_client_config(sandbox, *, ca_bundle=None, **config):
    if ca_bundle is not None:
        config["caBundle"] = base64.b64encode(ca_bundle).decode()
    change = {"webhooks": [{"name": "vpa.k8s.io", "clientConfig": config}]}
    sandbox.patch("MutatingWebhookConfiguration", REGISTRATION, "", change, how=Patch.STRATEGIC)


def issue(*hosts, age=0, lifetime=3600):
    """A new authority's certificate, and a key pair that it has signed."""
    when = {"now": time.time() - age, "lifetime_seconds": lifetime}
    authority = pki.new_authority("test", **when)
    pair = pki.new_serving_certificate(authority, hosts or [loopback.HOST], **when)
    return authority.certificate, pair


class MountedSecret:
    """Certificate files that change all at once, by the link swap that a kubelet uses."""

    def __init__(self, directory):
        self._directory = directory
        names = {"client-ca-file": "ca", "tls-cert-file": "crt", "tls-private-key": "key"}
        for name in names.values():
            (directory / name).symlink_to(f"..data/{name}")
        self.flags = [f"--{flag}={directory / name}" for flag, name in names.items()]

    def write(self, authority, certificate, key):
        version = Path(tempfile.mkdtemp(dir=self._directory))
        for name, content in {"ca": authority, "crt": certificate, "key": key}.items():
            (version / name).write_bytes(content)
        (self._directory / "..next").symlink_to(version)
        (self._directory / "..next").replace(self._directory / "..data")


def served_certificate(port):
    return ssl.get_server_certificate((loopback.HOST, port), timeout=30).encode()
