"""Seeded random pods, policies and namespaces, in ranges where the constraints often bind."""

from tests.support.objects import limit_range, quota, recommendation
from vpa.sandbox import manifests

UNITS = {"cpu": "m", "memory": "Mi"}


def amounts(rng, low, high, chance=0.8):
    return {
        r: f"{rng.randint(low, high)}{unit}" for r, unit in UNITS.items() if rng.random() < chance
    }


def resources(rng, low=100, high=500):
    found = {"requests": {}, "limits": {}}
    for resource, unit in UNITS.items():
        request = rng.randint(low, high)
        if rng.random() < 0.9:
            found["requests"][resource] = f"{request}{unit}"
        if rng.random() < 0.85:
            found["limits"][resource] = f"{int(request * rng.choice([1, 1.37, 2, 2.9]))}{unit}"
    return found


def constraints(rng, namespace):
    """LimitRanges and ResourceQuotas."""
    ratio = {"maxLimitRequestRatio": {r: rng.choice(["3", "3.3", "4"]) for r in UNITS}}
    items = [
        {"type": "Container", "min": amounts(rng, 20, 100), "max": amounts(rng, 1500, 2500)},
        {"type": "Container", **ratio},
        {"type": "Pod", "min": amounts(rng, 100, 300), "max": amounts(rng, 2500, 5000)},
        {"type": "Pod", **ratio},
    ]
    found = [
        limit_range(namespace, item, name=f"range-{number}")
        for number, item in enumerate(items)
        if rng.random() < 0.4
    ]
    for side in ("requests", "limits"):
        hard = {f"{side}.{r}": value for r, value in amounts(rng, 3000, 9000).items()}
        if hard and rng.random() < 0.4:
            scopes = rng.choice(
                [{}, {}, {"scopes": ["NotBestEffort"]}, {"scopes": ["Terminating"]}]
            )
            found.append(quota(namespace, hard, name=side, **scopes))
    return found


def workload(rng, namespace):
    """A StatefulSet that no controller sees, a pod of it, and its VPA."""

    def container(name, **more):
        return manifests.container(name, **more) | {"resources": resources(rng)}

    main = [container(name) for name in ("app", "proxy", "log")[: rng.randint(1, 3)]]
    init = [container("mesh", restartPolicy="Always"), container("setup")]
    init = rng.sample(init, rng.choice([0, 0, 1, 2]))
    spec = {"initContainers": init}
    if rng.random() < 0.2:
        spec["resources"] = resources(rng, 1500, 2000)
    if rng.random() < 0.05:
        main, spec = [manifests.container()], {}
    owner = manifests.deployment(namespace, "web", *main, replicas=1, **spec) | {
        "kind": "StatefulSet"
    }
    reference = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "web"}
    pod = manifests.pod(namespace, "web", *main, **spec)
    pod["metadata"]["ownerReferences"] = [reference | {"uid": "web", "controller": True}]

    names = [each["name"] for each in main + init]
    policies = [
        {
            "containerName": name,
            "controlledValues": rng.choice(["RequestsOnly", "RequestsAndLimits"]),
            "minAllowed": amounts(rng, 10, 3000, 0.2),
            "maxAllowed": amounts(rng, 30, 3000, 0.2),
        }
        for name in names
        if rng.random() < 0.5
    ]
    boost = {"startupBoost": {"cpu": {"type": "Factor", "factor": 3}}} if rng.random() < 0.2 else {}
    vpa = manifests.vpa(namespace, "web", targetRef=reference, container_policies=policies, **boost)
    settings = vpa["metadata"]["annotations"] = {}
    for resource, unit in UNITS.items():
        if rng.random() < 0.3:
            settings[f"snug.vpa/{resource}-limit"] = rng.choice(["keep", "headroom", "remove"])
        if rng.random() < 0.1:
            settings[f"snug.vpa/{resource}-limit-ceiling"] = f"{rng.randint(200, 3000)}{unit}"
    high = rng.choice([80, 1000, 6000])
    advised = [{"containerName": name, "target": amounts(rng, 15, high)} for name in names]
    return owner, pod, vpa | {"status": recommendation(*advised)}
