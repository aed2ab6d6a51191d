import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lakewright import ContractError, Project, TableError, UsageError
from lakewright.landing import limits
from lakewright.operations import ingest, load_step

WINDOW = {"path": "**/*.csv", "window": {"pattern": "%Y-%m-%d", "start": "2026-03-01"}}


def test_every_type_survives(t):
    values = {
        "boolean": ("true", True),
        "tinyint": ("-128", -128),
        "smallint": ("32767", 32767),
        "int": ("1", 1),
        "bigint": ("9007199254740993", 2**53 + 1),
        "float": ("0.5", 0.5),
        "double": ("0.1", 0.1),
        "decimal(5,2)": ("-1.5", Decimal("-1.5")),
        "decimal(38,10)": ("1" * 28, Decimal("1" * 28)),
        "string": ('"é"', "é"),
        "binary": ('"ab"', b"ab"),
        "date": ('"0001-01-01"', date(1, 1, 1)),
        "timestamp": ('"2026-03-04T10:00:00.000001+01:00"', datetime(2026, 3, 4, 9, 0, 0, 1, UTC)),
        "timestamp_ntz": ('"9999-12-31 23:59"', datetime(9999, 12, 31, 23, 59)),
        "array<struct<d:decimal(4,1),m:map<date,array<tinyint>>>>": (
            '[null,{"d":1.5,"m":{"2026-03-04":[1,null]}}]',
            [None, {"d": Decimal("1.5"), "m": {date(2026, 3, 4): [1, None]}}],
        ),
    }
    t.declare(columns={f"c{number}": type_ for number, type_ in enumerate(values)})
    record = ",".join(f'"c{number}":{text}' for number, (text, _) in enumerate(values.values()))
    t.load({"a.jsonl": f"{{{record}}}\n{{}}\n"})
    assert t.rows()[1] == [value for _, value in values.values()]
    # PyIceberg's reader gives an empty list for a null list of structs, so the nulls are read from the file.
    [path] = t.data_files()
    assert pq.read_table(t.folder / path).to_pylist()[1] == dict.fromkeys(t.arrow().column_names) | {
        "_source_file": "a.jsonl"
    }
    assert t.sound().deliveries_compared == 1


def test_many_blocks_and_files_give_each_row_once_in_sorted_files(t, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 1 << 14)
    t.declare(columns={"id": "int", "p": "string"}, partition_by=["p", "bucket(2, id)"], sort_by=["id"])
    rows = [f"{n * 7919 % 30_000},{'abc'[n % 3]}\n" for n in range(30_000)]
    report = t.load({"big.csv": "id,p\n" + "".join(rows[5:])} | {f"{n}.csv": f"id,p\n{rows[n]}" for n in range(5)})
    assert (report.rows, t.ids(), len(t.data_files())) == (30_000, list(range(30_000)), 6)
    for path in t.data_files():
        ids = pq.ParquetFile(t.folder / path).read()["id"].to_pylist()
        assert ids == sorted(ids)
    t.sound()


def test_a_second_run_and_a_touched_file_commit_nothing(t):
    assert t.load({"a.csv": "id\n1\n"}).version is not None
    assert t.ingest().version is None
    assert t.load({"a.csv": "id\n1\n"}).version is None
    assert t.ids() == [1]


def test_touched_files_are_recorded_with_the_next_load(delta):
    delta.load({"a.csv": "id\n1\n"})
    delta.load({"a.csv": "id\n1\n", "b.csv": "id\n2\n"})
    [entry] = delta.snapshot().ledger.find("name", ["a.csv"])
    assert entry.mtime_ns == (delta.root / "landing/a.csv").stat().st_mtime_ns


def test_a_held_file_stops_no_other_and_leaves_nothing(t, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 64)
    report = t.load({"a.csv": "id\n" + "1\n" * 300 + "x\n" * 9, "b.csv": "id\n2\n"})
    assert "line 302, id" in str(report.held[0])
    assert (t.ids(), t.strays(), report.needs_attention) == ([2], set(), True)
    assert t.status().held == report.held
    assert t.declare(max_rejected=9).status().ready == ("a.csv",)
    assert (t.ingest().rejected, t.status().held) == (9, ())


def test_a_dry_run_does_all_but_commit(t):
    report = t.declare(max_rejected=1).load({"a.csv": "id\n1\nx\n", "b.csv": "id\ny\nz\n"}, dry_run=True)
    assert (report.rows, report.rejected, len(report.held), report.version) == (1, 1, 1, None)
    assert not t.folder.exists()


