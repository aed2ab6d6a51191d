"""Features that are right alone and must stay right together."""

import gzip
from datetime import date, timedelta

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from projects import MERGE

from lakewright import ContractError, TableError, UsageError
from lakewright.engines.local import LocalEngine

HEAD = "id,v,seq,op\n"


@pytest.fixture
def meanwhile(monkeypatch):
    """Run something just before or after the next operation has staged its rows."""

    def arrange(interruption, before=False):
        real = LocalEngine.stage

        def stage(*arguments):
            monkeypatch.setattr(LocalEngine, "stage", real)
            return (interruption(), real(*arguments))[1] if before else (real(*arguments), interruption())[0]

        monkeypatch.setattr(LocalEngine, "stage", stage)

    return arrange


def adopted(t, **columns):
    write_deltalake(t.folder, pa.table({name: pa.array(values, pa.int32()) for name, values in columns.items()}))
    t.declare(columns=dict.fromkeys(columns, "int"))
    assert "adopt" in t.verify().findings[0].problem
    t.adopt()
    return t


def test_a_dismissed_snapshot_that_is_sent_again_does_not_empty_the_table(delta):
    delta.declare(mode="replace", source={"path": "*", "latest": True}).load({"1.csv": "id\n1\n"})
    delta.land({"2.csv": "id\nx\n"}).dismiss(["2.csv"])
    delta.load({"2.csv": "id\nx\n"})
    assert delta.ids() == [1]
    delta.load({"2.csv": "id\n2\n"})
    assert delta.ids() == [2]


def test_a_replace_run_that_is_overtaken_keeps_the_newer_file(delta, meanwhile):
    delta.declare(mode="replace").land({"1.csv": "id\n1\n"})
    meanwhile(lambda: delta.load({"2.csv": "id\n2\n"}))
    delta.ingest()
    assert delta.ids() == [1, 2]


def test_replace_mode_drops_earlier_deliveries_and_says_so_in_a_dry_run(delta):
    delta.declare(on_change="append").load({"a.csv": "id\n1\n"})
    delta.load({"a.csv": "id\n2\n"})
    assert "a.csv leave" in delta.declare(mode="replace", on_change=None).ingest(dry_run=True).notes[0]
    delta.ingest()
    assert delta.ids() == [2]


def test_what_an_earlier_system_loaded_is_not_doubled(delta):
    adopted(delta, id=[1, 2]).land({"a.csv": "id\n1\n2\n"}).dismiss(["a.csv"])
    report = delta.declare(on_change="replace").load({"a.csv": "id\n1\n2\n3\n", "a (1).csv": "id\n1\n2\n"})
    assert (len(report.held), delta.ids()) == (2, [1, 2])
    with pytest.raises(UsageError, match="replace mode"):
        delta.declare(mode="replace").dismiss(["a.csv"])


def test_a_rebuild_does_not_lose_adopted_rows(delta):
    adopted(delta, id=[1, 2, 3, 3], n=[0] * 4).declare(mode="merge", key=["id"]).load({"a.csv": "id,n\n2,5\n"})
    assert "rollback" in delta.load({"a.csv": "id,n\n4,5\n"}, reload=True).held[0].reason
    assert delta.ids() == [1, 2, 3, 3]
    assert "more than one row" in delta.verify().findings[0].problem


def test_duplicates_are_found_under_a_changed_contract_and_another_packing(delta):
    delta.load({"2026-03-04/a.csv": "id\n1\n"})
    delta.declare(source={"path": "**/*", "window": {"pattern": "%Y-%m-%d", "start": "2026-01-01"}})
    report = delta.load({"2026-03-04/b.csv": "id\n1\n", "2026-03-04/a.csv.gz": gzip.compress(b"id\n1\n")})
    assert (len(report.held), delta.ids()) == (2, [1])


def test_the_loaded_bytes_after_a_dismissed_version_are_no_new_delivery(delta):
    delta.declare(on_change="append").load({"a.csv": "id\n1\n"})
    delta.land({"a.csv": "id\nx\n"}).dismiss(["a.csv"])
    delta.load({"a.csv": "id\n1\n"})
    assert delta.ids() == [1]
    delta.load({"a.csv": "id\n2\n"})
    delta.load({"a.csv": "id\n1\n"})
    delta.load({"a.csv": "id\n3\n"}, reload=True)
    assert delta.ids() == [1, 2, 3]


