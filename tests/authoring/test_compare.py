import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lakewright import UsageError
from lakewright.authoring.compare import compare
from lakewright.cli import run
from lakewright.landing import limits

FORMATS = ("CSV", "JSON", "Avro", "ORC", "Parquet")


@pytest.fixture
def orders(tmp_path):
    (path := tmp_path / "orders.csv").write_text("id,zip\n" + "".join(f"{n},0{n % 7}\n" for n in range(2000)))
    return path


def test_every_format_is_measured_under_every_codec(orders):
    found = compare(orders)
    sizes = {(each.format, each.codec): each.bytes for each in found.measurements}
    assert all(sizes[name, "none"] > max(sizes[name, "gzip"], sizes[name, "zstd"]) for name in FORMATS)
    assert sizes["CSV", "none"] == orders.stat().st_size + 2 * 2002  # The writer puts text in quotes.
    assert all(None not in (each.read_all_seconds, each.read_column_seconds) for each in found.measurements)
    assert (found.rows, found.sampled, found.changed["CSV"]) == (2000, False, {"zip": "becomes bigint"})


def test_types_count_as_intact_only_if_they_really_come_back(tmp_path):
    table = {
        "id": [1],
        "tiny": pa.array([1], pa.int8()),
        "money": [Decimal("1.50")],
        "day": [date(2026, 3, 4)],
        "at": [datetime(2026, 3, 4, 1, 2, 3, 4, UTC)],
        "bytes": [b"\xff"],
        "map": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int64())),
        "list": [[{"a": "x"}]],
    }
    pq.write_table(pa.table(table), path := tmp_path / "a.parquet")
    assert {name: set(changed) for name, changed in compare(path).changed.items()} == {
        "CSV": {"tiny", "money", "bytes", "map", "list"},
        "JSON": {"tiny", "money", "day", "at", "bytes", "map"},
        "Avro": {"tiny"},
        "ORC": set(),
        "Parquet": set(),
    }


def test_a_format_that_cannot_hold_the_data_does_not_stop_the_others(tmp_path):
    pq.write_table(pa.table({"m": pa.array([[(1, 2)]], pa.map_("i4", "i4"))}), path := tmp_path / "a.parquet")
    changed = compare(path).changed
    assert changed["Avro"]["m"].startswith("cannot be written") and not changed["Parquet"]


def test_a_long_file_is_sampled_and_says_so(orders, monkeypatch, capsys):
    assert run(["compare", str(orders), "--rows", "10"]) == 0
    assert "a sample, the first 10 rows" in capsys.readouterr().out
    monkeypatch.setattr(limits, "BLOCK_BYTES", 1 << 10)
    assert run(["compare", str(orders), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["sampled"] and 0 < found["rows"] < 2000


def test_a_wrong_call_is_refused(orders):
    with pytest.raises(UsageError, match="Did you mean `zip`"):
        compare(orders, column="zipp")
    orders.write_text("id,zip\n")
    with pytest.raises(UsageError, match="nothing to draft|no rows"):  # noqa: RUF043
        compare(orders)