def test_which_files_are_deliveries(delta):
    source = {"path": "in/**/*.csv", "ready_marker": "_SUCCESS"}
    names = ["in/a.CSV", "in/x/b.csv", "in/_tmp/c.csv", "in/.d.csv", "in/e.csv.part", "f.csv", "in/g.txt"]
    files = {name: f"id\n{number}\n" for number, name in enumerate(names)} | {"in/_SUCCESS": "", "in/h.csv": ""}
    report = delta.declare(source=source).load(files)
    assert (delta.ids(), [note.path for note in report.waiting]) == ([0], ["in/h.csv", "in/x/b.csv"])


def test_a_young_file_waits(delta):
    delta.declare(source={"path": "*", "min_age": "1h"}).land({"old.csv": "id\n1\n"})
    (delta.root / "landing/new.csv").write_text("id\n2\n")
    assert ([note.path for note in delta.ingest().waiting], delta.ids()) == (["new.csv"], [1])


def test_a_file_that_grew_heals_its_cut_line_and_its_reject(t):
    t.declare(columns={"id": "int", "n": "int"}, max_rejected=1).load({"a.csv": "id,n\n1,1\n2"})
    t.load({"a.csv": "id,n\n1,1\n2,2\n"})
    assert (t.rows(), t.rejects().total) == ([[1, 1], [2, 2]], 0)


def test_a_correction_rewrites_only_the_files_that_hold_its_rows(t):
    t.declare(columns={"id": "int", "p": "int"}, partition_by=["p"], on_change="replace")
    t.load({"a.csv": "id,p\n1,1\n2,2\n", "b.csv": "id,p\n3,1\n", "c.csv": "id,p\n4,2\n5,3\n"})
    before = t.data_files()
    report = t.load({"b.csv": "id,p\n30,4\n"})
    assert (t.ids(), report.removed_rows, len(before & t.data_files())) == ([1, 2, 4, 5, 30], 1, 2)
    t.sound()


@pytest.mark.parametrize("broken", ["id\nx\n", "\n", "nothing\n1\n"])
def test_a_broken_correction_keeps_the_old_rows(delta, broken):
    delta.declare(on_change="replace", max_rejected="100%").load({"a.csv": "id\n1\n"})
    assert (len(delta.load({"a.csv": broken}).held), delta.ids()) == (1, [1])


def test_later_deliveries_are_numbered_and_a_swap_touches_only_the_latest(delta):
    delta.declare(on_change="append")
    for text in ("id\n1\n", "id\n2\n", "id\n2\n3\n"):
        delta.load({"a.csv": text})
    delta.ingest(reload=True)
    assert delta.rows("id", "_source_file") == [[1, "a.csv"], [2, "a.csv#2"], [3, "a.csv#2"]]


def test_duplicates(delta):
    assert "on_duplicate" in delta.load({"9.csv": "id\n1\n", "10.csv": "id\n1\n"}).held[0].reason
    assert [note.path for note in delta.declare(on_duplicate="skip").ingest().skipped] == ["10.csv"]
    delta.load({"e1.csv": "id\n", "e2.csv": "id\n", "10.csv": "id\n2\n"})
    assert delta.ids() == [1, 2]


def test_a_rotated_file_is_no_duplicate_of_the_one_it_replaces(delta):
    delta.declare(on_change="replace", on_duplicate="skip").load({"log.csv": "id\n1\n"})
    delta.load({"log.csv": "id\n2\n", "log.1.csv": "id\n1\n"})
    assert delta.ids() == [1, 2]


def test_dismissing_a_changed_file_keeps_its_rows(delta):
    delta.load({"a.csv": "id\n1\n"})
    assert delta.load({"a.csv": "id\n2\n"}).held
    assert delta.dismiss(["landing/a.csv"]).files == ("a.csv",)
    assert (delta.ingest(reload=True).held, delta.ids()) == ((), [1])
    delta.declare(on_change="replace").load({"a.csv": "id\n3\n"})
    assert (delta.ids(), delta.ingest().version) == ([3], None)
    with pytest.raises(UsageError, match="no landing file"):
        delta.dismiss(["b.csv"])


@pytest.mark.parametrize(
    ("tier", "first", "held"),
    [
        ("string", "id,tier\n1,a\n", True),
        ("string", "id,tier,level\n1,a,b\n", False),
        ({"type": "string", "default": None}, "id,tier\n1,a\n", False),
        ({"type": "string", "default": "x"}, "id\n1\n", False),
        ({"type": "string", "default": "x"}, "id,tier\n1,a\n", True),
    ],
)
def test_a_likely_rename_is_held(delta, tier, first, held):
    delta.declare(columns={"id": "int", "tier": tier}).load({"a.csv": first})
    report = delta.load({"b.csv": "id,level\n2,b\n"})
    assert "aliases" in report.held[0].reason if held else report.loaded[0].missing == ("tier",)


