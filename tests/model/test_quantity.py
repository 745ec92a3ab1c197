import math
import re
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vpa.model.quantity import Format, Quantity, parse_quantity

FACTORS = {"n": Fraction(1, 10**9), "u": Fraction(1, 10**6), "m": Fraction(1, 1000), "": 1}
FACTORS |= {"k": 1000, "M": 10**6, "E": 10**18, "Ki": 2**10, "Gi": 2**30, "e3": 1000, "E+2": 100}
NANOS = st.builds(
    lambda digits, factor: digits * factor,
    st.integers(-(10**6), 10**6),
    st.sampled_from([1, 10**6, 10**9, 10**15, 10**9 * 2**10, 10**9 * 2**30]),
)
QUANTITIES = st.builds(Quantity, NANOS, st.sampled_from(Format))


@given(st.from_regex(r"[0-9]{1,9}(\.[0-9]{0,12})?", fullmatch=True), st.sampled_from(list(FACTORS)))
def test_parsing_is_exact_and_rounds_up(number, suffix):
    exact, found = Fraction(number) * FACTORS[suffix], parse_quantity(number + suffix)
    assert found.nanos == math.ceil(exact * 10**9)
    assert (found.millis, found.whole) == (math.ceil(exact * 1000), math.ceil(exact))


NEARLY = st.text("0123456789+-.eEinumkKMGTP _", max_size=12) | st.text(max_size=4)
EXTREME = st.builds(
    "{}{}.{}{}".format,
    st.sampled_from(["", "-"]),
    *[st.sampled_from(["", "1", "9" * 64, "9" * 65, "0" * 63 + "1"])] * 2,
    st.sampled_from(["", "n", "E", "Ei", "e999", "e-999", "e9999"]),
)


@settings(max_examples=300)
@given(NEARLY | EXTREME)
def test_any_text_is_refused_by_name_or_is_a_number_that_can_be_written(text):
    try:
        quantity = parse_quantity(text)
    except ValueError as error:
        assert "is not a quantity" in str(error)
    else:
        digits, suffix = re.fullmatch(r"(-?[0-9]+)(.*)", str(quantity)).groups()
        assert int(digits) * parse_quantity(f"1{suffix}").nanos == quantity.nanos


@given(QUANTITIES)
def test_text_gives_the_same_number_back(quantity):
    assert parse_quantity(str(quantity)).nanos == quantity.nanos
    assert "." not in str(quantity)


@given(QUANTITIES, QUANTITIES)
def test_only_the_number_is_compared(a, b):
    assert (a < b, a >= b, a == b) == (a.nanos < b.nanos, a.nanos >= b.nanos, a.nanos == b.nanos)
    assert Quantity(a.nanos, b.format) in {a}
    assert (a != b, a != Quantity(a.nanos, b.format)) == (a.nanos != b.nanos, False)


@pytest.mark.parametrize("text", ["", "1K", "1GB", "1 Gi", "1\n", "NaN", "1_0", "²", "1e999999999"])
def test_refused(text):
    with pytest.raises(ValueError, match="not a quantity"):
        parse_quantity(text)


def test_a_number_beyond_floats_is_infinite():
    assert [float(parse_quantity(text)) for text in ("1e999", "-1e999")] == [math.inf, -math.inf]
