"""A flag value that upstream starts with starts Snug."""

import sys

import pytest

from admission.flags import Flags as Webhook
from recommender.flags import Flags as Recommender
from tests.support.scenario import Scenario
from updater.flags import Flags as Updater
from vpa.model.quantity import parse_quantity
from vpa.runtime.errors import UsageError
from vpa.runtime.flags import DURATION, FLOAT, INT, flags_of, parse_flags

# Each acts as the second command line does, with one warning.
REPLACED = [
    (Updater, "--eviction-tolerance=1.5", "--eviction-tolerance=1"),
    (Updater, "--eviction-tolerance=+Inf", "--eviction-tolerance=1"),
    (Updater, "--eviction-tolerance=NaN", ""),
    (Updater, "--eviction-tolerance=-7", "--eviction-tolerance=-1"),
    (Updater, "--min-replicas=-1", "--min-replicas=0"),
    (Updater, "--evict-after-oom-threshold=-1s", "--evict-after-oom-threshold=0"),
    (Updater, "--updater-interval=0", "--dry-run"),
    (
        Updater,
        "--eviction-rate-limit=1 --eviction-rate-burst=0",
        "--eviction-rate-limit=1 --dry-run",
    ),
    (Updater, "--leader-elect-resource-lock=endpoints", ""),
    (Recommender, "--target-cpu-percentile=90", "--target-cpu-percentile=1"),
    (Recommender, "--target-memory-percentile=-1", ""),
    (Recommender, "--recommendation-margin-fraction=-0.1", "--recommendation-margin-fraction=0"),
    (Recommender, "--oom-bump-up-ratio=0", "--oom-bump-up-ratio=1"),
    (Recommender, "--memory-aggregation-interval-count=0", ""),
    (Recommender, "--cpu-histogram-decay-half-life=0", ""),
    (Recommender, "--cpu-histogram-decay-half-life=1ms", "--cpu-histogram-decay-half-life=1s"),
    (Recommender, "--container-recommendation-max-allowed-memory=512m", ""),
    (Recommender, "--container-recommendation-max-allowed-cpu=-1", ""),
    (Recommender, "--use-external-metrics", ""),
    (Recommender, "--history-length=1.5d", ""),
    (Recommender, "--prometheus-query-timeout=", ""),
    (Recommender, "--storage=prometheus --prometheus-address=prometheus:9090", ""),
    (Recommender, "--storage=prometheus --history-length=0", "--history-length=0"),
    (Webhook, "--max-allowed-cpu-boost=-1", "--max-allowed-cpu-boost=1m"),
    (Webhook, "--register-webhook=0 --webhook-timeout-seconds=60", "--register-webhook=0"),
    (Webhook, "--register-webhook=0 --register-by-url", "--register-webhook=0"),
]


def values(flags):
    return {each.name: getattr(flags, each.field) for each in flags_of(type(flags))}


@pytest.mark.parametrize("kind, line, like", REPLACED, ids=[case[1] for case in REPLACED])
def test_a_senseless_value_is_replaced_with_one_warning(kind, line, like):
    flags = parse_flags(kind, line.split())
    assert values(flags) == values(parse_flags(kind, like.split()))
    (warning,) = flags.warnings()
    named = line.split()[-1].partition("=")[0]
    assert named in warning
    with pytest.raises(UsageError, match=named):
        parse_flags(kind, line.split(), strict=True)


@pytest.mark.parametrize(
    "kind, line, field, value",
    [
        (Updater, "--eviction-tolerance=-0.1", "eviction_tolerance", -0.1),
        (Updater, "--eviction-tolerance=2 --eviction-tolerance=0.3", "eviction_tolerance", 0.3),
        (Updater, "--eviction-rate-burst=-1", "eviction_rate_burst", -1),
        (Updater, "--eviction-rate-limit=Inf", "eviction_rate_limit", sys.float_info.max),
        (Webhook, "--port=0", "port", 0),
        (Webhook, "--max-allowed-cpu-boost=500", "max_allowed_cpu_boost", parse_quantity("500")),
    ],
)
def test_a_harmless_value_is_taken_without_a_word(kind, line, field, value):
    flags = parse_flags(kind, line.split())
    assert (getattr(flags, field), list(flags.warnings())) == (value, [])


ODD_NUMBERS = {
    INT: ["0", "-1", "9223372036854775807"],
    FLOAT: ["0", "-1", "1.5", "1e300", "Inf", "-Infinity", "nan"],
    DURATION: ["0", "-1h", "1ns", "2000000h"],
}
# Snug's own, and those with which upstream does not start either.
MAY_REFUSE = {
    *("patience-passes", "tls-lifetime", "tls-overlap"),
    *("port", "webhook-timeout-seconds"),
    *("status-lease-update-interval", "admission-controller-status-lease-timeout"),
}


@pytest.mark.parametrize("kind", [Recommender, Updater, Webhook], ids=lambda kind: kind.__module__)
def test_no_other_number_is_refused(kind):
    refused = set()
    for each in flags_of(kind):
        for text in ODD_NUMBERS.get(each.syntax, ()):
            try:
                parse_flags(kind, [f"--{each.name}={text}"])
            except UsageError:
                refused.add(each.name)
    assert refused == MAY_REFUSE & {each.name for each in flags_of(kind)}


@pytest.mark.parametrize(
    "line, evicted",
    [
        ("--eviction-tolerance=1.5", 4),
        ("--eviction-tolerance=-0.1", 1),
        ("--eviction-tolerance=-0.5", 0),
        ("--eviction-tolerance=-Inf", 0),
        ("--eviction-rate-limit=Inf", 2),
        ("--eviction-rate-limit=1 --eviction-rate-burst=0", 0),
    ],
)
async def test_as_many_of_four_pods_go_as_upstreams_arithmetic_allows(line, evicted):
    world = Scenario("--disable-guards=all", *line.split())
    world.workload(replicas=4)
    assert len(await world.run()) == evicted
