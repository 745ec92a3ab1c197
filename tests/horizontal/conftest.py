import logging

import pytest


@pytest.fixture(autouse=True)
def no_unforeseen_error(caplog):
    """A pass goes on after one, which would hide it from a test."""
    yield
    assert [r.exc_text for r in caplog.get_records("call") if r.levelno >= logging.ERROR] == []
