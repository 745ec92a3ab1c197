import json
import re
from contextlib import ExitStack
from urllib.parse import urlencode

import yaml

from tests.support.installed import CHART, COMPONENTS
from vpa.model.reasons import Reason

(GROUP,) = yaml.safe_load((CHART / "monitoring/alerts.yaml").read_text())["groups"]
PANELS = json.loads((CHART / "monitoring/dashboard.json").read_text())["panels"]
QUERIES = [each["expr"] for each in GROUP["rules"] + [t for p in PANELS for t in p["targets"]]]


def metrics_in(query):
    bare = re.sub(r"\{.*?\}|\[.*?\]|\bby \(.*?\)", "", query)
    # What comes before a parenthesis is a function.
    return set(re.findall(r"\b[a-z]\w*\b(?! *\()", bare)) - {"or", "unless"}


def test_prometheus_parses_every_query_and_the_programs_serve_every_metric(sandbox, chart):
    with ExitStack() as stack:
        running = [stack.enter_context(chart.start(each, wait=False)) for each in COMPONENTS]
        for process in running:
            process.wait_until_ready("/ready")
        pages = "".join(process.metrics() for process in running)
    served = set()
    for name, kind in re.findall(r"^# TYPE (\S+) (\S+)", pages, re.MULTILINE):
        endings = ("_bucket", "_count", "_sum") if kind == "histogram" else ("",)
        served |= {name + ending for ending in endings}

    for query in QUERIES:
        form = urlencode({"query": query.replace("$__rate_interval", "5m")})
        status, text = sandbox.prometheus().endpoint.request(f"/api/v1/query?{form}")
        assert status == 200, text
        assert set() < metrics_in(query) <= served
        for reasons in re.findall(r'reason=~?"(.*?)"', query):
            assert set(reasons.split("|")) <= set(Reason)
