import decimal
import math
import struct
from decimal import Decimal as D

import pytest
from hypothesis import given
from hypothesis import strategies as st
from readings import Rejected, cells, read

from lakewright.landing import limits


@pytest.mark.parametrize(
    ("type_", "expected"),
    [
        ("int", {"12.0": 12, "1.2e1": 12, " 12 ": 12, "+7": 7, "007": 7, "-0": 0, "(5)": -5, "5-": -5, "": None}),
        ("int", {"1.5": Rejected("whole"), "3000000000": Rejected("too large"), "0x10": Rejected("not a number")}),
        ("int", {"NA": Rejected("null_values"), "1e999999999999999999999": Rejected("too large"), "-": Rejected()}),
        ("int", {"1 234 567": 1234567, "1,234,567": 1234567, "12,34,567": 1234567, "\u22123": -3, "0e999": 0}),
        ("tinyint", {"127": 127, "-128": -128, "128": Rejected(), "-129": Rejected(), "256": Rejected()}),
        (
            "bigint",
            {"-9223372036854775808": -(2**63), "9223372036854775808": Rejected(), "9007199254740993.0": 2**53 + 1},
        ),
        ("decimal(5,2)", {"1": D(1), "1.500": D("1.5"), "-.5": D("-.5"), "5.": D(5), "1.505": Rejected("round: true")}),
        ("decimal(5,2)", {"999.99": D("999.99"), "1000.00": Rejected("too large"), "1e-2": D(".01"), ".": Rejected()}),
        ("decimal(18,2)", {"0.100000000000000001": Rejected(), "1234567890123456.01": D("1234567890123456.01")}),
        ("decimal(38,10)", {"9" * 28 + "." + "9" * 10: D("9" * 28 + "." + "9" * 10), "1" + "0" * 28: Rejected()}),
        ("decimal(38,0)", {str(2**128 + 5): Rejected("too large"), "-" + "9" * 38: D("-" + "9" * 38)}),
        ("decimal(9,2)", {"1.234,5": D("1234.5"), "7,25": D("7.25"), "1.234": D(1234), "1 234,50": D("1234.5")}),
        ("decimal(9,2)", {"1,234.5": D("1234.5"), "(12.50)": D("-12.5"), "1,234": D(1234), "1'234.5": D("1234.5")}),
        ("decimal(9,2)", {"1,23.4": Rejected(), "1.2.3": Rejected(), "--1": Rejected(), "(-1)": Rejected()}),
        ("float", {"0.5": 0.5, "-Infinity": -math.inf, "inf": math.inf, "1e40": Rejected("too large"), "1e-60": 0}),
        ("double", {"1e308": 1e308, "1e309": Rejected(), "nan(1)": Rejected(), "0x1p3": Rejected(), "1_0": Rejected()}),
        ("boolean", {"Y": True, "no": False, "TRUE": True, "0": False, " t ": True, "2": Rejected(), "": None}),
    ],
)
def test_a_number_is_exact_or_rejected(type_, expected):
    assert dict(zip(expected, cells(expected, type_), strict=True)) == expected


def test_rounding_is_half_up_and_still_checks_the_size():
    texts = ["0.125", "-0.125", "0.124", "0.005", "0.0004", "999.995"]
    expected = [D(".13"), D("-.13"), D(".12"), D(".01"), 0, Rejected("too large")]
    assert cells(texts, {"type": "decimal(5,2)", "round": True}) == expected


def test_trim_reaches_inside_signs_and_brackets():
    found = cells(["$1,200.50", "-$5.00", "($7.25)", "3 £", "$"], {"type": "decimal(9,2)", "trim": "$£"})
    assert found == [D("1200.5"), -5, D("-7.25"), 3, None]


@pytest.mark.parametrize(
    ("texts", "type_", "delimiter"),
    [
        (["1,234"], "decimal(9,3)", ","),
        (["1.234"], "decimal(9,3)", ";"),
        (["1.000"], "int", "\t"),
        (["1.5", "2,5"], "decimal(9,3)", ";"),
        (["1.5", "2,5"], "double", ","),
    ],
)
def test_an_unsettled_decimal_mark_holds_the_file(texts, type_, delimiter):
    message = cells(texts, type_, delimiter)
    assert "source.decimal" in message
    assert "line 2, v" in message


def test_a_point_is_plain_unless_another_column_has_decimal_commas():
    columns = {"a": "decimal(9,3)", "b": "decimal(9,3)"}
    assert read("a\tb\n1.234\t2.5\n", columns).rows == [[D("1.234"), D("2.5")]]
    assert "source.decimal" in read("a\tb\n1.234\t2,5\n", columns).held


def test_a_declared_mark_rejects_the_other():
    assert cells(["1.234", "1,5", "1.5"], "decimal(9,3)", source={"decimal": ","}) == [1234, D("1.5"), Rejected()]


def test_a_bare_json_number_always_has_a_point():
    result = read('{"v":1.234}\n{"v":"1.234"}\n', {"v": "decimal(9,3)"}, "a.jsonl", source={"decimal": ","})
    assert result.values == [D("1.234"), 1234]


def test_a_late_value_settles_the_earlier_blocks(monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 64)
    assert cells(["1.234"] * 300 + ["7,25"], "decimal(9,3)", ";") == [1234] * 300 + [D("7.25")]


numbers = st.from_regex(r"-?([0-9]{1,20}(\.[0-9]{0,20})?|\.[0-9]{1,4})([eE][-+]?[0-9]{1,2})?", fullmatch=True)


@given(st.lists(numbers, min_size=1), st.integers(1, 38), st.integers(0, 38), st.booleans())
def test_decimals_agree_with_pythons(texts, precision, scale, round_):
    scale = min(scale, precision)
    with decimal.localcontext(prec=300):
        exact = [D(text) for text in texts]
        kept = [value.quantize(D(1).scaleb(-scale), decimal.ROUND_HALF_UP) for value in exact]
        fits = [(round_ or a == b) and abs(b) < 10 ** (precision - scale) for a, b in zip(exact, kept, strict=True)]
    expected = [value if ok else Rejected() for value, ok in zip(kept, fits, strict=True)]
    assert cells(texts, {"type": f"decimal({precision},{scale})", "round": round_}) == expected


@given(st.lists(numbers | st.text("0123456789.-+ex /", min_size=1, max_size=6), min_size=1))
@pytest.mark.parametrize("type_", ["smallint", "bigint", "decimal(9,3)", "decimal(30,8)", "float", "double"])
def test_the_fast_and_the_careful_path_agree(type_, texts):
    """A leading space sends a value down the careful path, and must change nothing."""

    def bits(values):
        return [struct.pack("d", v) if isinstance(v, float) else Rejected() if v == Rejected() else v for v in values]

    options = {"source": {"decimal": "."}}
    assert bits(cells(texts, type_, **options)) == bits(cells([f" {text}" for text in texts], type_, **options))
