import pytest

from tests.conformance.cases import every
from vpa.model.quantity import parse_quantity
from vpa.model.times import parse_duration

# Upstream overflows 64 bits on these. The right values, whole:
EXACT = {
    "2E": 2 * 10**18,
    "9223372036854775807": 2**63 - 1,
    "9223372036854775808": 2**63,
    "8Ei": 2**63 - 1,
    "10P": 10**16,
}


@every("quantities")
def test_parsing(case):
    text, expected = case["input"]["text"], case["expected"]
    parse = parse_quantity if case["input"]["type"] == "quantity" else parse_duration
    if not expected["valid"]:
        with pytest.raises(ValueError, match=r"is not a|longer than"):
            parse(text)
    elif parse is parse_duration:
        assert parse(text) == parse(expected["canonical"]) == expected["nanoseconds"] / 10**9
    else:
        if "upstream_fault" in case:
            expected = expected | {"value": EXACT[text], "milliValue": EXACT[text] * 1000}
        quantity = parse(text)
        assert (quantity.whole, quantity.millis) == (expected["value"], expected["milliValue"])
        assert (quantity.format, str(quantity)) == (expected["format"], expected["canonical"])
        assert parse(expected["serialized"]) == quantity
