"""The webhook's own reviewer, from a request to the patched object."""

import re

import pytest

from admission.flags import Flags
from admission.review import Reviewer
from tests.conformance.cases import canonical, every
from tests.support.offline import Offline, flags_from
from tests.support.reviews import admit

GUARDS = pytest.mark.parametrize("guards", ["", "all"], ids=["guarded", "unguarded"])

# Where upstream is at fault or we differ on purpose, each container's right resources:
# requested CPU and memory / their limits.
DEPARTURES = {
    # A request never goes above its limit, or below zero, or round through 64 bits.
    "zero-limits": ["0 0 / 0 0"],
    "overflow-requests-only-compare": ["100m 2Gi / 200m 2Gi"],
    "negative-target": ["200m 256Mi / 400m 512Mi"],
    "boost-overflow": ["9223372036854775807m 1Gi / - -"],
    # Nothing is written where there is nothing to set.
    "empty-target": ["- - / - -"],
    "no-status-no-resources": ["- - / - -"],
    # A native sidecar is sized; an ordinary init container is not.
    "init-containers-untouched": [
        "587m 380258472 / 1174m 760516944",
        "10m 10Mi / - -",
        "587m 380258472 / - -",
    ],
    # The policy counts, even where the status has not caught up with it.
    "container-off-with-stale-recommendation": [
        "600m 900Mi / 1200m 1800Mi",
        "50m 64Mi / 150m 128Mi",
    ],
    "controlled-resources-with-stale-recommendation": ["587m 256Mi / 1174m 512Mi"],
    # The pod must be creatable, so the LimitRange beats minAllowed and the Container minimum.
    "container-range-versus-min-allowed": ["500m 380258472 / 1 760516944"],
    "random-04": ["71m 235260680 / 208m 286261246", "808m 52Mi / 1616m 52Mi"],
    # With RequestsOnly the limits stay, so a maximum on limits does not bind the requests.
    "container-range-requests-only": ["390m 500Mi / 400m 512Mi"],
    "pod-range-max-requests-only": ["390m 500Mi / 400m 512Mi", "140m 120Mi / 150m 128Mi"],
    "random-10": [
        "256m 465Mi / 256m 930Mi",
        "60m 91226112 / 120m 91226112",
        "340m 72351744 / 340m 422Mi",
    ],
    "random-11": ["791m 74448896 / 1582m 142Mi", "239m 2783895299 / 407m 3426Mi"],
    # A Pod minimum is always reached, by rounding up.
    "pod-range-min-memory": ["300m 220200955 / 600m 440401910", "100m 94371846 / 300m 188743692"],
    "pod-range-min-no-limits": ["134m 200Mi / - -", "67m 100Mi / - -"],
    "random-20": ["100m 200Mi / 200m 400Mi", "252m 145991213 / 806m 277Mi"],
    "random-39": ["196m 66904630 / 702m 119472553", "103m 36904395 / 234m 78099998"],
    "random-43": [
        "2289m 1350103175 / 2289m 2812Mi",
        "636m 1536587332 / 1272m 3205695390",
        "10m 2260769078 / 20m 6748356523",
    ],
    # A container without advice counts as fixed, and the others get what it leaves.
    "pod-range-max-container-without-recommendation": [
        "425m 448Mi / 850m 896Mi",
        "50m 64Mi / 150m 128Mi",
    ],
    "pod-range-max-bare-container": ["500m 512Mi / 1 1Gi", "- - / - -"],
    "pod-range-min-container-without-recommendation": [
        "150m 40Mi / 300m 80Mi",
        "50m 64Mi / 150m 128Mi",
    ],
    # A boost never goes below its base or beyond a LimitRange, and an empty one is none.
    "boost-cap-below-recommendation": ["2 1Gi / 4 2Gi"],
    "boost-with-container-range": ["1 380258472 / 2 760516944"],
    "boost-without-cpu-section": ["587m 380258472 / 1174m 760516944"],
}


def reviewer_for(given, guards, *things):
    world = Offline()
    flags = flags_from(Flags, given["flags"], f"--disable-guards={guards}")
    reviewer = Reviewer(flags, world.cluster)
    world.put(*things)
    return reviewer


def resources_of(containers):
    return [
        {side: canonical(values) for side, values in each.get("resources", {}).items()}
        for each in containers
    ]


def brief(resources):
    sides = (resources.get(side, {}) for side in ("requests", "limits"))
    return " / ".join(f"{s.get('cpu', '-')} {s.get('memory', '-')}" for s in sides)


def with_sorted_notes(annotations):
    if "vpaUpdates" not in annotations:
        return annotations
    pieces = re.split(r"([:;] container \d+: )", annotations["vpaUpdates"])
    pieces[2::2] = [", ".join(sorted(notes.split(", "))) for notes in pieces[2::2]]
    return annotations | {"vpaUpdates": "".join(pieces)}


@GUARDS
@every("admission")
async def test_pods(case, guards):
    given, expected = case["input"], case["expected"]
    reviewer = reviewer_for(given, guards, given["vpa"], *given["owners"], *given["limitRanges"])
    response, pod = await admit(reviewer, given["pod"])
    assert response["allowed"]
    spec = pod["spec"]
    resources = resources_of(spec["containers"] + spec.get("initContainers", []))
    if case["name"] in DEPARTURES:
        assert list(map(brief, resources)) == DEPARTURES[case["name"]]
        untouched = all(each == "- - / - -" for each in DEPARTURES[case["name"]])
        assert not (untouched and "vpaUpdates" in pod["metadata"]["annotations"])
        return
    assert "upstream_fault" not in case
    assert resources == resources_of(expected["containers"] + expected.get("initContainers", []))
    assert with_sorted_notes(pod["metadata"].get("annotations", {})) == expected["annotations"]


@every("admission")
async def test_the_pods_vpas_are_judged_as_upstream_does(case):
    response, _ = await admit(reviewer_for(case["input"], ""), case["input"]["vpa"])
    assert response["allowed"] == case["expected"]["vpaAccepted"]


# Upstream accepts these, and then does nothing or harm with them.
REFUSED = {
    "negative-max-allowed": ("maxAllowed", "must be greater than or equal to 0"),
    "unknown-controlled-resource": ("controlledResources", 'supported values: "cpu", "memory"'),
}


@every("validation")
async def test_vpas(case):
    given, expected = case["input"], case["expected"]
    response, vpa = await admit(reviewer_for(given, ""), given["vpa"], given.get("oldVpa"))
    causes = response.get("status", {}).get("details", {}).get("causes", [])
    if case["name"] in REFUSED:
        field, message = REFUSED[case["name"]]
        assert not response["allowed"]
        assert causes
        assert all(field in each["field"] and message in each["message"] for each in causes)
        return
    assert response["allowed"] == expected["allowed"]
    order = ("field", "reason", "message")
    assert sorted(causes, key=lambda each: [each[key] for key in order]) == expected["errors"]
    # Only the beginning of the warning is upstream's.
    beginning = 'UpdateMode "Auto" is deprecated'
    ours, theirs = response.get("warnings", []), expected["warnings"]
    assert [each[: len(beginning)] for each in ours] == [each[: len(beginning)] for each in theirs]
    if expected["allowed"]:
        assert vpa["spec"]["updatePolicy"] == expected["updatePolicy"]
