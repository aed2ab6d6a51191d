"""Every draft here is loaded into a real table, which must take the files without a reject or a hold."""

import bz2
import csv
import gzip
import io
import json
import tempfile
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lakewright import Project, UsageError
from lakewright.authoring.infer import infer
from lakewright.cli import run
from lakewright.landing import limits


def land(root, files):
    (root / "assets").mkdir(exist_ok=True)
    for name, data in files.items():
        (path := root / "landing" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
    return root / "landing"


class Loaded:
    def __init__(self, files, skipped=0, **options):
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder)
            self.draft = infer([landing := land(root, files)], landing=landing, **options)
            (root / "assets/t.yaml").write_text(self.draft.yaml)
            self.contract = Project(root).contract("t")
            report = Project(root).ingest("t")
            assert not report.needs_attention, (self.draft.yaml, report.lines())
            rows = [
                row
                for file in sorted(root.glob("lake/t/*.parquet"))
                for row in pq.read_table(file).to_pylist(maps_as_pydicts="strict")
            ]
        assert len(rows) == self.draft.records - skipped and not self.draft.warnings, self.draft.yaml
        assert [row["_rescued"] for row in rows if row["_rescued"]] == [], self.draft.yaml
        self.source = self.contract.source
        self.types = {name: str(column.type) for name, column in self.contract.columns.items()}
        self.rows = [{name: row[name] for name in self.types} for row in rows]

    def values(self, name):
        return sorted((row[name] for row in self.rows), key=lambda value: (value is None, value))


def as_csv(rows, delimiter=","):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    return text.getvalue()


def column(texts, name="v", delimiter=","):
    return Loaded({"a.csv": as_csv([[name, "at"], *([text, at] for at, text in enumerate(texts))], delimiter)})