def test_a_load_under_an_old_key_does_not_follow_a_rebuild(delta, meanwhile):
    delta.declare(**MERGE).load({"a.csv": HEAD + "1,a,1,U\n1,b,2,U\n2,a,1,D\n"})
    meanwhile(lambda: delta.land({"b.csv": None}).declare(key=["id", "v"]).ingest(reload=True))
    with pytest.raises(ContractError, match="--reload"):
        delta.load({"b.csv": HEAD + "1,c,3,U\n"})
    assert delta.rows("id", "v") == [[1, "a"], [1, "b"]]


def test_a_merge_that_vacuum_overtakes_starts_again(t, meanwhile):
    t.declare(**MERGE).load({"a.csv": HEAD + "1,a,1,U\n"})
    t.load({"b.csv": HEAD + "2,a,1,U\n"})
    meanwhile(lambda: (t.optimize(), t.vacuum(retention=timedelta(0))))
    t.load({"c.csv": HEAD + "1,b,2,U\n"})
    assert t.rows("id", "v") == [[1, "b"], [2, "a"]]


def test_remembered_deletes_bar_a_change_of_the_sequences_type(delta):
    delta.declare(**MERGE).load({"a.csv": HEAD + "1,a,1,D\n"})
    with pytest.raises(ContractError, match="remembered deletes"):
        delta.declare(columns=MERGE["columns"] | {"seq": "smallint"}).migrate()


def test_a_change_to_a_struct_loses_no_field(delta):
    delta.declare(columns={"x": "map<string,int>"}).load({"a.jsonl": '{"x":{"a":1,"b":2}}'})
    with pytest.raises(ContractError, match="no place"):
        delta.declare(columns={"x": "struct<a:int>"}).migrate()


def test_migrate_fills_from_a_late_alias_and_from_the_path(t):
    t.declare(columns={"id": "int", "level": "string"}).load({"r=eu/a.csv": "id,level\n1,gold\n"})
    t.declare(columns={"id": "int", "tier": "string"}).load({"b.csv": "id,tier\n2,tin\n"})
    tier, region = {"type": "string", "aliases": ["level"]}, {"type": "string", "default": "none"}
    t.declare(columns={"id": "int", "tier": tier, "r": region}).migrate()
    assert (t.rows(), t.migrate().steps) == ([[1, "gold", "eu"], [2, "tin", "none"]], ())


def test_status_and_a_dry_run_know_what_ingest_refuses(t):
    t.load({"a.csv": "id\n1\n2\n"})
    t.library().delete("id = 1")
    assert "--reload" in t.status().problem
    with pytest.raises(TableError):
        t.ingest(dry_run=True)
    t.load({"a.csv": None}, reload=True)
    assert (t.ids(), t.status().problem, t.sound().rows) == ([2], None, 1)


def test_a_reload_is_no_delivery(delta):
    delta.load({"a.csv": "id\n1\n"})
    before = delta.status().last_load
    delta.ingest(reload=True)
    assert delta.status().last_load == before


def test_a_filter_on_a_struct_field(t):
    t.declare(columns={"id": "int", "c": "struct<d:string>"}, partition_by=["bucket(2, id)"])
    t.load({"a.jsonl": '{"id":1,"c":{"d":"ios"}}\n{"id":2}'})
    assert [t.read(where=where)["id"].to_pylist() for where in ("c.d = 'ios' and id = 1", "c.d is null")] == [[1], [2]]


def test_a_load_under_the_old_contract_does_not_bring_a_renamed_column_back(t, meanwhile):
    t.declare(columns={"id": "int", "level": "string"}).load({"a.csv": "id,level\n1,a\n"})
    meanwhile(lambda: t.declare(columns={"id": "int", "tier": {"type": "string", "aliases": ["level"]}}).migrate())
    with pytest.raises(ContractError, match="out of date"):
        t.load({"b.csv": "id,level\n2,b\n"})
    t.ingest()
    assert t.rows() == [[1, "a"], [2, "b"]]


def test_erased_rejects_are_gone_from_every_version_and_bar_no_rollback(t):
    version = t.declare(max_rejected=2).load({"a.csv": "id\n1\nNA\nsecret\n"}).version
    t.declare(source={"path": "*", "null_values": ["NA"]}).replay()
    t.dismiss(["a.csv"], rejects=True)
    assert list(t.folder.glob("_lakewright/rejects/*")) == []
    t.rollback(version)
    assert (t.ids(), t.rejects().total, t.verify().findings) == ([1], 0, ())


