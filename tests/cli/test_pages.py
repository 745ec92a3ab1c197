"""The report's pages in a real browser, from rows made by hand."""

import re
from dataclasses import replace

import numpy as np
import pytest
import yaml
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from kubectl_vpa.output.charts import Level, Line, distribution, timeline
from kubectl_vpa.report.findings.rows import Confidence, Finding, Measure, Money, Prices, Row
from kubectl_vpa.report.findings.totals import Heading, summarize
from kubectl_vpa.report.formats.page import as_html, page_values
from kubectl_vpa.report.nodes import formats as nodes
from kubectl_vpa.report.targets import Source, Usage
from tests.cli.test_nodes import estimated, host, pod
from vpa.model.reference import Ref
from vpa.model.times import DAY, HOUR

NOW, MIB = 1_800_000_000.0, 2**20
PRICES = Prices(0.04, 0.005, "$")
HEADING = Heading(NOW, cluster="prod", since=NOW - 8 * DAY, tuning="classic, margin 15%")
MARKUP = '<img src=x onerror="document.title=1"></td></pre>&amp;'
BLOCK = {
    "requests": {"cpu": "250m", "memory": "1055Mi", "example.com/gpu": "1"},
    "limits": {"cpu": "2", "memory": "1073741824", "example.com/gpu": "1"},
    "claims": [{"name": "gpu"}],
}
WHAT_TO_DO = "Give it a VPA"


def measure(request, advised=None, *, used=None, limit=None, why="", **fields):
    """Of one pod, which is at risk if there is a reason."""
    known = advised is not None
    plain = Finding.OVERSIZED if known and advised < request else Finding.FITS
    made = Measure(
        finding=Finding.AT_RISK if why else plain if known else Finding.NO_ADVICE,
        request=request,
        limit=limit,
        usage=used and Usage(Source.CHECKPOINT, used, [(used * 0.9, used, 1)], peak=used),
        advice=advised,
        lower=None,
        upper=None,
        requested=request,
        waste=max(0, request - advised) if known else None,
        shortfall=max(0, advised - request) if known else None,
        advised_request=advised,
        why=why,
    )
    return replace(made, **fields)


def row(name, cpu, memory=None, *, namespace="shop", container="app", **fields):
    memory = memory or measure(1023 * MIB, cpu.advice and 1023 * MIB)
    amounts = (cpu.waste, memory.waste), (cpu.shortfall, memory.shortfall)
    money = Money(*(PRICES.monthly(*each) for each in amounts)) if cpu.advice else None
    ref, measures = Ref(namespace, "Deployment", name), {"cpu": cpu, "memory": memory}
    made = Row(ref, container, name, 1, measures, Confidence.MEDIUM, 2 * DAY, money, "")
    return replace(made, **fields)


def page_of(*rows, heading=HEADING, prices=PRICES):
    return as_html(summarize(heading, rows, prices))


@pytest.fixture(scope="module")
def page():
    times = NOW - HOUR * np.arange(192.0)[::-1]
    usage = Usage(Source.PROMETHEUS, 200, series=(times, 100 + times % 97))
    killed = measure(1000 * MIB, 1023 * MIB, used=999 * MIB, limit=1001 * MIB, why="killed twice")
    return page_of(
        row(
            "web",
            measure(10_000, 250, limit=20_000, advised_limit=500, usage=usage),
            resources=BLOCK,
        ),
        row("web", measure(750, 250), container="proxy", injected=True, resources=BLOCK),
        row(
            "web",
            measure(4000, 250, used=200),
            replace(killed, advised_limit=1023 * MIB),
            namespace="lab",
        ),
        row("hungry", measure(100, 250, used=200, why="uses twice its request")),
        row("blind-" + "x" * 200, measure(1000), remark=WHAT_TO_DO),
    )


def names(browser):
    return [name[:5] for name in browser.texts("#containers .name b")]


def spaces(browser):
    return browser.texts("#containers .name span")


def test_a_chart_keeps_peaks_and_gaps():
    points = [(NOW + 60 * n, np.nan if 2000 < n < 3000 else 10.0) for n in range(5000)]
    points[777] = points[777][0], 900.0
    svg = timeline("CPU", "cpu", [Line("used", "usage", points)], [Level("a", "advice", 900)])
    used, level = (
        re.search(rf'<path class="{c}[^>]*d="(.*?)"', svg)[1] for c in ("usage", "advice")
    )
    assert used.count("M") == 2 and used.count("L") < 400
    assert min(map(float, re.findall(r"L\S+ ([\d.]+)", used))) == float(re.split("[ H]", level)[1])


