"""What is read from a container's env, command and args."""

import pytest

from tests.support.offline import raw
from vpa.kube.wire.pod import decode_pod
from vpa.kube.wire.workload import decode_workload
from vpa.model.pod import Heap
from vpa.model.resources import MIB
from vpa.sandbox import manifests


def container(env=None, *args):
    variables = [
        {"name": name, "value" if isinstance(value, str) else "valueFrom": value}
        for name, value in (env or {}).items()
    ]
    return manifests.container(env=variables, args=list(args))


def decoded(stated):
    return decode_pod(raw(manifests.pod("n", "web", stated))).spec.containers[0]


def handed(resource, **more):
    return {"resourceFieldRef": {"resource": resource, **more}}


LIMIT = handed("limits.memory")
NODE = "--max-old-space-size"
HEAPS = {
    "argument": (container({}, "-Xms64m", "-Xmx512m"), "-Xmx", 512),
    "through a launcher": (container({}, "-J-Xmx4g"), "-Xmx", 4096),
    "command": (manifests.container(command=["java", "-Xmx2G"]), "-Xmx", 2048),
    "any variable": (container({"ES_JAVA_OPTS": "-ea -Xmx1048576k -Da=b"}), "-Xmx", 1024),
    "bytes": (container({}, "-XX:MaxHeapSize=268435456"), "-XX:MaxHeapSize", 256),
    "the JVM takes hex": (container({}, "-Xmx0x10m"), "-Xmx", 16),
    "the largest": (
        container({"A": "-Xmx1g", "GOMEMLIMIT": "9MiB"}, "-Xmx3g -Xmx2g"),
        "-Xmx",
        3072,
    ),
    "node": (container({"NODE_OPTIONS": f"{NODE}=1536"}), NODE, 1536),
    "underscores": (container({}, "--max_old_space_size=700"), NODE, 700),
    "go": (container({"GOMEMLIMIT": "900MiB"}), "GOMEMLIMIT", 900),
    "go in bytes": (container({"GOMEMLIMIT": "10485760"}), "GOMEMLIMIT", 10),
    "hex": (container({"DOTNET_GCHeapHardLimit": "0xC800000"}), "DOTNET_GCHeapHardLimit", 200),
    "bare hex": (
        container({"COMPlus_GCHeapHardLimit": "10000000"}),
        "COMPlus_GCHeapHardLimit",
        256,
    ),
    "script": (container({}, "-c", "cd /\nexec java '-Xmx300m';echo"), "-Xmx", 300),
    "export": (container({}, 'export GOMEMLIMIT="1GiB" && app'), "GOMEMLIMIT", 1024),
    "by the kubelet": (container({"A": "64", "B": "$(A)0m"}, "-Xmx$(B)"), "-Xmx", 640),
    "by a shell": (container({"MB": "640"}, 'java -Xmx"${MB}"m'), "-Xmx", 640),
    "without braces": (container({"MB": "640"}, f"node {NODE}=$MB"), NODE, 640),
    "a shell's default": (container({}, "java ${OPTS:--Xmx1g}"), "-Xmx", 1024),
    "a default that is set": (container({"H": "1g"}, "java -Xmx${H:-4g}"), "-Xmx", 1024),
    "variable to variable": (container({"N": "2", "GOMEMLIMIT": "$(N)GiB"}), "GOMEMLIMIT", 2048),
}


@pytest.mark.parametrize("stated, by, mib", HEAPS.values(), ids=HEAPS)
def test_a_stated_heap(stated, by, mib):
    assert decoded(stated).heap == Heap(by, mib * MIB)