def lines(*records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


@pytest.mark.parametrize(
    ("name", "texts", "type_", "first"),
    [
        ("v", ["1", "2"], "bigint", 1),
        ("v", ["1,234", "12"], "bigint", 12),
        ("v", ["0", "1"], "bigint", 0),
        ("v", ["007", "12"], "string", "007"),
        ("v", ["+4915112345678"], "string", "+4915112345678"),
        ("zip", ["90210"], "string", "90210"),
        ("v", ["9223372036854775808"], "string", "9223372036854775808"),
        ("v", ["1.5", "2.25"], "double", 1.5),
        ("v", ["1e-3", "NaN"], "double", 0.001),
        ("v", ["1.50", "(2.25)", "3.00-"], "decimal(18,2)", Decimal("-3.00")),
        ("v", ["0.12345678901234567890123", "1"], "decimal(38,23)", Decimal("0.12345678901234567890123")),
        ("unit_price", ["3", "4.5"], "decimal(18,2)", Decimal(3)),
        ("v", ["$1,200.50", "$3"], "decimal(18,2)", Decimal(3)),
        ("v", ["$1", "€2"], "string", "$1"),
        ("v", ["yes", "No"], "boolean", False),
        ("v", ["F", "F"], "string", "F"),
        ("v", ["2026-03-04", "4 Apr 2026"], "date", date(2026, 3, 4)),
        ("v", ["03/04/2026", "13/04/2026"], "date", date(2026, 4, 3)),
        ("v", ["03/04/2026", "03/13/2026"], "date", date(2026, 3, 4)),
        ("v", ["13/04/2026", "04/13/2026"], "string", "04/13/2026"),
        ("v", ["March 4, 2026", "Wed, 4 Mar 2026"], "date", date(2026, 3, 4)),
        ("v", ["4 Mar 2026"], "date", date(2026, 3, 4)),
        ("v", ["04-Mar-26"], "date", date(2026, 3, 4)),
        ("order_date", ["20260304"], "date", date(2026, 3, 4)),
        ("v", ["20260304"], "bigint", 20260304),
        ("v", ["2026-02-30"], "string", "2026-02-30"),
        ("v", ["3/21/2014 12:37 AM", "3/22/2014"], "timestamp_ntz", datetime(2014, 3, 21, 0, 37)),
        ("v", ["2026-03-04T10:00:00+01:00"], "timestamp", datetime(2026, 3, 4, 9, tzinfo=UTC)),
        ("v", ["2026-03-04T10:00:00.000000001Z"], "timestamp", datetime(2026, 3, 4, 10, tzinfo=UTC)),
        ("created_at", ["1772618400000"], "timestamp", datetime(2026, 3, 4, 10, tzinfo=UTC)),
        ("v", ["N/A", " - ", "3"], "bigint", 3),
        ("v", ['{"a": [1]}', "NULL"], "struct<a:array<bigint>>", {"a": [1]}),
        ("v", ["[draft] title", "[1]"], "string", "[1]"),
    ],
)
def test_text_gets_the_type_that_keeps_its_meaning(name, texts, type_, first):
    loaded = column(texts, name)
    assert (loaded.types[name], loaded.values(name)[0]) == (type_, first)


def test_what_a_daily_file_could_leave_open_is_written_down():
    loaded = Loaded({"a.csv": "Datum;Betrag\n13.03.2026;1.234,50\n01.04.2026;1.000\n"})
    assert (loaded.source.delimiter, loaded.source.decimal) == (";", ",")
    assert loaded.contract.columns["datum"].formats == ("%d.%m.%Y",)
    assert loaded.values("betrag") == [1000, Decimal("1234.50")]


def test_an_order_that_nothing_settles_is_marked_as_a_guess():
    loaded = column(["03/04/2026", "03/05/2026"])
    assert loaded.contract.columns["v"].formats == ("%m/%d/%Y",)
    assert "guess: no value says whether the day or the month" in loaded.draft.yaml
    assert "guess: no value says" not in column(["03/14/2026"]).draft.yaml


def test_other_columns_and_the_path_hint_at_the_order():
    assert Loaded({"a.csv": "a,b\n04/01/2026,04/13/2026\n"}).values("a") == [date(2026, 4, 1)]
    assert Loaded({"2026-04-02.csv": "a,b\n04/01/2026,1\n"}).values("a") == [date(2026, 4, 1)]
    assert Loaded({"2026-01-05.csv": "a,b\n04/01/2026,1\n"}).values("a") == [date(2026, 1, 4)]


def test_a_file_that_was_sent_twice_loads_once():
    loaded = Loaded({"a.csv": "a\n1\n", "a copy.csv": "a\n1\n"}, skipped=1)
    assert loaded.draft.guesses == loaded.draft.yaml.count("# guess:") == 2
    assert Loaded({"k=1/a.csv": "a\n1\n", "k=2/a.csv": "a\n1\n"}).contract.on_duplicate == "hold"


def test_the_last_value_of_the_last_file_counts(monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 1 << 10)
    body = "".join(f"{n},{n}.5,2026-03-04,{n}\n" for n in range(5000))
    loaded = Loaded({"1.csv": f"a,price,c,d\n{body}", "2.csv": f"A,Price,C,D\n{body}x,0.125,2026-03-04T10:00Z,?\n"})
    assert loaded.types == {"a": "string", "price": "decimal(18,3)", "c": "timestamp", "d": "bigint"}


def test_namibia_is_not_made_null():
    loaded = Loaded({"a.csv": "country,people\nNA,3\nDE,NA\n"})
    assert loaded.values("country") == ["DE", "NA"]


def test_titles_and_footers_are_left_out():
    loaded = Loaded({"a.csv": "Sales by shop,,\n\nshop,sold,left\na,1,2\nb,3,4\nTotal,4,6\nMade on a Monday\n"})
    assert (loaded.source.skip_footer, loaded.values("sold")) == (2, [1, 3])


@pytest.mark.parametrize("last", ["Total Energies,3,4", "c,,", "New York City,5,6"])
def test_a_last_record_is_not_taken_for_a_footer(last):
    assert len(Loaded({"a.csv": f"shop,sold,left\na,1,2\n{last}\n"}).rows) == 2


def test_a_damaged_record_is_reported_rather_than_skipped(tmp_path, capsys):
    landing = land(tmp_path, {"a.csv": "a,b,c\n1,2,3\n4,5,6\n7,8"})
    assert run(["infer", str(landing / "a.csv")]) == 3
    out, err = capsys.readouterr()
    assert "skip_footer" not in out and "line 4 has 2 fields" in err


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("1,a\n2,b\n", [{"column_1": 1, "column_2": "a"}, {"column_1": 2, "column_2": "b"}]),
        ("a,a\n1,2\n", [{"a": 1, "a_2": 2}]),
        (",a,\n0,x,\n", [{"column": 0, "a": "x"}]),
        (",a,,b\n0,1,x,2\n", [{"column_1": 0, "a": 1, "column_3": "x", "b": 2}]),
        ("name,2025,2026\nx,1,2\n", [{"name": "x", "_2025": 1, "_2026": 2}]),
        ("A,a,%,orderID\n1,2,3,4\n", [{"a_2": 1, "a": 2, "column": 3, "order_id": 4}]),
        ("sep=|\na|b\n1,5|x\n", [{"a": 1.5, "b": "x"}]),
        ("a\tb\nx, y\t1\n", [{"a": "x, y", "b": 1}]),
        ('a,b\n"say \\"hi\\"",1\n', [{"a": 'say "hi"', "b": 1}]),
        ('a,b\n"5 disk,1\n', [{"a": '"5 disk', "b": 1}]),
        ("name\nSmith\n", [{"name": "Smith"}]),
        ('no,null,_rescued,"a: #b\n\x1b[0m"\nw,x,y,z\n', [{"no": "w", "null": "x", "rescued": "y", "a_b_0m": "z"}]),
    ],
)
def test_odd_headers_and_dialects_load(text, rows):
    assert Loaded({"a.csv": text}).rows == rows


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16", "utf-16-le"])
def test_the_encoding_is_found(encoding):
    assert Loaded({"a.csv": "größe;b\nKöln €;1\n".encode(encoding)}).rows == [{"größe": "Köln €", "b": 1}]


