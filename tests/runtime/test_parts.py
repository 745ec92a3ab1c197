"""Logs, probes, the token bucket and workers."""

import asyncio
import json
import logging

import pytest
from aiohttp.test_utils import TestClient, TestServer

from tests.support.offline import ManualClock
from vpa.runtime.health import Health, probe_routes
from vpa.runtime.logs import Logger, configure_logs
from vpa.runtime.metrics import ExactCounter, new_registry
from vpa.runtime.rate import RateLimit
from vpa.runtime.workers import for_each

log = Logger("test")


@pytest.fixture
def own_logs(monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    level = logging.root.level
    yield
    for handler in logging.root.handlers:
        handler.close()
    logging.root.setLevel(level)
    logging.getLogger("snug").setLevel(logging.NOTSET)


def test_text_keeps_each_entry_on_one_line(own_logs, capsys, tmp_path):
    configure_logs(level=logging.INFO, as_json=False, file=str(tmp_path / "log"))
    log.debug("Hidden")
    log.warning("Seen", pod="n/a", cause="two\nlines")
    written = capsys.readouterr().err
    assert written.partition(" ")[2] == 'WARNING Seen pod=n/a cause="two\\nlines"\n'
    assert (tmp_path / "log").read_text() == written


def test_json_keeps_its_own_keys_and_the_trace(own_logs, capsys):
    configure_logs(level=logging.DEBUG, as_json=True)
    logging.getLogger("library").info("A header")
    with log.containing("Failed", message="theirs", count=2):
        raise KeyError("odd")
    entry = json.loads(capsys.readouterr().err)
    assert entry.items() >= {"message": "Failed", "message_": "theirs", "count": 2}.items()
    assert entry["trace"].endswith("KeyError: 'odd'")


async def test_probes_and_metrics():
    clock, registry = ManualClock(), new_registry()
    health = Health(clock)
    ExactCounter("answers", "Help.", ["code"], registry).add("200")
    async with TestClient(TestServer(probe_routes(health, registry))) as client:

        async def after(seconds):
            clock.at += seconds
            return [(await client.get(path)).status for path in ("/health-check", "/ready")]

        assert await after(9999) == [200, 503]
        health.ready = True
        health.expect_pass(60)
        assert await after(299) == [200, 200]
        assert await after(2) == [500, 200]
        assert '\nanswers{code="200"} 1.0\n' in await (await client.get("/metrics")).text()


async def test_a_token_that_would_come_too_late_is_not_taken():
    clock = ManualClock(0.0)
    limit = RateLimit(0.1, 1, clock)
    assert [await limit.acquire(deadline=at) for at in (0, 9, 9, 10)] == [True, False, False, True]
    assert clock.at == 10


@pytest.mark.parametrize("workers, most", [(1, 1), (3, 3), (10**12, 10)])
async def test_workers_start_items_in_order_within_their_bound(workers, most):
    started, running, counts = [], set(), []

    async def work(item):
        started.append(item)
        running.add(item)
        await asyncio.sleep(0)
        counts.append(len(running))
        running.remove(item)

    await for_each(range(10), work, workers=workers)
    assert (started, max(counts)) == (list(range(10)), most)
