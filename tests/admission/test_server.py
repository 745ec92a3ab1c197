import gzip
import json

import pytest
from prometheus_client import generate_latest

from admission.server import MOST_BYTES
from tests.support.reviews import review_of
from tests.support.webhook import JSON, chunked, head, serving
from vpa.sandbox import manifests

POD = review_of(manifests.pod("shop", "bare"))
LARGEST = json.dumps(POD).encode().ljust(8 * 2**20)


@pytest.fixture
def webhook():
    with serving() as webhook:
        yield webhook


def count(webhook, status, resource):
    name = "vpa_admission_controller_admission_latency_seconds_count"
    return webhook.registry.get_sample_value(name, {"status": status, "resource": resource})


@pytest.mark.parametrize("content_type", [JSON, "Application/JSON; charset=utf-8"])
def test_a_review_is_answered_on_any_path(webhook, content_type):
    status, text = webhook.post(POD, path="/any/path?timeout=5s", content_type=content_type)
    assert status == 200
    assert json.loads(text) == {
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "response": {"uid": "review-1", "allowed": True},
    }


REFUSED = {
    "another type": (POD, {"content_type": "text/plain"}, 415),
    "another method": (POD, {"method": "PUT"}, 405),
    "no request": ({}, {}, 400),
    "null request": ({"request": None}, {}, 400),
    "compressed": (gzip.compress(json.dumps(POD).encode()), {"content_encoding": "gzip"}, 415),
    "inflating past the limit": (
        gzip.compress(LARGEST + b" ", 1),
        {"content_encoding": "gzip"},
        415,
    ),
    "not as compressed as it says": (POD, {"content_encoding": "br"}, 415),
}


@pytest.mark.parametrize("body, headers, status", REFUSED.values(), ids=REFUSED)
def test_what_is_not_a_review_is_refused(webhook, body, headers, status):
    assert webhook.post(body, **headers)[0] == status
    assert count(webhook, "error", "unknown") == 1


UNPARSABLE = {
    "empty": b"",
    "cut": b'{"request": {',
    "null": b"null",
    "list": b"[]",
    "binary": b"\xff\xfe",
    "bad UTF-8": b'{"request": {"uid": "\xc3\x28"}}',
    "half a surrogate pair": b'{"request": {"uid": "\\ud800"}}',
    "a number for a text": b'{"request": {"uid": %b}}' % (b"9" * 5000),
    "deep lists": b'{"request": {"object": %b}}' % (b"[" * 100_000 + b"]" * 100_000),
    "deep objects": b'{"request": ' + b'{"a":' * 100_000,
}


@pytest.mark.parametrize("body", UNPARSABLE.values(), ids=UNPARSABLE)
def test_an_unparsable_review_is_allowed(webhook, body):
    status, text = webhook.post(body)
    assert (status, json.loads(text)["response"]) == (200, {"uid": "", "allowed": True})
    assert count(webhook, "error", "unknown") == 1


NOT_HTTP = {
    "no request line": b"\x00\x01\r\n\r\n",
    "a negative length": head(content_length=-1),
    "a length beyond 64 bits": head(content_length="9" * 30),
    "two framings": head(content_length=2, transfer_encoding="chunked") + b"{}",
    "a bad chunk": head(transfer_encoding="chunked") + b"2\r\n{}\r\nxyz\r\n",
    "a long header": head(x="x" * 100_000),
    "many headers": head(**{f"x{n}": "x" for n in range(1000)}),
}


@pytest.mark.parametrize("data", NOT_HTTP.values(), ids=NOT_HTTP)
def test_broken_http_is_refused(webhook, data):
    assert webhook.connect().send(data).answer()[0] == 400


def test_a_body_of_8_mib_is_read_however_it_is_framed(webhook):
    assert len(LARGEST) == MOST_BYTES
    client = webhook.connect().send(head(content_length=MOST_BYTES, expect="100-continue"))
    assert client.answer()[0] == 100
    assert b"review-1" in client.send(LARGEST).answer()[1]
    client.send(head(transfer_encoding="chunked") + chunked(LARGEST) + chunked(b""))
    assert b"review-1" in client.answer()[1]


TOO_LARGE = {
    "declared": head(content_length=MOST_BYTES + 1),
    "asked for": head(content_length=MOST_BYTES + 1, expect="100-continue"),
    "chunked": head(transfer_encoding="chunked") + chunked(LARGEST + b" "),
}


@pytest.mark.parametrize("start", TOO_LARGE.values(), ids=TOO_LARGE)
def test_a_larger_body_is_refused_before_it_has_ended(webhook, start):
    assert webhook.connect().send(start).answer() == (413, b"a review may be 8 MiB at most")


def test_a_client_that_sends_everything_first_still_reads_its_refusal(webhook):
    assert webhook.post(LARGEST * 3)[0] == 413


def test_metrics_have_upstreams_names_and_labels(webhook):
    client = webhook.connect()
    client.post(POD)
    client.post({"request": POD["request"] | {"object": {"spec": {"containers": 1}}}})
    client.post(review_of(manifests.vpa("shop", "web", mode=None)))
    client.post(review_of(manifests.vpa("shop", "web", mode="Sometimes")))

    for labels in [("skipped", "Pod"), ("error", "Pod"), ("applied", "VPA"), ("error", "VPA")]:
        assert count(webhook, *labels) == 1
    prefix, page = "vpa_admission_controller_", generate_latest(webhook.registry).decode()
    assert f'{prefix}admission_pods_total{{applied="false"}} 2.0' in page
    assert f'{prefix}admission_pods_total{{applied="true"}} 0.0' in page
    for step in ("read_request", "admit", "build_response", "write_response", "total"):
        assert f'{prefix}execution_latency_seconds_count{{step="{step}"}} 4.0' in page
