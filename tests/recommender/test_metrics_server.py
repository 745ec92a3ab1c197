"""Usage from `metrics.k8s.io`, which is decoded while it arrives."""

import gzip
import json
import random

import msgspec
import pytest

from recommender.history.samples import Reading
from recommender.sources import list_parts
from recommender.sources.list_parts import ListParts
from recommender.sources.metrics_server import MetricsServer
from recommender.sources.source import SourceError
from tests.support.offline import instant
from tests.support.scripted import kubeconfig_text, refusal, scripted, stream, whole
from vpa.kube.client import connect

AT = "2027-01-15T08:00:00Z"
LIKE_JSON = ('},{"metadata":{"name":"x"}},{"metadata"', "]}", "},{", "\\", '"items":[', "é")


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(list_parts, "PART_BYTES", 500)


def pod(number):
    labels = {"note": LIKE_JSON[number % len(LIKE_JSON)]}
    owners = [{"kind": "ReplicaSet"}, {"kind": "Node"}]  # Between them is what looks like a cut.
    usage = {"cpu": f"{number}000000n", "memory": f"{number}Ki"}
    return {
        "metadata": {"namespace": "n", "name": f"p{number}", "labels": labels, "owners": owners},
        "timestamp": AT,
        "containers": [{"name": name, "usage": usage} for name in ("app", "proxy")],
    }


PODS = [pod(number) for number in range(200)]
READINGS = [
    Reading("n", f"p{number}", name, instant(AT), number, number * 1024)
    for number in range(200)
    for name in ("app", "proxy")
]


def listed(items=PODS, **how):
    return json.dumps({"kind": "PodMetricsList", "items": items, "metadata": {}}, **how).encode()


@pytest.fixture
async def read(tmp_path):
    async with scripted() as server:
        path = tmp_path / "kubeconfig"
        path.write_text(kubeconfig_text(f"http://127.0.0.1:{server.port}"))
        async with connect(str(path), agent="vpa-test", qps=0, burst=0) as client:

            async def answered(answer, timeout=30):
                server.play(answer)
                return list(await MetricsServer(client, "").read(timeout=timeout))

            yield answered


BAD = [
    None,
    7,
    {},
    pod(1) | {"timestamp": "noon"},
    pod(1) | {"containers": [{"name": "a", "usage": {"cpu": "much"}}]},
]
OTHER = [pod(999)] * 20
WHOLE = {
    "compact": whole(listed(separators=(",", ":"))),
    "indented, with sorted keys": whole(listed(indent=2, sort_keys=True, ensure_ascii=False)),
    "gzip": whole(gzip.compress(listed()), content_encoding="gzip"),
    "bad items": whole(
        listed([each for n, good in enumerate(PODS) for each in (good, BAD[n % 5])])
    ),
    "an item that is not UTF-8": whole(listed([pod(999), *PODS]).replace(b"p999", b"\xff")),
    "other arrays": whole(json.dumps({"a": OTHER, "items": PODS, "z": OTHER}).encode()),
    "items that begin with an unknown key": whole(listed([{"new": 1} | each for each in PODS])),
}


@pytest.mark.parametrize("answer", WHOLE.values(), ids=WHOLE)
async def test_every_reading_comes_once(read, answer):
    assert await read(answer) == READINGS


@pytest.mark.parametrize("items", [[], None])
async def test_no_pods_are_no_failure(read, items):
    assert await read(whole(listed(items))) == []


HALF = listed(PODS[:100]).rpartition(b"]")[0]
FAILURES = {
    "refused": (refusal(503, "no endpoints"), "HTTP 503: no endpoints"),
    "the connection is cut": (stream(HALF, then="cut"), "failed"),
    "it ends after an item": (stream(HALF), "truncated"),
    "it ends after the items": (stream(HALF + b"]"), "truncated"),
    "gzip ends early": (whole(gzip.compress(listed())[:-500], content_encoding="gzip"), ""),
    "garbage half-way": (whole(listed().replace(b'"p100"', b"<html>")), "malformed"),
    "empty": (whole(b""), "truncated"),
}


@pytest.mark.parametrize(("answer", "cause"), FAILURES.values(), ids=FAILURES)
async def test_a_failure_gives_its_cause_and_no_readings(read, answer, cause):
    with pytest.raises(SourceError, match=f"Cannot read metrics.k8s.io .*{cause}") as raised:
        await read(answer)
    assert raised.value.readings == []


async def test_the_timeout_is_for_the_whole_answer(read):
    with pytest.raises(SourceError, match=r"no answer .* within 0\.1s"):
        await read(stream(HALF, then="hang"), timeout=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_little_is_held_wherever_the_chunks_end(seed):
    rng, received, body, held = random.Random(seed), [], bytearray(), 0
    items = [dict(rng.sample(list(each.items()), 3)) for each in PODS]
    parts, rest = ListParts(dict, ["kind", *PODS[0]], received.extend), listed(items, indent=seed)
    while rest:
        size = rng.choice((1, 7, 300, 2000))
        body, rest = body + rest[:size], rest[size:]
        parts.consume(body)
        held = max(held, len(body))
    parts.finish(bytes(body))
    assert received == items
    assert held < len(listed()) / 8


def test_little_is_held_if_each_item_comes_by_itself():
    received, body = [], bytearray(b'{"items":[null')
    parts = ListParts(dict, ["metadata"], received.extend)
    for each in PODS:
        body += b"," + json.dumps(each).encode()
        parts.consume(body)
        assert len(body) < 2000
    parts.finish(bytes(body + b"]}"))
    assert received == PODS


def test_no_beginning_of_an_answer_passes_for_a_whole_one():
    answer = listed(PODS[:6])
    for end in range(len(answer)):
        parts, body = ListParts(dict, ["metadata"], list), bytearray(answer[:end])
        parts.consume(body)
        with pytest.raises(msgspec.DecodeError):
            parts.finish(bytes(body))