def zipped(data):
    with zipfile.ZipFile(sink := io.BytesIO(), "w") as archive:
        archive.writestr("inner.csv", data)
    return sink.getvalue()


@pytest.mark.parametrize(
    ("name", "pack"), [("a.csv.gz", gzip.compress), ("a.CSV.bz2", bz2.compress), ("a.zip", zipped), ("a.dat", bytes)]
)
def test_packed_and_oddly_named_files_load(name, pack):
    assert Loaded({name: pack(b"a,b\n1,x\n")}).rows == [{"a": 1, "b": "x"}]


def test_json_gets_structs_arrays_and_maps():
    records = [
        {
            "userId": n,
            "where": {"Lat Deg": 1.5, "tags": ["a"]},
            "scores": {f"u{n}00": {"n": n}},
            "code": "12",
            "any": any_,
        }
        for n, any_ in enumerate([1, {"a": 1}, [2]])
    ]
    assert Loaded({"a.jsonl": lines(*records)}).types == {
        "user_id": "bigint",
        "where": "struct<lat_deg:double,tags:array<string>>",
        "scores": "map<string,struct<n:bigint>>",
        "code": "string",
        "any": "string",
    }


def test_more_keys_than_a_table_may_have_columns_make_a_map():
    loaded = Loaded({"a.jsonl": lines(*({"m": {f"k{n}": n}} for n in range(11_000)))})
    assert loaded.types == {"m": "map<string,bigint>"}


def test_times_of_two_formats_in_one_struct_stay_as_written():
    loaded = Loaded({"a.jsonl": lines({"s": {"created": 1772618400, "day": "2026-03-04"}})})
    assert loaded.types == {"s": "struct<created:bigint,day:date>"}


def test_an_envelope_is_opened_but_a_record_with_a_list_is_not():
    envelope = json.dumps({"meta": {"links": [{"a": 1}]}, "page": {"shops": [{"id": 1}, {"id": 2}]}})
    assert Loaded({"a.json": envelope}).source.records == "page.shops"
    assert Loaded({"a.json": envelope}, records="").source.records is None
    assert Loaded({"a.json": json.dumps({"order_id": 1, "items": [{"n": 1}, {"n": 2}]})}).source.records is None


def written(write, table):
    write(table, sink := pa.BufferOutputStream())
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize(("name", "write"), [("a.parquet", pq.write_table), ("a.orc", pyarrow.orc.write_table)])
def test_typed_files_keep_their_types(name, write):
    table = pa.table(
        {
            "Small One": pa.array([1], pa.int16()),
            "text": ["12"],
            "money": pa.array([Decimal("1.5")], pa.decimal128(9, 3)),
            "m": pa.array([[(1, [2.5])]], pa.map_(pa.int32(), pa.list_(pa.float32()))),
            "s": [{"A b": date(2026, 3, 4)}],
        }
    )
    assert Loaded({name: written(write, table)}).types == {
        "small_one": "smallint",
        "text": "string",
        "money": "decimal(9,3)",
        "m": "map<int,array<float>>",
        "s": "struct<a_b:date>",
    }


