import pytest

from vpa.model.selector import Requirement, parse_selector

LABELS = {"app": "web", "example.com/tier": "a", "empty": ""}
MATCHING = ["", "app=web", "app == web", "app!=db", "other!=x", "app", "!other", "empty="]
MATCHING += ["example.com/tier in (b, a),app", "app notin (db)", "other notin (x)", "app in(web)"]
OTHERS = ["app=db", "app!=web", "other", "!app", "other=", "app=web,other", "app notin (db,web)"]


@pytest.mark.parametrize("text", MATCHING + OTHERS)
def test_matching(text):
    selector = parse_selector(text)
    assert selector.matches(LABELS) == (text in MATCHING)
    assert parse_selector(str(selector)) == selector


@pytest.mark.parametrize("text", ["=web", "a b", "a in b", "a in (b", "a=b=c", ",", "!a=b"])
def test_refused(text):
    with pytest.raises(ValueError, match="not a label selector"):
        parse_selector(text)


@pytest.mark.parametrize(
    "operator, value, holds", [("Gt", "10", True), ("Gt", "9", False), ("Lt", "x", False)]
)
def test_numbers(operator, value, holds):
    assert Requirement("cores", operator, ("9",)).matches({"cores": value}) == holds