def test_replay_reads_with_todays_escape(delta):
    delta.declare(columns={"id": "int", "s": "string"}, max_rejected=1).load({"a.csv": 'id,s\n1,"a\\"b"\n2,c\n'})
    delta.declare(source={"path": "*", "escape": "\\"}).replay()
    assert delta.rows() == [[1, 'a"b'], [2, "c"]]


def test_a_reload_does_not_load_a_skipped_copy(delta):
    delta.declare(on_duplicate="skip").load({"a.csv": "id\n1\n"})
    delta.load({"a (1).csv": "id\n1\n"})
    assert (len(delta.ingest(reload=True).skipped), delta.ids()) == (1, [1])


def test_copies_that_are_all_rejects_are_duplicates_too(delta):
    assert len(delta.declare(max_rejected=1).load({"a.csv": "id\nx\n", "b.csv": "id\nx\n"}).held) == 1


def test_a_dotted_name_can_be_a_rename(delta):
    assert (
        "rename" in delta.declare(columns={"id": "int", "n": "int"}).load({"a.csv": "id,n.net\n1,5\n"}).held[0].reason
    )


def test_a_file_that_an_expectation_holds_vouches_for_no_other(delta):
    positive = {"type": "expect_column_values_to_be_between", "kwargs": {"column": "id", "min_value": 0}}
    delta.declare(
        columns={"id": "int", "s": "string"}, expectations=[positive], on_duplicate="skip", on_change="replace"
    )
    delta.load({"log.csv": "id,s\n1,a\n"})
    bad, rotated = "id,s,x\n-1,a,b\n", {"log.csv": "id,s\n-2,a\n", "log.1.csv": "id,s\n1,a\n"}
    report = delta.load({"a.csv": bad, "b.csv": bad, "c.csv": "id,x\n2,c\n"} | rotated)
    assert (len(report.held), report.skipped, delta.ids()) == (5, (), [1])


def test_optimize_gives_way_to_a_migration_that_overtakes_it(delta, meanwhile):
    delta.load({"a.csv": "id\n1\n"})
    delta.load({"b.csv": "id\n2\n"})
    meanwhile(lambda: delta.declare(columns={"id": "bigint"}).migrate())
    report = delta.optimize()
    assert (report.version, report.files_left, delta.ids(), delta.arrow()["id"].type) == (None, 2, [1, 2], pa.int64())


def test_optimize_needs_only_the_columns_of_the_order_to_fit(t):
    t.declare(sort_by=["id"]).load({"a.csv": "id\n2\n"})
    t.load({"b.csv": "id\n1\n"})
    with pytest.raises(ContractError, match="migrate"):
        t.declare(columns={"key": {"type": "int", "aliases": ["id"]}}, sort_by=["key"]).optimize()
    assert t.declare(columns={"id": "bigint"}, sort_by=["id"]).optimize().files_written == 1
    assert t.arrow()["id"].combine_chunks() == pa.array([1, 2], pa.int32())


def test_a_null_survives_when_its_load_is_overtaken_by_a_new_columns_first(t, meanwhile):
    t.declare(source={"path": "*"}, columns={"id": "int"}).load({"a.csv": "id\n1\n"})
    t.declare(source={"path": "*"}, columns={"id": "int", "tier": {"type": "string", "default": "basic"}})
    meanwhile(lambda: t.write(pa.table({"id": [3], "tier": ["gold"]})))
    t.load({"b.csv": "id,tier\n2,\n"})
    t.migrate()
    assert t.rows() == [[1, "basic"], [2, None], [3, "gold"]]


def test_a_backfill_of_days_without_files_says_so(delta):
    delta.declare(source={"path": "**/*", "window": {"pattern": "%Y-%m-%d", "start": "2026-03-01"}})
    report = delta.load({"2026-03-04/a.csv": "id\n1\n"}, start=date(2026, 3, 6), end=date(2026, 3, 6))
    assert (report.rows, report.notes[0].endswith("for those dates.")) == (0, True)


def test_replay_refuses_a_bad_delete_marker_before_there_is_a_table(delta):
    delta.declare(**MERGE | {"delete_when": {"column": "seq", "values": ["D"]}})
    with pytest.raises(ContractError, match="delete_when"):
        delta.replay()
    assert delta.library() is None
