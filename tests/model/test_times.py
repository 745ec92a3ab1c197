import pytest

from vpa.model.times import DAY, format_instant, parse_duration, parse_prometheus_duration

GO = {"0": 0, "-0": 0, "24h0m0s": DAY, "1.5h": 5400, ".5s": 0.5, "1.s": 1, "1s1m": 61, "+1ms": 1e-3}
GO |= {"-2m": -120, "500us": 5e-4, "500\u00b5s": 5e-4, "3ns": 3e-9}
PROMETHEUS = {"0": 0, "8d": 8 * DAY, "1y1w": 372 * DAY, "1d12h": 1.5 * DAY, "1m500ms": 60.5}


@pytest.mark.parametrize("text, seconds", GO.items())
def test_go_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text, seconds", PROMETHEUS.items())
def test_prometheus_durations(text, seconds):
    assert parse_prometheus_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "1", "1d", "s", ".s", "1h 1m", "1h-1m", "1e3s", "2562048h"])
def test_not_a_go_duration(text):
    with pytest.raises(ValueError):
        parse_duration(text)


@pytest.mark.parametrize("text", ["", "1", "1.5h", "1h1d", "1h1h", "-1h", "1us", "293y"])
def test_not_a_prometheus_duration(text):
    with pytest.raises(ValueError):
        parse_prometheus_duration(text)


def test_instants_are_in_utc():
    assert format_instant(DAY + 0.75) == "1970-01-02T00:00:00Z"
    assert format_instant(DAY, micros=True) == "1970-01-02T00:00:00.000000Z"
