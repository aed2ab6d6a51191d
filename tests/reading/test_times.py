from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from readings import Rejected, cells

from lakewright.landing import limits

MARCH_4 = date(2026, 3, 4)


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def test_spellings_with_one_meaning_load():
    texts = ["2026-03-04", "2026/3/4", "4 Mar 2026", "04-MAR-2026", "March 4th, 2026", "04.03.2026", "20260304"]
    texts += ["Wed, 04 Mar 2026", "2026-03-04 00:00:00", "2026.03.04", "04MAR2026"]
    assert cells(texts, "date") == [MARCH_4] * len(texts)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ("date", {"2026-02-30": Rejected(), "2026-03-04 10:00": Rejected("time of day"), "0000-01-01": Rejected()}),
        ("date", {"3/25/26": Rejected("two digits"), "46085": Rejected("excel"), "2024-02-29": date(2024, 2, 29)}),
        ("timestamp", {"3/21/2014 12:37 AM": utc(2014, 3, 21, 0, 37), "3/2/2014 12:05 pm": utc(2014, 3, 2, 12, 5)}),
        ("timestamp", {"2026-03-04T10:00:00+02:00": utc(2026, 3, 4, 8), "2026-03-04 10:00": utc(2026, 3, 4, 10)}),
        ("timestamp", {"2026-03-04 10:00:00 UTC": utc(2026, 3, 4, 10), "2026-03-04 10:00 EST": Rejected()}),
        ("timestamp", {"2026-03-04T10:00:00.1234567Z": Rejected("finer"), "2026-03-04T23:59:60Z": Rejected()}),
        ("timestamp", {"9999-12-31T23:00:00-05:00": Rejected("years"), "0001-01-01T00:00:00Z": utc(1, 1, 1)}),
        ("timestamp_ntz", {"2026-03-04T10:00:00Z": Rejected("zone"), "2026-03-04": datetime(2026, 3, 4)}),
        (
            {"type": "timestamp", "timezone": "Europe/Berlin"},
            {
                "2026-03-29 02:30": Rejected("clock change"),
                "2026-10-25 02:30": Rejected("clock change"),
                "2026-10-25 03:00": utc(2026, 10, 25, 2),
                "2150-07-01 12:00": utc(2150, 7, 1, 10),
                "2026-10-25T02:30:00+02:00": utc(2026, 10, 25, 0, 30),
            },
        ),
        (
            {"type": "date", "formats": ["%Y%m%d"]},
            {"20260304": MARCH_4, "2026034": Rejected(), "2026-03-04": Rejected()},
        ),
        (
            {"type": "date", "formats": ["%d/%m/%y", "%Y-%j"]},
            {"4/3/26": MARCH_4, "2026-063": MARCH_4, "2026-366": Rejected()},
        ),
        ({"type": "date", "formats": ["excel"]}, {"46085": MARCH_4, "60": Rejected(), "46085.5": Rejected()}),
        ({"type": "timestamp", "formats": ["excel"]}, {"46085.4166666667": utc(2026, 3, 4, 10)}),
        (
            {"type": "timestamp", "formats": ["epoch_s"], "timezone": "Asia/Tokyo"},
            {"1.5": utc(1970, 1, 1, 0, 0, 1, 500000), "-1": utc(1969, 12, 31, 23, 59, 59), "1700000000000": Rejected()},
        ),
        ({"type": "timestamp", "formats": ["epoch_ms"]}, {"1001": utc(1970, 1, 1, 0, 0, 1, 1000), "1e50": Rejected()}),
    ],
)
def test_a_time_is_exact_or_rejected(column, expected):
    assert dict(zip(expected, cells(expected, column), strict=True)) == expected


@pytest.mark.parametrize("texts", [["03/04/2026"], ["03-04-2026"], ["25/03/2026", "03/25/2026"]])
def test_an_unsettled_order_holds_the_file(texts):
    assert "`formats`" in cells(texts, "date")


def test_a_late_value_settles_the_order_of_earlier_blocks(monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 64)
    assert cells(["03/04/2026"] * 200 + ["03/25/2026"], "date") == [MARCH_4] * 200 + [date(2026, 3, 25)]
    assert cells(["03.04.2026", "03.25.2026"], "date") == [MARCH_4, date(2026, 3, 25)]
    assert cells(["03/03/2026"], "date") == [date(2026, 3, 3)]


@given(
    st.lists(st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1)), min_size=1),
    st.sampled_from(["America/Sao_Paulo", "Australia/Lord_Howe", "Europe/Dublin", "Pacific/Apia"]),
    st.sampled_from(["%Y-%m-%dT%H:%M:%S.%f", "%d %b %Y %I:%M:%S.%f %p"]),
)
def test_local_times_agree_with_zoneinfo(times, zone, spelling):
    readings = [{t.replace(tzinfo=ZoneInfo(zone), fold=fold).astimezone(UTC) for fold in (0, 1)} for t in times]
    found = cells([time.strftime(spelling) for time in times], {"type": "timestamp", "timezone": zone})
    assert found == [each.pop() if len(each) == 1 else Rejected() for each in readings]


clock = r"[T ][0-2][0-9](:?[0-6][09](:[0-6][09](\.[0-9]{0,8})?)?)?(Z|[-+][0-2][09](:?[036]0)?)?"
iso = rf"[0129]0[0-9]{{2}}-[01][0-9]-[0-3][0-9]({clock})?"


@given(st.from_regex(iso, fullmatch=True), st.sampled_from(["date", "timestamp", "timestamp_ntz"]))
def test_the_fast_and_the_careful_path_agree(text, type_):
    [fast], [careful] = cells([text], type_), cells([f" {text}"], type_)
    assert fast == careful
