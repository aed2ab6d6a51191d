import json

import pytest
from projects import MERGE

from lakewright import ContractError, TableError
from lakewright.landing import limits

HEAD = "id,v,seq,op\n"


def test_ties_go_to_the_later_path_then_the_later_line_whatever_arrives_first(t):
    t.declare(**MERGE).load({"10.csv": HEAD + "1,a,1,U\n1,b,1,U\n2,a,,U\n"})
    t.load({"9.csv": HEAD + "1,c,1,U\n2,c,0,U\n"})
    assert t.rows("id", "v", "_source_line") == [[1, "b", 3], [2, "c", 3]]
    t.sound()


def test_records_on_one_json_line_keep_their_order(delta, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 100)
    records = [{"id": n % 2, "v": str(9 - n // 10), "seq": 1, "op": str(n)} for n in range(100)]
    delta.declare(**MERGE).load({"a.json": json.dumps(records)})
    assert delta.rows("op") == [["98"], ["99"]]


def test_only_files_with_a_superseded_row_are_rewritten(t):
    t.declare(**MERGE).load({"a.csv": HEAD + "1,a,1,I\n3,a,1,I\n2,b,1,I\n9,c,1,I\n"})
    before = t.data_files()
    report = t.load({"b.csv": HEAD + "1,d,2,U\n2,b,0,U\n3,a,0,U\n"})
    assert (len(before & t.data_files()), report.removed_rows) == (2, 3)
    assert t.rows("id", "v") == [[1, "d"], [2, "b"], [3, "a"], [9, "c"]]
    assert t.strays() <= before


def test_a_delete_needs_only_its_key_and_a_null_key_is_a_reject(t):
    columns = MERGE["columns"] | {"v": {"type": "string", "required": True}}
    t.declare(**MERGE | {"columns": columns}, max_rejected=1).load({"a.csv": HEAD + "1,a,1,I\n2,a,1,I\n"})
    report = t.load({"b.csv": HEAD + "1,,2,D\n,a,1,I\n"})
    assert (t.ids(), report.rejected) == ([2], 1)
    t.sound()


def test_deletes_are_remembered_in_a_bounded_number_of_files(delta):
    delta.declare(**MERGE)
    for number in range(12):
        delta.load({f"d{number}.csv": HEAD + f"{number},,5,D\n"})
    delta.load({"late.csv": HEAD + "".join(f"{number},a,4,U\n" for number in range(13))})
    assert delta.ids() == [12]
    assert len(delta.snapshot().ledger.tombstones) <= 8


@pytest.mark.parametrize("correction", ["3,b,1,I\n2,,2,D\n", "1,b,0,U\n2,,2,D\n", "1,b,2,U\n"])
def test_a_correction_that_takes_something_back_needs_a_full_reload(t, correction):
    t.declare(**MERGE, on_change="replace").load(
        {"a.csv": HEAD + "1,a,1,I\n2,a,1,I\n", "b.csv": HEAD + "1,b,2,U\n2,,2,D\n"}
    )
    report = t.load({"b.csv": HEAD + correction})
    assert "--reload" in report.held[0].reason
    assert t.rows("id", "v") == [[1, "b"]]
    t.ingest(reload=True)
    expected = {"3": [[1, "a"], [3, "b"]], "1": [[1, "a"]] if "D" in correction else [[1, "b"], [2, "a"]]}
    assert t.rows("id", "v") == expected[correction[0]]
    t.sound()


def test_a_rebuild_needs_every_delivery(delta):
    delta.declare(**MERGE).load({"a.csv": HEAD + "1,a,1,I\n", "b.csv": HEAD + "2,a,1,I\n"})
    with pytest.raises(TableError, match=r"a\.csv"):
        delta.load({"a.csv": None}, reload=True)
    assert delta.ids() == [1, 2]


def test_another_key_or_mode_needs_a_rebuild(t):
    t.declare(columns=MERGE["columns"], partition_by=["v"]).load({"a.csv": HEAD + "1,a,1,I\n1,b,2,U\n"})
    with pytest.raises(ContractError, match="--reload"):
        t.declare(**MERGE).ingest()
    t.ingest(reload=True)
    assert t.rows("id", "v") == [[1, "b"]]
    t.sound()
    with pytest.raises(ContractError, match="--reload"):
        t.declare(key=["id", "v"]).ingest()


def test_a_renamed_and_widened_key_keeps_its_deletes(t):
    t.declare(**MERGE).load({"a.csv": HEAD + "1,,5,D\n2,a,1,I\n"})
    columns = {"k": {"type": "bigint", "aliases": ["id"]}, "v": "string", "seq": "int", "op": "string"}
    t.declare(columns=columns, key=["k"]).migrate()
    t.load({"b.csv": HEAD + "1,a,4,U\n2,b,2,U\n"})
    assert t.rows("k", "v") == [[2, "b"]]


@pytest.mark.parametrize(
    ("type_", "keys"),
    [
        ("string", ["a'b", "A'B"]),
        ("decimal(30,2)", ["1.5", "2"]),
        ("timestamp", ["2026-03-04 10:00:00.000001", "2026-03-04 10:00"]),
        ("date", ["2026-03-04", "0001-01-01"]),
        ("boolean", ["y", "n"]),
        ("binary", ["a", "b"]),
    ],
)
def test_keys_of_any_type(delta, type_, keys):
    delta.declare(columns={'k"': type_, "at": "int"}, mode="merge", key=['k"'])
    delta.load({"a.csv": f"k,at\n{keys[0]},1\n{keys[1]},2\n"})
    delta.load({"b.csv": f"k,at\n{keys[0]},3\n"})
    assert delta.rows("at") == [[2], [3]]
