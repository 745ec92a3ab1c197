import logging

import pytest

from tests.support.recommending import World


@pytest.fixture
def world(caplog):
    yield World()
    # A pass goes on after an unforeseen error, which would hide it from a test.
    assert [r.exc_text for r in caplog.get_records("call") if r.levelno >= logging.ERROR] == []
