"""A custom workload kind with a scale subresource. It has no controller: tests make its pods."""

from vpa.sandbox import manifests

GROUP = "testing.snug.vpa"
API_VERSION = f"{GROUP}/v1"


def definition(kind="Fleet", *, scale=True):
    plural = f"{kind.lower()}s"
    paths = {
        "specReplicasPath": ".spec.replicas",
        "statusReplicasPath": ".status.replicas",
        "labelSelectorPath": ".spec.selector",
    }
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": schema},
        "subresources": {"scale": paths} if scale else {},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version],
        },
    }


def fleet(namespace, name, *, replicas=2, selector=None, kind="Fleet"):
    return {
        "apiVersion": API_VERSION,
        "kind": kind,
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"replicas": replicas, "selector": selector or f"app={name}"},
    }


def target_ref(name, kind="Fleet"):
    return {"apiVersion": API_VERSION, "kind": kind, "name": name}


def owned(manifest, owner):
    """The manifest, controlled by `owner` as the API server has stored it."""
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    owners = {"ownerReferences": [reference | {"controller": True}]}
    return manifest | {"metadata": manifest["metadata"] | owners}


def pod_of(owner, name, *containers, labels=None, **template):
    """A pod that is owned directly by a stored fleet, and matches its default selector."""
    meta = owner["metadata"]
    labels = {"app": meta["name"], **(labels or {})}
    pod = manifests.pod(meta["namespace"], name, *containers, labels=labels, **template)
    return owned(pod, owner)


def create(sandbox, namespace, name, *containers, replicas=2, **template):
    """Install the kind, and store a fleet with pods `<name>-0`, `<name>-1`, ... Gives the fleet."""
    owner = sandbox.apply(definition(), fleet(namespace, name, replicas=replicas))
    sandbox.apply(*(pod_of(owner, f"{name}-{n}", *containers, **template) for n in range(replicas)))
    return owner
