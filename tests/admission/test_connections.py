"""Slow, idle and greedy clients are ended, and others are answered meanwhile."""

import json
import ssl
import time

import pytest

from admission.server import MOST_BYTES
from tests.support.reviews import review_of
from tests.support.webhook import chunked, head, request, serving
from vpa.sandbox import manifests, wait_for

POD = review_of(manifests.pod("shop", "bare"))
LARGE = json.dumps(POD).encode().ljust(2**20)
SHORT = 0.3
HUNG_UP = (ConnectionError, ssl.SSLError)


@pytest.mark.parametrize("start", [b"", b"\x16\x03\x01\x02\x00\x01"], ids=["silent", "stalled"])
def test_a_handshake_that_does_not_finish_is_ended(start):
    with serving(handshake_seconds=1) as webhook:
        stalled = [webhook.connect(tls=False).send(start) for _ in range(20)]
        assert webhook.post(POD)[0] == 200
        assert all(client.is_hung_up_on() for client in stalled)


TRICKLES = {
    "headers": (b"POST / HTTP/1.1\r\nx: ", b"x"),
    "body": (head(content_length=100_000), b" "),
    "chunks": (head(transfer_encoding="chunked"), chunked(b" ")),
    "a broken chunk": (head(transfer_encoding="chunked"), b"x"),
    "a refused body": (head(content_length=MOST_BYTES + 1), b" "),
}


@pytest.mark.parametrize("start, drop", TRICKLES.values(), ids=TRICKLES)
def test_a_trickle_does_not_put_the_deadline_off(start, drop):
    with serving(request_seconds=SHORT) as webhook:
        slow = webhook.connect().send(start)
        assert webhook.post(POD)[0] == 200
        with pytest.raises(HUNG_UP):
            for _ in range(800):
                slow.send(drop)
                time.sleep(0.01)


def test_a_client_that_never_reads_is_ended():
    echoed = request({"request": {"uid": "x" * 100_000}})
    with serving(request_seconds=SHORT) as webhook:
        deaf = webhook.connect().send(echoed)
        assert webhook.post(POD)[0] == 200
        with pytest.raises(HUNG_UP):
            for _ in range(2000):
                deaf.send(echoed)


def test_a_large_answer_ends_its_connection():
    with serving() as webhook:
        client = webhook.connect()
        status, body = client.post({"request": {"uid": "x" * 2**20}})
        assert (status, len(json.loads(body)["response"]["uid"])) == (200, 2**20)
        assert client.is_hung_up_on()


def test_idle_connections_are_ended_whether_or_not_they_were_used():
    with serving(idle_seconds=1) as webhook:
        unused, used = webhook.connect(), webhook.connect()
        assert used.post(POD)[0] == 200
        assert unused.is_hung_up_on()
        assert used.is_hung_up_on()


def test_an_idle_connection_outlasts_the_deadline_of_a_request():
    with serving(request_seconds=SHORT) as webhook:
        kept = webhook.connect()
        kept.post(POD)
        assert webhook.connect().send(b"POST").is_hung_up_on()
        assert kept.post(POD)[0] == 200


def test_a_newcomer_takes_the_place_of_the_connection_that_has_waited_longest():
    with serving(connections=60) as webhook:
        busy, idle = webhook.connect(), []
        for _ in range(4):
            idle += [webhook.connect() for _ in range(25)]
            assert busy.post(POD)[0] == 200
        assert all(client.is_hung_up_on() for client in idle[:40])
        assert all(client.post(POD)[0] == 200 for client in idle[42:])


def announce(webhook, size):
    client = webhook.connect().send(head(content_length=size, expect="100-continue"))
    return client, client.answer()[0]


def test_large_bodies_share_32_mib_and_ordinary_reviews_need_none_of_it():
    with serving() as webhook:
        clients, statuses = zip(*(announce(webhook, MOST_BYTES) for _ in range(20)), strict=True)
        assert statuses == (100,) * 4 + (429,) * 16
        assert clients[-1].headers["Retry-After"] == "1"
        unannounced = head(transfer_encoding="chunked") + chunked(LARGE)
        assert webhook.connect().send(unannounced).answer()[0] == 429
        assert webhook.post(POD)[0] == 200

        assert clients[0].send(LARGE.ljust(MOST_BYTES)).answer()[0] == 200
        wait_for("room after an answer", lambda: announce(webhook, MOST_BYTES)[1] == 100)
        clients[1].close()
        wait_for("room after a hang-up", lambda: announce(webhook, MOST_BYTES)[1] == 100)


def test_a_large_body_that_stalls_gives_its_room_back():
    with serving(request_seconds=1, reserved_bytes=len(LARGE)) as webhook:
        stalled, _ = announce(webhook, len(LARGE))
        assert stalled.is_hung_up_on()
        assert webhook.post(LARGE)[0] == 200


def test_requests_that_are_sent_together_are_answered_in_order():
    uids = [str(number) for number in range(100)]
    with serving() as webhook:
        client = webhook.connect().send(b"".join(request({"request": {"uid": u}}) for u in uids))
        assert [json.loads(client.answer()[1])["response"]["uid"] for _ in uids] == uids