DOUBLING = {"V0": "-Xmx"} | {f"V{n + 1}": f"$(V{n})$(V{n})" for n in range(200)}
NONSENSE = {
    "no size": container({}, "-Xmx", "512m"),
    "a fraction": container({}, "-Xmx1.5g"),
    "Kubernetes' unit": container({"GOMEMLIMIT": "1Gi"}, "-Xmx512Mi"),
    "a unit for node": container({}, f"{NODE}=512m"),
    "a unit for .NET": container({"DOTNET_GCHeapHardLimit": "512M"}),
    "off": container({"GOMEMLIMIT": "off"}),
    "tiny": container({}, "-Xmx512", "-Xmx0"),
    "endless": container({"GOMEMLIMIT": "9223372036854775807"}, "-Xmx" + "9" * 5000),
    "other digits": container({}, "-Xmx\u0665\u0661\u0662m"),
    "part of a word": container({"MY_GOMEMLIMIT": "1GiB"}, "NO_GOMEMLIMIT=1GiB a-Xmx1g"),
    "unknown variable": container({}, "-Xmx512$(UNIT)", "-Xmx${HEAP}"),
    "defined too late": container({"OPTS": "-Xmx$(H)", "H": "1g"}),
    "escaped": container({"H": "1g"}, "-Xmx$$(H)"),
    "from a Secret": container({"H": {"secretKeyRef": {"key": "h"}}}, "-Xmx${H:-1g}"),
    "circular": container({"A": "$(A)", "B": "${B}"}, "-Xmx$(A) -Xmx$B"),
    "doubling": container(DOUBLING),
    "wrong types": manifests.container(env={"GOMEMLIMIT": 7}, args=[1], command=None),
}


@pytest.mark.parametrize("stated", NONSENSE.values(), ids=NONSENSE)
def test_nonsense_is_no_heap(stated):
    assert (decoded(stated).heap, decoded(stated).reads_at_start) == (None, ())


PERCENT, MEMORY = "-XX:MaxRAMPercentage=75.0", ("memory",)
READS = {
    "both": (container({"M": LIMIT, "GOMAXPROCS": handed("limits.cpu")}), ("cpu", "memory")),
    "by its own name": (container({"M": handed("limits.memory", containerName="app")}), MEMORY),
    "another's": (container({"M": handed("limits.memory", containerName="proxy")}), ()),
    "a request": (container({"M": handed("requests.memory")}), ()),
    "storage": (container({"M": handed("limits.ephemeral-storage")}), ()),
    "percentage": (container({"JAVA_TOOL_OPTIONS": PERCENT}), MEMORY),
    "fraction": (container({}, "-XX:MaxRAMFraction=2"), MEMORY),
    ".NET": (container({"DOTNET_GCHeapHardLimitPercent": "4B"}), MEMORY),
    "node": (container({}, f"{NODE}-percentage=50"), MEMORY),
    "overridden": (container({}, PERCENT, "-Xmx1g"), ()),
    "not by nonsense": (container({}, PERCENT, "-Xmx1.5g"), MEMORY),
    "not by another runtime": (container({"GOMEMLIMIT": "1GiB"}, PERCENT), MEMORY),
    "handed beside a heap": (container({"M": LIMIT}, "-Xmx1g"), MEMORY),
}


@pytest.mark.parametrize("stated, resources", READS.values(), ids=READS)
def test_limits_that_are_read_at_start(stated, resources):
    assert decoded(stated).reads_at_start == resources


def test_a_heap_that_follows_the_limit_is_not_stated():
    found = decoded(container({"GOMEMLIMIT": LIMIT, "M": LIMIT}, "-Xmx$(M)"))
    assert (found.heap, found.reads_at_start) == (None, MEMORY)


def test_replicas_share_a_spec_with_their_template_and_it_has_none_of_their_text():
    def stated(name):
        return container({"POD": name, "OPTS": f"-Xmx1g -Dpassword=hunter2 -Dpod={name}"})

    first, second = (decode_pod(raw(manifests.pod("n", n, stated(n)))) for n in ("web-0", "web-1"))
    workload = decode_workload("Deployment", raw(manifests.deployment("n", "web", stated(""))))
    assert first.spec is second.spec is workload.template
    assert first.spec.containers[0].heap == Heap("-Xmx", 1024 * MIB)
    assert "hunter2" not in repr(first)


def test_a_pod_that_is_being_resized_has_its_heap_on_both_sides():
    status = {"containerStatuses": [{"name": "app", "resources": {"limits": {"memory": "2Gi"}}}]}
    pod = decode_pod(raw(manifests.pod("n", "web", container({}, "-Xmx1g")) | {"status": status}))
    assert pod.actual != pod.spec
    assert pod.actual.containers[0].heap == pod.spec.containers[0].heap == Heap("-Xmx", 1024 * MIB)