def test_a_distribution_keeps_gaps_and_the_tallest_of_narrow_bars():
    svg = distribution("CPU", "cpu", "used", [(0, 1, 2), (1, 1, 1), (500, 750, 1)])
    assert re.search(r'bars" d="(.*?)"', svg)[1] == "M24 148H24V22H26V148H272V85H395V148"
    assert "<svg" in distribution("CPU", "cpu", "", [], [Level("a", "advice", 900)])


def test_risks_are_ranked_by_usage_and_a_kill_comes_before_slowness():
    fits = measure(100, 100)
    rows = [
        row("unmeasured", measure(100, why="throttled")),
        row("near", measure(100, 900, used=95, why="near")),
        row("roomy", fits, measure(100, 200, used=150, limit=1000, why="above")),
        row("triple", measure(100, 300, used=300, why="above")),
        row("full", fits, measure(100, 110, used=95, limit=100, why="near")),
        row("fine", measure(100, 500, used=20)),
    ]
    ranked = page_values(summarize(HEADING, rows, None))["most_at_risk"]
    assert [each.row.name for each in ranked] == ["full", "triple", "roomy", "near", "unmeasured"]
    assert [each.resource for each in ranked] == ["memory", "cpu", "memory", "cpu", "cpu"]


def test_what_matters_is_seen_without_a_click(browser, page):
    browser.show(page)
    assert browser.texts("header b") == [
        "prod", "2027-01-07 08:00", "2027-01-15 08:00", "VPA statuses", "classic, margin 15%"
    ]  # fmt: skip
    assert browser.texts("#most-at-risk a") == ["lab/web", "shop/hungry"]
    assert browser.texts("#most-wasted a") == ["shop/web", "lab/web", "shop/web"]
    assert browser.texts("#most-wasted .key") == [
        "busiest pod",
        "request 10",
        "advised 250m",
        "limit 20",
    ]
    assert browser.texts(".total :is(.waste, .saving)") == ["10.2", "0", "$299"]
    assert browser.texts("#row-0 .cpu :is(b, small)") == ["250m", "limit 20 → 500m"]
    reasons = {"Memory: killed twice", "CPU: uses twice its request", WHAT_TO_DO}
    assert (set(browser.texts(".reasons")), browser.texts("#first-steps")) == (reasons, [])
    assert (browser.complaints(), browser.fetched()) == ([], [])


def test_a_report_without_advice_begins_with_what_to_do(browser):
    browser.show(page_of(*(row(name, measure(100), remark=WHAT_TO_DO) for name in "ab")))
    assert browser.texts("main > :first-child p")[0] == f"{WHAT_TO_DO} (2 containers)"
    browser.one("[data-toggle]").click()
    assert (browser.texts(".key")[0], browser.texts("[data-copy]")) == ("request 100m", [])


def copied(browser, says, *keys):
    """Press the button of the open row, and paste."""
    browser.one(".details:not([hidden]) [data-copy]").click()
    WebDriverWait(browser, 30, 0.05).until(
        lambda _: browser.texts("[data-copy]")[0].startswith(says)
    )
    browser.switch_to.active_element.send_keys(*keys, Keys.NULL)
    field = browser.execute_script(
        "return document.body.appendChild(document.createElement('textarea'))"
    )
    field.send_keys(Keys.CONTROL, "v")
    return yaml.safe_load(field.get_property("value"))


def test_a_size_is_copied_as_yaml(browser, page):
    browser.show(page)
    browser.one("input").send_keys("hungry")
    browser.one("#most-wasted a").click()
    assert browser.texts(".snippet span") == ["For container app"]
    assert copied(browser, "Copied") == {"resources": BLOCK}


def test_without_a_clipboard_the_size_is_selected(browser):
    block = {"requests": {"cpu": "0.5"}}
    browser.show(page_of(row("web", measure(750, 500), injected=True, resources=block)))
    browser.execute_script("delete Navigator.prototype.clipboard")
    browser.one("[data-toggle]").click()
    assert "in the injector's settings, not in the manifest" in browser.texts(".snippet span")[0]
    assert copied(browser, "Press Ctrl+C", Keys.CONTROL, "c") == {"resources": block}


def test_the_page_sorts_by_value_with_the_unknown_last(browser, page):
    browser.show(page)
    assert (names(browser), spaces(browser)[0]) == (["web", "web", "hungr", "blind"], "shop/")
    for column, order, first in [
        (1, ["web", "blind", "hungr", "web"], "lab/"),
        (3, ["web", "web", "blind", "hungr"], "shop/"),
        (9, ["web", "web", "hungr", "blind"], "shop/"),
        (9, ["hungr", "web", "web", "blind"], "shop/"),
    ]:
        browser.one(f"#containers th:nth-child({column}) button").click()
        assert (names(browser), spaces(browser)[0]) == (order, first)
    browser.one("#namespaces th:nth-child(2) button").click()
    assert browser.texts("#namespaces td:first-child") == ["shop", "lab", "Total"]


