"""How a query fails. The messages go into statuses: they are steady, and hold no secret."""


class PrometheusError(Exception):
    """There is no whole answer. The message names the cause and the fix."""


class Unreachable(PrometheusError):
    """Any other query would fail in the same way."""


class TimedOut(PrometheusError):
    """Either Prometheus or this one query is slow."""
