import asyncio
from itertools import pairwise

import pytest

from tests.support.scripted import refusal, stream
from vpa.kube import kinds
from vpa.kube.reflector import PAGE_SIZE, Cache
from vpa.kube.wire.pod import decode_pod
from vpa.runtime.errors import FatalError

GONE = {"type": "ERROR", "object": {"kind": "Status", "code": 410, "message": "too old"}}


def pod(name, version="1", **spec):
    return {"metadata": {"namespace": "n", "name": name, "resourceVersion": version}, "spec": spec}


def page(*items, version="10", more=""):
    return {"metadata": {"resourceVersion": version, "continue": more}, "items": items}


def event(type_, thing):
    return {"type": type_, "object": thing}


def names(cache):
    return sorted(each.name for each in cache)


def versions(server):
    """What each request watched from; None for a list."""
    return [seen.query.get("resourceVersion") for seen in server.seen]


@pytest.fixture
async def follow(server, client, clock):
    """Plays answers to a new cache, and gives it once it asks for more."""
    tasks = []

    async def play(*answers, kind=kinds.POD, watch_seconds=50, **options):
        cache = Cache(client, kind, decode_pod, clock=clock, **options)
        cache.watch_seconds, cache.changes = watch_seconds, []
        cache.listen(lambda old, new: cache.changes.append((old and old.name, new and new.name)))
        server.play(*answers)
        tasks.extend([asyncio.create_task(server.played()), asyncio.create_task(cache.run())])
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
        return cache

    yield play
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def test_pages_then_a_watch(server, follow):
    cache = await follow(page(pod("a"), more="next"), page(pod("b")))
    first, second, watch = (seen.query for seen in server.seen)
    assert (first, second) == (
        {"limit": str(PAGE_SIZE)},
        {"limit": str(PAGE_SIZE), "continue": "next"},
    )
    assert (watch["resourceVersion"], watch["allowWatchBookmarks"]) == ("10", "true")
    assert names(cache) == ["a", "b"]


async def test_half_a_list_is_not_synced(follow):
    assert not (await follow(page(pod("a"), more="next"))).synced.is_set()


async def test_an_expired_page_token_starts_the_list_again(server, follow):
    cache = await follow(page(pod("a"), more="next"), refusal(410), page(pod("b")))
    assert "continue" not in server.seen[2].query
    assert names(cache) == ["b"]


@pytest.mark.parametrize("gone", [stream(GONE), refusal(410), refusal(504), stream(b"junk\n")])
async def test_a_new_list_reports_the_deletions_that_were_missed(server, follow, gone):
    cache = await follow(page(pod("a"), pod("b")), gone, page(pod("b"), version="20"))
    assert ("a", None) in cache.changes
    assert names(cache) == ["b"]
    assert versions(server) == [None, "10", None, "20"]


async def test_a_bookmark_moves_the_version_and_nothing_else(server, follow):
    cache = await follow(page(), stream(event("BOOKMARK", {"metadata": {"resourceVersion": "15"}})))
    assert (versions(server), cache.changes) == ([None, "10", "15"], [])


async def test_a_deletion_shows_the_last_state_first(follow):
    cache = await follow(page(pod("a")), stream(event("DELETED", pod("a", "11", priority=1))))
    assert cache.changes == [(None, "a"), ("a", "a"), ("a", None)]


async def test_a_change_to_nothing_that_is_read_is_no_news(server, follow):
    cache = await follow(page(pod("a")), stream(event("MODIFIED", pod("a", "11", hostname="b"))))
    assert (versions(server)[-1], cache.changes) == ("11", [(None, "a")])


@pytest.mark.parametrize("then", ["hang", "cut", "end"])
async def test_a_broken_watch_resumes_after_its_last_whole_line(server, follow, then):
    broken = stream(event("ADDED", pod("a", "11")), b'{"type": "ADDED", "obj', then=then)
    cache = await follow(page(), broken, watch_seconds=0.5)
    assert (versions(server), names(cache)) == ([None, "10", "11"], ["a"])


async def test_an_undecodable_object_costs_only_itself(server, follow, caplog):
    bad = pod("bad", "12", containers=[{"name": "c", "resources": {"limits": {"cpu": "lots"}}}])
    changes = stream(event("ADDED", bad), event("ADDED", pod("b", "13")))
    cache = await follow(page(pod("odd", containers=7), pod("a")), changes)
    assert (names(cache), versions(server)) == (["a", "b"], [None, "10", "13"])
    assert caplog.messages == ["Skipping an unreadable object"] * 2