def test_a_missing_required_column_holds_the_file(delta):
    delta.declare(columns={"id": "int", "n": {"type": "int", "required": True}}, max_rejected="100%")
    report = delta.load({"a.csv": "id\n1\n", "b.jsonl": '{"id":1}'})
    assert ["`n` is missing" in note.reason for note in report.held] == [True, True]


def test_a_bad_default_is_a_contract_error(delta):
    with pytest.raises(ContractError, match=r"line \d+, columns.id.default"):
        delta.declare(columns={"id": {"type": "int", "default": "x"}}).ingest()


def test_an_empty_partition_value_is_a_reject(t):
    t.declare(columns={"id": "int", "p": "string"}, partition_by=["p"], max_rejected=1)
    assert (t.load({"a.csv": 'id,p\n1,""\n2,\n'}).rejected, t.rows()) == (1, [[2, None]])


def test_a_backfill_keeps_to_its_window_and_to_the_files_that_are_there(t):
    t.declare(source=WINDOW).load({f"2026-03-0{day}/{x}.csv": f"id\n{day}{x}\n" for day in (1, 2, 3) for x in (1, 2)})
    changed = {"2026-03-02/1.csv": "id\n5\n", "2026-03-02/2.csv": None, "2026-03-03/1.csv": "id\n6\n"}
    t.load(changed, start=date(2026, 3, 2), end=date(2026, 3, 2), reload=True)
    assert t.ids() == [5, 11, 12, 22, 31, 32]
    assert "states no date" in t.load({"x.csv": "id\n1\n"}, end=date(2026, 3, 1)).held[0].reason


def set_clock(monkeypatch, year):
    monkeypatch.setattr(load_step, "datetime", SimpleNamespace(now=lambda zone: datetime(year, 1, 1, tzinfo=zone)))


def interrupt_reload(table, monkeypatch):
    """Stop it after two of its four files."""
    table.load({f"{n}.csv": f"id\n{n}\n" for n in range(4)})
    monkeypatch.setattr(ingest, "STEP_FILES", 1)
    real, calls = load_step.publish, []

    def publish(*arguments):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(load_step, "publish", publish)
    with pytest.raises(KeyboardInterrupt):
        table.ingest(reload=True)


@pytest.mark.parametrize("year", [2001, 2999])
def test_an_interrupted_reload_goes_on_where_it_stopped_whatever_the_clock(t, monkeypatch, year):
    set_clock(monkeypatch, year)
    interrupt_reload(t, monkeypatch)
    assert [each.name for each in t.ingest(reload=True).loaded] == ["2.csv", "3.csv"]
    assert (len(t.ingest(reload=True).loaded), t.ids()) == (4, [0, 1, 2, 3])


def test_a_reload_after_another_tools_delete_reads_what_an_interrupted_one_had_done(t, monkeypatch):
    interrupt_reload(t, monkeypatch)
    t.library().delete("id = 0")
    assert (len(t.ingest(reload=True).loaded), t.ids()) == (4, [0, 1, 2, 3])


@pytest.mark.parametrize("mode", ["append", "replace"])
def test_a_reload_reads_a_file_that_was_loaded_by_a_clock_that_is_ahead(t, monkeypatch, mode):
    with monkeypatch.context() as ahead:
        set_clock(ahead, 2999)
        t.declare(columns={"s": "string"}, mode=mode).load({"a.csv": "s\n$x\n"})
    t.declare(columns={"s": {"type": "string", "trim": "$"}}).ingest(reload=True)
    assert t.rows() == [["x"]]


def test_replace_mode_is_exactly_the_files_or_stays_as_it_is(t):
    t.declare(mode="replace").load({"a.csv": "id\n1\n", "b.csv": "id\n2\n"})
    for change in ({"a.csv": None, "c.csv": "id\nx\n", "d.csv": "id\n4\n"}, {"c.csv": ""}, {"c.csv": " \n"}):
        assert (t.load(change).version, t.ids()) == (None, [1, 2])
    assert (t.load({"c.csv": "id\n3\n"}).removed_rows, t.ids()) == (1, [2, 3, 4])
    assert t.land({"b.csv": None}).backlog().gone == ("b.csv",)
    assert (t.ingest().removed_rows, t.ids()) == (1, [3, 4])
    assert (t.load({"c.csv": None, "d.csv": None}).version, t.ids()) == (None, [3, 4])
    t.sound()


def test_latest_counts_digits_as_numbers(delta):
    delta.declare(mode="replace", source={"path": "*", "latest": True})
    delta.load({"9.csv": "id\n9\n", "10.csv": "id\n10\n"})
    assert (delta.ids(), delta.status().ready) == ([10], ())
    delta.load({"11.csv": "id\nx\n"})
    delta.dismiss(["11.csv"])
    assert (delta.ingest().needs_attention, delta.ids()) == (False, [10])