def test_types_that_no_table_has_or_that_differ_between_files_are_widened():
    one = {"u": pa.array([2**64 - 1], pa.uint64()), "ns": pa.array([1], pa.timestamp("ns")), "n": pa.array([1], "i4")}
    two = {"clock": pa.array([1], pa.time64("us")), "n": [2**40], "nothing": pa.nulls(1)}
    loaded = Loaded({f"{n}.parquet": written(pq.write_table, pa.table(each)) for n, each in enumerate([one, two])})
    assert list(loaded.types.values()) == ["decimal(20,0)", "timestamp_ntz", "bigint", "string", "string"]


def test_a_value_that_no_type_holds_is_reported(tmp_path):
    table = pa.table({"at": pa.array([0, 1 << 61], pa.timestamp("us", "UTC"))})
    draft = infer([land(tmp_path, {"a.parquet": written(pq.write_table, table)})])
    assert "at: timestamp\n" in draft.yaml and draft.warnings == ("at has 1 value that no type holds. Expect rejects.",)


def test_avro_keeps_its_logical_types():
    money = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    fields = [
        {"name": "day", "type": {"type": "int", "logicalType": "date"}},
        {"name": "paid", "type": ["null", money]},
    ]
    row = {"day": date(2026, 3, 4), "paid": Decimal("1.50")}
    fastavro.writer(sink := io.BytesIO(), {"type": "record", "name": "r", "fields": fields}, [row])
    assert Loaded({"a.avro": sink.getvalue()}).rows == [row]


def test_folders_become_columns_and_the_glob_finds_later_files():
    loaded = Loaded({f"sales/dt=2026-03-0{n}/shop=0{n}/part-{n}.csv": f"a\n{n}\n" for n in (1, 2)})
    assert loaded.source.path == "sales/dt=*/shop=*/part-*.csv"
    assert loaded.types == {"a": "bigint", "dt": "date", "shop": "string"}
    assert loaded.contract.sort_by == ("dt",)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"a.csv": " \n"}, "is empty"),
        ({"a.json": "[]"}, "nothing to draft"),
        ({"a.json": '[{"a": 1}, {"a"'}, "a.json: line 1"),
        ({"a.parquet": "PAR1 no"}, "cannot be read as parquet"),
        ({"a.csv.gz": "plain"}, "gzip data"),
        ({"a.xlsx": b"PK\x03\x04\0\0\0"}, "saved as CSV"),
        ({"a.csv": "a\n1\n", "b.json": "{}"}, "in one format"),
        ({"a.csv": "a,b\n1,2\n", "b.csv": "1,2\n3,4\n"}, "differ in their header"),
    ],
)
def test_bad_input_gets_a_clear_error(files, words, tmp_path):
    with pytest.raises(UsageError, match=words):
        infer([land(tmp_path, files)])


SPELLINGS = (
    "1|-2|007|1.5|1,5|1.234|1,234|1 000|(3.10)|$4|1e400|1e3|NaN|NA|-|NULL|| |true|N|2026-03-04|03/04/2026|13/04/2026|"
    "4.3.26|2026-03-04 10:00|2026-03-04T10:00:00.1234567Z|20260304|1772618400|[1]|{}|x|99999999999999999999"
)
TEXTS = st.sampled_from(SPELLINGS.split("|"))
NAMES = st.sampled_from(["a", "A", "a b", "price", "created_at", "%", "", "1", "_source_file", "ä", "a.b", "tags"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXTS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=4,
)


@given(st.lists(st.lists(TEXTS, min_size=3, max_size=3), min_size=1, max_size=3), st.sampled_from(",;\t"))
def test_any_csv_loads_under_its_draft(rows, delimiter):
    body = [[number, *row] for number, row in enumerate(rows)]
    assert len(Loaded({"a.csv": as_csv([["id", "price", "created_at", "v"], *body], delimiter)}).rows) == len(rows)


@given(st.lists(st.dictionaries(NAMES, VALUES, min_size=1, max_size=3), min_size=1, max_size=3))
def test_any_json_loads_under_its_draft(records):
    assert len(Loaded({"a.json": json.dumps(records)}).rows) == len(records)
