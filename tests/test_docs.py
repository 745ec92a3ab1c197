"""The docs against the code."""

import re
from pathlib import Path

import pytest
import yaml

from docs import generate
from vpa.model.guards import SIZE_GUARDS, UPDATE_GUARDS
from vpa.model.reasons import Reason

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def first_column(section):
    text = (ROOT / "docs" / "reasons.md").read_text().partition(f"\n## {section}\n")[2]
    return re.findall(r"^\| `([\w-]+)` \|", text.partition("\n#")[0], re.MULTILINE)


def test_the_tables_of_flags_and_settings_are_up_to_date():
    assert generate.PAGE.read_text() == generate.rendered(), "run `make docs`"


def test_every_reason_and_guard_is_explained():
    assert first_column("Reasons") == list(Reason)
    assert first_column("Guards") == [*SIZE_GUARDS, *UPDATE_GUARDS]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-").lower() for t in titles]


def test_the_example_policies_are_accepted_whole(sandbox):
    pages = "".join((ROOT / "docs" / name).read_text() for name in ("policies.md", "neighbours.md"))
    examples = re.findall(r"```yaml\n(apiVersion: snug.vpa.*?)```", pages, re.DOTALL)
    assert examples
    for policy in map(yaml.safe_load, examples):
        stored = sandbox.dry_run(policy)["spec"]
        assert stored.keys() >= policy["spec"].keys()
        assert stored.get("settings") == policy["spec"].get("settings")


@pytest.mark.parametrize("name", ["README.md", "docs/configuration.md"])
def test_the_example_vpa_is_accepted_whole(sandbox, name):
    vpa = yaml.safe_load(re.search(r"```yaml\n(.*?)```", (ROOT / name).read_text(), re.DOTALL)[1])
    vpa["metadata"]["namespace"] = "default"
    assert sandbox.dry_run(vpa)["spec"] == vpa["spec"]