async def test_the_index_follows_changes(follow):
    moves = stream(event("MODIFIED", pod("a", "11", nodeName="y")))
    cache = await follow(page(pod("a", nodeName="x")), moves, index=lambda pod: pod.node)
    assert (cache.where("x"), names(cache.where("y"))) == ([], ["a"])


async def test_an_outage_is_told_once_and_backs_off(follow, clock, caplog):
    cache = await follow(page(pod("a")), stream(GONE), *[refusal(500)] * 10)
    assert caplog.messages == ["Cannot watch, retrying"]
    assert 20 < clock.at < 60
    assert (names(cache), cache.current) == (["a"], False)


@pytest.mark.parametrize("gone", [stream(GONE), refusal(410)])
async def test_a_server_that_is_back_is_listed_at_once(follow, clock, gone):
    times = []

    async def noting(request):
        times.append(clock.at)
        return await gone(request)

    cache = await follow(page(), *[refusal(500)] * 10, noting, page(pod("a")))
    assert (times, names(cache)) == ([clock.at], ["a"])


async def test_a_server_that_calls_every_version_too_old_is_not_hammered(follow, clock):
    await follow(*[page(), stream(GONE)] * 12)
    assert clock.at > 20


async def test_a_server_that_hangs_up_at_once_is_not_hammered(follow, clock):
    await follow(page(), *[stream()] * 5)
    assert clock.at == 5


@pytest.mark.parametrize(
    "status, fix", [(404, "kubectl apply -f crds/"), (403, "grant get"), (401, "credentials")]
)
async def test_a_needed_kind_that_is_refused_at_the_start_is_fatal(follow, status, fix):
    with pytest.raises(FatalError, match=fix):
        await follow(*[refusal(status)] * 3, kind=kinds.VPA)


@pytest.mark.parametrize(
    "answers", [[refusal(403)] * 4, [page(), refusal(403)] * 24], ids=["list", "watch only"]
)
async def test_an_optional_kind_that_is_forbidden_warns_once(follow, caplog, answers):
    cache = await follow(*answers, needed_for="a feature")
    assert (cache.synced.is_set(), cache.available, cache.current) == (True, False, True)
    (record,) = caplog.records
    assert record.fields == {"feature": "a feature", "permission": "list and watch pods"}


async def test_an_optional_kind_may_be_installed_later(follow, caplog):
    cache = await follow(refusal(404), refusal(404), page(pod("a")), needed_for="a feature")
    assert (cache.available, names(cache), caplog.messages) == (True, ["a"], [])


@pytest.mark.parametrize(
    "trouble",
    [
        [refusal(403)] * 7,
        [refusal(500)] * 12 + [refusal(403)],
        [refusal(500)] * 12 + [refusal(404)],
        [*[refusal(500)] * 12, refusal(403)] * 3,
    ],
    ids=["at once", "after an outage", "its CRD after an outage", "in a crash loop"],
)
async def test_a_restarting_servers_refusal_does_not_empty_an_optional_cache(
    follow, caplog, trouble
):
    cache = await follow(page(pod("a")), *trouble, needed_for="a feature")
    assert (cache.available, cache.current, names(cache)) == (True, False, ["a"])
    assert "for lack of a permission" not in caplog.text


@pytest.mark.parametrize("refusals", [[refusal(403)] * 22, [refusal(404)] * 8])
async def test_a_lasting_refusal_does(follow, refusals):
    cache = await follow(page(pod("a")), *refusals, needed_for="a feature")
    assert (cache.available, cache.current, names(cache)) == (False, True, [])


async def test_unless_everything_is_refused(follow, client):
    failing = Cache(client, kinds.VPA, decode_pod)
    cache = await follow(page(pod("a")), *[refusal(403)] * 60, needed_for="x", control=failing)
    assert (cache.available, cache.current, names(cache)) == (True, False, ["a"])


@pytest.mark.parametrize("status", [403, 404])
async def test_an_optional_kind_is_asked_for_soon_and_then_rarely(follow, clock, status):
    times = []

    async def noting(request):
        times.append(clock.at)
        return await refusal(status)(request)

    await follow(*[noting] * 10, needed_for="a feature")
    assert [b - a for a, b in pairwise(times)] == [5, 5, 10, 20, 40, 80, 160, 300, 300]
