import pytest
from aiohttp import web

from tests.support.scripted import hang, refusal, stream
from vpa import __version__
from vpa.kube.client import ApiError, Patch
from vpa.kube.permission import ForbiddenRetries
from vpa.runtime.health import Health


async def test_a_request_says_who_sends_it_and_what_it_holds(server, client):
    server.play({})
    await client.patch("/thing", {"a": 1}, Patch.MERGE)
    (seen,) = server.seen
    assert seen.headers["User-Agent"] == f"vpa-test/{__version__} (snug)"
    assert seen.headers["Authorization"] == "Bearer s3cret"
    assert (seen.headers["Content-Type"], seen.body) == (Patch.MERGE, b'{"a":1}')


@pytest.mark.parametrize("retry_after, waited", [("3", 3), ("0", 0), ("86400", 10)])
async def test_retry_after_is_obeyed_within_reason(server, client, clock, retry_after, waited):
    server.play(refusal(429, Retry_After=retry_after), {"ok": True})
    assert b"ok" in await client.get("/thing")
    assert clock.at == waited


@pytest.mark.parametrize(
    "answer, attempts, sent",
    [
        (refusal(429, Retry_After="1"), 3, 3),
        (refusal(429, Retry_After="1"), 1, 1),
        (refusal(429), 3, 1),
        (refusal(500), 3, 1),
        (refusal(401), 3, 3),
        (refusal(302, Location="/login"), 3, 1),
    ],
)
async def test_refusals_end_in_an_error(server, client, answer, attempts, sent):
    server.play(*[answer] * 4)
    with pytest.raises(ApiError, match="refused"):
        await client.request("POST", "/thing", attempts=attempts)
    assert len(server.seen) == sent


DENIAL = refusal(403, 'User "x" cannot patch resource "pods/resize" in API group ""')


@pytest.mark.parametrize("twin", [False, True])
async def test_a_restarting_servers_denial_is_waited_out_each_time(server, client, clock, twin):
    client.forbidden_retries = ForbiddenRetries(clock)
    for _ in range(2):
        server.play(DENIAL, DENIAL, {"ok": True})
        assert b"ok" in await (client.unthrottled() if twin else client).get("/thing")
    assert clock.at == 6


async def test_a_denial_that_has_lasted_costs_a_wait_only_now_and_then(server, client, clock):
    client.forbidden_retries, tries = ForbiddenRetries(clock), []
    server.play(*[DENIAL] * 9)
    for pause in (0, 0, 300, 300):
        clock.at, before = clock.at + pause, len(server.seen)
        with pytest.raises(ApiError, match="cannot patch"):
            await client.get("/thing")
        tries.append(len(server.seen) - before)
    assert tries == [3, 1, 1, 3]


async def test_what_admission_forbids_is_not_retried(server, client, clock):
    client.forbidden_retries = ForbiddenRetries(clock)
    server.play(refusal(403, "exceeded quota"), {})
    with pytest.raises(ApiError, match="quota"):
        await client.get("/thing")


async def test_a_proxys_page_is_quoted(server, client):
    async def page(_):
        return web.Response(status=502, text="<h1>Bad gateway</h1>")

    server.play(page)
    with pytest.raises(ApiError, match="HTTP 502: <h1>Bad gateway"):
        await client.get("/thing")


@pytest.mark.parametrize("answers", [[], [stream(b"{", then="hang")]], ids=["head", "body"])
async def test_the_deadline_covers_the_whole_answer(server, client, answers):
    server.play(*answers)
    with pytest.raises(ApiError, match="no answer to GET /thing") as caught:
        await client.get("/thing", timeout=0.05)
    assert caught.value.transient


async def test_the_rate_limit_spares_the_burst_and_the_lease(server, connected, clock):
    server.play(*[{}] * 8)
    async with connected(qps=2, burst=3) as client:
        sent_at = []
        for each in [client] * 5 + [client.unthrottled()] * 3:
            await each.get("/thing")
            sent_at.append(clock.at)
    assert sent_at == [0, 0, 0, 0.5, 1, 1, 1, 1]


async def test_no_write_leaves_after_leadership_ended_while_it_waited(server, connected, clock):
    server.play(*[{}] * 4)
    async with connected(qps=0.1, burst=1) as client:
        client.may_write = lambda: clock.at < 5
        await client.create("/first", {})
        with pytest.raises(ApiError, match="not the leader"):
            await client.create("/late", {})
        await client.get("/read")
        await client.unthrottled().replace("/lease", {})
    assert [seen.path for seen in server.seen] == ["/first", "/read", "/lease"]


async def test_lines_of_any_length_come_whole(server, client):
    long = b"x" * 5_000_000
    server.play(stream(b"a", b"b\n\n", long + b"\nunfinished"))
    async with client.stream("/thing", None, timeout=30) as lines:
        assert [line async for line in lines] == [b"ab", long]


@pytest.mark.parametrize(
    "answer, excused",
    [(refusal(429), True), (refusal(503), True), (hang, True), (refusal(403), False)],
    ids=["overloaded", "failing", "silent", "working"],
)
async def test_a_pass_that_the_api_server_holds_up_is_no_reason_to_restart(
    server, client, clock, answer, excused
):
    health = Health(clock)
    client.on_outage = health.excuse
    health.expect_pass(60)
    clock.at = 299
    server.play(answer)
    with pytest.raises(ApiError):
        await client.unthrottled().get("/api", timeout=0.1 if answer is hang else 30)
    clock.at = 598
    assert health.alive is excused
    clock.at = 599
    assert not health.alive


@pytest.mark.parametrize(
    "path, date, heard",
    [
        ("/api", "Fri, 15 Jan 2027 08:00:00 GMT", [1_800_000_000]),
        ("/api", "some day", []),
        ("/apis/metrics.k8s.io/v1beta1/pods", "Fri, 15 Jan 2027 08:00:00 GMT", []),
    ],
)
async def test_the_clock_hears_the_api_servers_time(server, client, clock, path, date, heard):
    times = []
    clock.compare = times.append
    server.play(refusal(200, Date=date))
    await client.get(path)
    assert times == heard