def test_the_page_filters_and_opens_charts(browser, page):
    browser.show(page)
    Select(browser.one("[name=finding]")).select_by_visible_text("at risk")
    assert names(browser) == ["web", "hungr"]
    Select(browser.one("[name=namespace]")).select_by_visible_text("shop")
    assert (names(browser), browser.texts("output")) == (["hungr"], ["1 of 4"])
    for select in ("namespace", "finding"):
        Select(browser.one(f"[name={select}]")).select_by_index(0)
    for words, found in {"shop/web": "shop/", "proxy web": "shop/", "LAB/w": "lab/"}.items():
        browser.one("input").clear()
        browser.one("input").send_keys(words)
        assert (names(browser), spaces(browser)) == (["web"], [found])
    for keys in (["how often used", "request 4", "advised 250m"], []):
        browser.one("#containers tbody:not([hidden]) [data-toggle]").click()
        assert browser.texts("#containers .key")[:3] == keys


@pytest.mark.parametrize("width", [360, 801, 1101])
def test_the_page_fits_its_window_and_keeps_the_waste(browser, page, width):
    """At the narrowest of each layout."""
    browser.show(page, width=width)
    browser.one("#row-0 [data-toggle]").click()
    assert not browser.overflows()
    assert browser.texts("#row-0 .waste") == ["9.75", "0"]


def test_paper_is_light_and_has_no_buttons(browser, page):
    def ink():
        return int(re.findall(r"\d+", browser.one("h1").value_of_css_property("color"))[0])

    browser.show(page, width=718, dark=True)  # A4, less its margins.
    assert ink() > 200
    dark = [{"name": "prefers-color-scheme", "value": "dark"}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print", "features": dark})
    assert ink() < 50 and not browser.overflows()
    # A heading that is drawn as a button is blank on every sheet but the first.
    assert browser.texts("th button") == []
    assert browser.texts("#containers th")[:2] == ["Workload", "Pods"]


def test_cluster_text_stays_text_on_the_page(browser):
    block = {"requests": {MARKUP: MARKUP}}
    texts = dict.fromkeys(("container", "vpa", "hpa", "remark", "node_class"), MARKUP)
    ref = Ref(MARKUP, MARKUP, MARKUP)
    one = row("", measure(900, 100, why=MARKUP), workload=ref, resources=block, **texts)
    heading = Heading(NOW, MARKUP, MARKUP, MARKUP, [MARKUP], MARKUP, NOW, MARKUP)
    alone = replace(one, workload=Ref("shop", MARKUP, MARKUP), node_class="", injected=True)
    browser.show(page_of(one, one, alone, heading=heading, prices=Prices(1, 1, MARKUP)))
    assert browser.texts("#containers .name b") == [MARKUP] * 2
    browser.one("#most-at-risk a").click()
    assert yaml.safe_load(browser.texts("pre")[0]) == {"resources": block}
    assert (browser.find_elements("tag name", "img"), browser.complaints()) == ([], [])


def test_the_pages_policy_stops_what_escaping_might_miss(browser, page):
    extra = '<script>document.title = "ran"</script><link rel="stylesheet" href="other.css">'
    browser.show(page.replace("<main>", f"<main>{extra}"))
    assert browser.title == "Resource report"
    assert sum("Content Security Policy" in each for each in browser.complaints()) == 2


def test_the_node_page_draws_each_pool(browser):
    found = estimated(
        *map(host, "abc"),
        *(pod(name, "2", to="1") for name in "abc"),
        host("d", pool=MARKUP),
        *(pod("d", to="3") for _ in range(2)),
        pod(""),
    )
    browser.show(nodes.as_html(found, HEADING), width=360)
    assert browser.texts(".figure") == ["1 of 4 nodes could go."]
    assert browser.texts(".pools h3 span") == [MARKUP, "needs 1 more", "main", "2 could go"]
    assert browser.texts(".stages b") == ["1", "1", "2", "3", "2", "1"]
    assert browser.texts("#caveats p")[0] == "Not counted: 1 pod without a node."
    assert (browser.fetched(), browser.complaints(), browser.overflows()) == ([], [], False)
    assert "The cluster has no nodes" in nodes.as_html(estimated(), HEADING)


def test_a_size_that_is_only_rounded_is_no_change_and_no_waste(browser):
    sized = measure(933 * MIB - 9000, 933 * MIB, limit=933 * MIB - 9000, advised_limit=933 * MIB)
    browser.show(page_of(row("web", measure(250, 250, waste=1), sized)))
    assert browser.texts("#containers td.memory") == ["933Mi" + "limit 933Mi"]
    assert not browser.texts("#most-wasted a")
