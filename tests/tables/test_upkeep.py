from datetime import timedelta

import pytest
from lakes import entry

from lakewright.errors import ConflictError, UsageError
from lakewright.operations.rollback import rollback
from lakewright.operations.vacuum import vacuum
from lakewright.tables.protocol import Change

NOW = timedelta(0)


def side_file(lake, kind, name):
    path = f"_lakewright/{kind}/{name}.parquet"
    lake.table.prepare().layout.folder.write(path, b"x")
    return path


def test_rollback_restores_rows_rejects_tombstones_and_ledger(lake):
    rejects, tombstones = side_file(lake, "rejects", "a"), side_file(lake, "tombstones", "a")
    lake.load("a", 1, rejects=rejects)
    lake.table.commit(Change("ingest", tombstones=[tombstones], facts={"k": 1}), lake.table.prepare())
    lake.correct("b", 2)
    lake.table.commit(Change("ingest", tombstones=[], facts={"k": 2}), lake.table.prepare())
    report = rollback(lake.contract, lake.table, 2)
    assert (report.version, report.rows, report.deliveries) == (5, 1, 1)
    lake.age()
    vacuum(lake.contract, lake.table, NOW)
    ledger = lake.table.prepare().ledger
    assert (lake.ids(), ledger.reject_files, ledger.tombstones, ledger.facts) == (
        [1],
        (rejects,),
        (tombstones,),
        {"k": 1},
    )
    assert {rejects, tombstones} <= lake.stored()


def test_a_rollback_can_be_rolled_back_and_can_reach_the_empty_table(lake):
    lake.load("a", 1)
    lake.table.commit(Change("dismiss", record=[entry("b", 0)]), lake.table.prepare())
    assert rollback(lake.contract, lake.table, 2).version is None
    for version, ids, names in ((1, [1], ["a"]), (0, [], []), (2, [1], ["a", "b"]), (4, [], [])):
        rollback(lake.contract, lake.table, version)
        assert (lake.ids(), lake.names()) == (ids, names)
    assert lake.load("a", 1) == 7


def test_rollback_refuses_what_is_gone(lake):
    lake.load("a", 1)
    (file,) = lake.table.snapshot().files
    lake.correct("b", 2)
    (lake.path / file.path).unlink()
    with pytest.raises(UsageError, match=r"parquet is gone"):
        rollback(lake.contract, lake.table, 1)
    vacuum(lake.contract, lake.table, NOW)
    with pytest.raises(UsageError, match="`vacuum` has expired it"):
        rollback(lake.contract, lake.table, 1)
    assert lake.ids() == [2]


def test_a_rollback_planned_before_a_vacuum_does_not_land(lake):
    lake.load("a", 1)
    lake.load("b", 2)
    target, current = lake.table.snapshot(1), lake.table.snapshot()
    lake.table.retire(2, lake.table.snapshot())
    with pytest.raises(ConflictError):
        lake.table.restore(target, current)


def test_vacuum_keeps_every_retained_version_whole(lake):
    lake.load("a", 1, rejects=side_file(lake, "rejects", "a"))
    lake.correct("b", 2, rejects=side_file(lake, "rejects", "b"))
    lake.correct("c", 3)
    lake.age()
    assert vacuum(lake.contract, lake.table).deleted == ()
    for version in (1, 2):
        rollback(lake.contract, lake.table, version)
        assert lake.ids() == [version]


def test_vacuum_deletes_expired_files_at_once_and_only_once(lake):
    closed, still_open = side_file(lake, "rejects", "a"), side_file(lake, "rejects", "b")
    lake.load("a", 1, rejects=closed)
    (replaced,) = lake.table.snapshot().files
    lake.correct("b", 2, rejects=still_open)
    lake.load("c", 3)
    before = lake.stored()
    plan = vacuum(lake.contract, lake.table, NOW, dry_run=True)
    assert lake.stored() == before
    report = vacuum(lake.contract, lake.table, NOW)
    assert plan.deleted == report.deleted
    assert {closed, replaced.path} <= set(report.deleted) == before - lake.stored()
    assert still_open in lake.stored()
    assert (vacuum(lake.contract, lake.table, NOW).deleted, lake.table.snapshot().version) == ((), 4)
    assert (lake.ids(), lake.ids(version=3), lake.names()) == ([2, 3], [2, 3], ["b", "c"])
    if lake.format == "iceberg":
        assert [snapshot.sequence_number for snapshot in lake.foreign().snapshots()] == [3, 4]


def test_a_running_load_is_spared_and_a_crashed_one_cleaned_up_a_day_later(lake):
    lake.declare(partition_by=["v"])
    lake.load("a", 1)
    lake.load("b", 2)
    running = lake.change(lake.table.prepare(), "c", [{"id": 3}])
    crashed = {lake.change(lake.table.prepare(), "d", [{"id": 4}]).add[0].path}
    crashed |= {side_file(lake, kind, "x") for kind in ("scratch", "rejects", "tombstones", "ledger")}
    strangers = {"notes.txt", "_other/a.parquet", "backup/data/a.parquet"}
    for path in strangers:
        lake.table.snapshot().layout.folder.write(path, b"x")
    vacuum(lake.contract, lake.table, NOW)
    assert crashed <= lake.stored()
    lake.table.commit(running, lake.table.prepare())
    lake.age()
    vacuum(lake.contract, lake.table, NOW)
    assert strangers <= lake.stored() and not crashed & lake.stored()
    assert len(list(lake.path.glob("_lakewright/ledger/*.json"))) == 2
    assert (lake.ids(), lake.names()) == ([1, 2, 3], ["a", "b", "c"])


def test_the_ledger_outlives_the_delta_log(delta):
    delta.load("a", 1)
    vacuum(delta.contract, delta.table, NOW)
    delta.load("b", 2)
    for _ in range(2):
        delta.foreign_write([{"id": 9}])
    delta.age(days=31)
    vacuum(delta.contract, delta.table, NOW)
    assert min(delta.path.glob("_delta_log/*.json")).stem.lstrip("0") == "2"
    delta.foreign_write([{"id": 9}])
    delta.foreign().alter.set_table_properties({"delta.logRetentionDuration": "interval 0 seconds"})
    delta.foreign().create_checkpoint()
    delta.foreign().cleanup_metadata()
    assert delta.load("b", 2) is None
    delta.age()
    vacuum(delta.contract, delta.table, NOW)
    assert (delta.ids(), delta.names()) == ([1, 2, 9, 9, 9], ["a", "b"])


def test_a_tagged_iceberg_snapshot_keeps_its_files(iceberg):
    iceberg.load("a", 1)
    table = iceberg.foreign()
    tagged = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_tag(tagged, "audit").commit()
    iceberg.correct("b", 2)
    iceberg.age()
    vacuum(iceberg.contract, iceberg.table, NOW)
    assert iceberg.foreign().scan(snapshot_id=tagged).to_arrow()["id"].to_pylist() == [1]