def parquet(**columns):
    pq.write_table(pa.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "data", "lines"),
    [
        ("a.csv", 'Title\nn;id\n"1.234";1\n"x\ny";2\n1.234;NA\n2,5;4\n', [4]),
        ("a.json", '[\n{"id":1,"n":1234},\n{"id":2,\n"n":"x"},{"id":\n"NA","n":1234},{"id":4,"n":2.5}]', [3]),
        ("a.parquet", parquet(id=["1", "2", "NA", "4"], n=["1234", "x", "1234", "2.5"]), [2]),
    ],
    ids=["csv", "json", "parquet"],
)
def test_replay_loads_the_mended_rejects_once_without_their_file(t, name, data, lines):
    t.declare(columns={"id": "int", "n": "decimal(9,1)"}, max_rejected=2).load({name: data})
    t.land({name: None}).declare(source={"path": "*", "null_values": ["NA"]})
    assert (t.replay().rows, t.replay().version) == (1, None)
    assert t.rows() == [[1, 1234], [4, Decimal("2.5")], [None, 1234]]
    assert [reject.line for reject in t.rejects().rejects] == lines
    t.sound()


def test_dismissed_rejects_are_erased(t):
    t.declare(max_rejected=2).load({"a.csv": "id\n1\nsecret\nx\n"})
    assert [(group.column, group.count) for group in t.rejects(limit=1).groups] == [("id", 2)]
    assert t.dismiss(["*.csv"], rejects=True).rejects == 2
    assert (t.rejects().total, list(t.folder.glob("_lakewright/rejects/*"))) == (0, [])
    t.sound()


def test_a_frame_goes_through_the_same_path(t):
    t.declare(source=None, max_rejected=1)
    assert t.write(pa.table({"id": [1.0, 1.5], "x": ["a", "b"]}), delivery="day").rejected == 1
    assert t.rows("id", "_rescued") == [[1, {"x": "a"}]]
    t.write({"id": [2]}, delivery="day")
    t.write({"id": [3]})
    assert (t.ids(), t.rejects().total) == ([2, 3], 0)
    assert t.read(columns=["id"], where="id > 2") == pa.table({"id": pa.array([3], pa.int32())})
    t.declare(mode="replace").write({"id": [4]})
    assert t.ids() == [4]
    t.sound()


def test_status_and_history(t):
    assert t.declare(freshness="1h").status().overdue
    t.load({"a.csv": "id\n1\n2\n"})
    status, history = t.land({"b.csv": "id\n3\n"}).status(), t.history()
    assert (status.rows, status.ready, status.needs_attention) == (2, ("b.csv",), False)
    assert (history.commits[0].summary["rows"], history.files[0].version) == (2, status.version)
    assert "migrate" in t.declare(columns={"id": "string"}).status().problem


def test_an_unknown_table_is_named(delta):
    with pytest.raises(UsageError, match=r"assets/tt\.yaml"):
        Project(delta.root).ingest("tt")


def test_no_reader_skips_a_nan(t):
    t.declare(columns={"id": "int", "f": "double"}).load({"a.csv": "id,f\n1,1.0\n2,NaN\n"})
    table = t.library()
    found = (
        pa.table(table.scan(["id"], "f != 1.0").read_all())
        if t.format == "delta"
        else table.scan("f != 1.0").to_arrow()
    )
    assert found["id"].to_pylist() == [2]


def test_without_an_order_rows_keep_that_of_their_files(delta, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 1 << 12)
    ids = [n * 7919 % 50_000 for n in range(50_000)]
    delta.load({"a.csv": "id\n" + "\n".join(map(str, ids))})
    assert delta.read()["id"].to_pylist() == ids


def test_repetitive_text_inside_nested_columns_survives(t, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 1 << 19)
    columns = {"id": "int", "c": "struct<a:string>", "m": "map<string,array<string>>"}
    records = [
        {
            "id": n,
            "c": {"a": f"{n if n > 25_000 else n // 500}"} if n % 7 else None,
            "m": {f"k{n % 3}": ["x", None][: n % 3]},
        }
        for n in range(30_000)
    ]
    t.declare(columns=columns, partition_by=["bucket(2, id)"], sort_by=["id"])
    t.load({"a.jsonl": "\n".join(map(json.dumps, reversed(records)))})
    assert sorted(t.rows()) == [list(record.values()) for record in records]
    t.sound()


def test_a_reload_mends_another_tools_overwrite(t):
    t.load({"a.csv": "id\n1\n", "b.csv": "id\n2\n"})
    t.library().delete()
    with pytest.raises(TableError, match="--reload"):
        t.ingest()
    t.load({"b.csv": None}, reload=True)
    t.sound()
    t.load({"b.csv": "id\n2\n"})
    assert t.ids() == [1, 2]
