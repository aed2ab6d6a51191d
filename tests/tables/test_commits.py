import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from lakes import Lake, entry, write_files

from lakewright.errors import AuditError, ConflictError, ContractError, StorageError, TableError, UsageError
from lakewright.tables.protocol import Change
from lakewright.tables.transact import commit_with_retry


def test_looking_at_a_missing_table_writes_nothing(lake):
    assert lake.table.snapshot() is None
    assert (lake.table.history(), lake.rows()) == ([], [])
    draft = lake.table.draft_layout()
    assert not (lake.root / "lake").exists()
    assert draft == lake.table.prepare().layout


def test_rows_ledger_and_history_move_together(lake):
    assert [lake.load("a", 1, 2), lake.load("b", 3), lake.load("a", 1, 2)] == [1, 2, None]
    assert (lake.ids(), lake.ids(version=1), lake.ids(version=0)) == ([1, 2, 3], [1, 2], [])
    assert lake.table.snapshot().ledger.find("name", ["b"]) == [entry("b", version=2)]
    assert lake.table.snapshot(1).ledger.entries["name"].to_pylist() == ["a"]
    assert [(c.version, c.operation, c.ours) for c in lake.table.history()[:2]] == [
        (2, "ingest", True),
        (1, "ingest", True),
    ]
    with pytest.raises(UsageError, match="no version 3"):
        lake.table.snapshot(3)


def test_a_snapshot_commits_once_and_keeps_its_files(lake):
    snapshot = lake.table.prepare()
    lake.table.commit(lake.change(snapshot, "a", [{"id": 1}]), snapshot)
    ledgers = set((lake.path / "_lakewright/ledger").iterdir())
    for change in (lake.change(snapshot, "b", [{"id": 2}]), Change("dismiss", record=[entry("c", 0)])):
        with pytest.raises(ConflictError):
            lake.table.commit(change, snapshot)
    assert (lake.ids(), lake.names(), list(snapshot.files)) == ([1], ["a"], [])
    assert set((lake.path / "_lakewright/ledger").iterdir()) == ledgers


def test_a_table_rebuilt_to_the_same_version_is_a_conflict(lake):
    lake.load("a", 1)
    stale = lake.table.prepare()
    shutil.rmtree(lake.path)
    if lake.format == "iceberg":
        lake.catalog().drop_table("default.t")
    lake.load("b", 2)
    with pytest.raises(ConflictError):
        lake.table.commit(Change("dismiss", facts={"k": 1}), stale)


def test_eight_racing_first_runs_load_each_delivery_once(lake):
    start = threading.Barrier(8)

    def run(number):
        start.wait()
        return [lake.load(name, id_) for name, id_ in (("shared", 100), (f"own{number}", number))]

    with ThreadPoolExecutor(8) as pool:
        versions = [version for made in pool.map(run, range(8)) for version in made if version]
    assert sorted(versions) == list(range(1, 10))
    assert lake.ids() == [*range(8), 100]


@pytest.mark.parametrize("error", [OSError("timed out"), ConflictError("sent twice")])
def test_a_commit_that_lands_but_reports_an_error_counts(lake, error):
    snapshot = lake.table.prepare()
    commit = snapshot.state.commit

    def lose_the_answer(*arguments):
        commit(*arguments)
        lake.load("later", 2)
        raise error

    snapshot.state.commit = lose_the_answer
    assert lake.table.commit(lake.change(snapshot, "a", [{"id": 1}]), snapshot) == 1
    assert (lake.ids(), lake.names()) == ([1, 2], ["a", "later"])


def test_a_commit_that_may_still_land_is_no_conflict_and_keeps_its_ledger(lake):
    snapshot = lake.table.prepare()
    commit, delayed = snapshot.state.commit, []

    def time_out(*arguments):
        delayed.extend(arguments)
        raise OSError("timed out")

    snapshot.state.commit = time_out
    with pytest.raises(StorageError, match="timed out"):
        lake.table.commit(lake.change(snapshot, "a", [{"id": 1}]), snapshot)
    commit(*delayed)
    assert (lake.ids(), lake.names()) == ([1], ["a"])


def test_files_that_are_gone_doubled_or_not_live_are_not_committed(lake):
    snapshot = lake.table.prepare()
    change = lake.change(snapshot, "a", [{"id": 1}])
    gone = [
        replace(change, add=[replace(change.add[0], path="gone.parquet")]),
        replace(change, record=[entry("a", rejects="_lakewright/rejects/gone.parquet")]),
        replace(change, tombstones=["_lakewright/tombstones/gone.parquet"]),
    ]
    for broken in gone:
        with pytest.raises(StorageError, match=r"gone.parquet was deleted"):
            lake.table.commit(broken, snapshot)
    with pytest.raises(AuditError, match="twice"):
        lake.table.commit(replace(change, add=[*change.add] * 2), snapshot)
    with pytest.raises(ConflictError, match="no longer part"):
        lake.table.commit(Change("optimize", remove=change.add), snapshot)
    assert lake.table.snapshot().version == 0


def test_files_in_oddly_named_folders_are_removed_again(tmp_path, lake):
    lake = Lake(tmp_path / "a b#c é", lake.format)
    lake.declare(partition_by=["v"])
    lake.load("a", *({"id": id_, "v": v} for id_, v in enumerate(["a b", "50%25", "x/../y", "é=+#?", None])))
    assert lake.ids() == [0, 1, 2, 3, 4]
    assert all((lake.path / file.path).exists() for file in lake.table.snapshot().files)
    lake.correct("b", 9)
    assert lake.ids() == [9]


def test_staged_files_survive_an_added_column_but_not_a_migration(lake):
    table, snapshot = lake.table, lake.table.prepare()
    first, second = (lake.change(snapshot, name, [{"id": 1}]) for name in "ab")
    lake.declare({"id": "bigint", "v": "string", "w": "int"}).prepare()
    assert commit_with_retry(table, snapshot, lambda _: first) == 2
    stale = table.snapshot()
    migrating = lake.declare(partition_by=["v"])
    current = migrating.snapshot()
    layout = migrating.migration_layout(current)
    migrating.migrate(Change("migrate", write_files(layout, [{"id": 1}], "a"), current.files), layout, current)
    with pytest.raises(ConflictError, match="partition rule changed"):
        commit_with_retry(table, stale, lambda _: second)


def test_switching_the_format_starts_no_second_table(lake):
    lake.load("a", 1)
    before = lake.stored()
    other = Lake(lake.root, "iceberg" if lake.format == "delta" else "delta")
    with pytest.raises(ContractError, match=f"Set `format: {lake.format}`"):
        other.table.prepare()
    assert lake.stored() == before


def test_a_lost_catalog_starts_no_second_table(iceberg):
    iceberg.load("a", 1)
    (iceberg.root / "lake/catalog.db").unlink()
    with pytest.raises(TableError, match="catalog does not list"):
        iceberg.open().prepare()


def test_a_copied_lake_never_writes_to_the_original(iceberg, tmp_path_factory):
    iceberg.load("a", 1)
    copy = shutil.copytree(iceberg.root, tmp_path_factory.mktemp("copy") / "project")
    with pytest.raises(TableError, match="copied or moved"):
        Lake(copy, "iceberg").load("b", 2)


def test_an_append_reads_no_file_list_and_metadata_stays_small(lake, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(type(lake.table.prepare().state), "files", property(lambda _: pytest.fail("read the files")))
        for number in range(30):
            lake.load(f"{number}", number)
    assert lake.ids() == list(range(30))
    if lake.format == "delta":
        assert list(lake.path.glob("_delta_log/*.checkpoint.parquet"))
    else:
        table = lake.foreign()
        assert len(table.current_snapshot().manifests(table.io)) <= 10
        assert len(list(lake.path.glob("metadata/*.json"))) == 21
        assert table.current_snapshot().summary["total-records"] == "30"


def test_what_a_commit_names_is_synced_to_the_disk(lake, monkeypatch):
    synced = set()
    monkeypatch.setattr("os.fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    lake.load("a", 1)
    assert [path for path in lake.stored() if (lake.path / path).stat().st_ino not in synced] == []


def test_opening_a_table_imports_only_its_own_library(lake):
    lake.load("a", 1)
    script = (
        "import sys, pathlib; from lakewright.contract import *; from lakewright.tables import open_table;"
        "root = pathlib.Path(sys.argv[1]);"
        "open_table(load_contract(root / 'assets/t.yaml'), load_settings(root)).prepare().ledger.entries;"
        "print(*sorted({'deltalake', 'pyiceberg', 'pandas', 'polars', 'pyarrow.dataset'} & sys.modules.keys()))"
    )
    found = subprocess.run([sys.executable, "-c", script, lake.root], capture_output=True, text=True, check=True)
    assert found.stdout.split() == [{"delta": "deltalake", "iceberg": "pyiceberg"}[lake.format]]


@pytest.mark.parametrize("write", ["append", "add column", "relax", "overwrite", "repartition", "restore"])
def test_each_kind_of_delta_commit_loses_to_one_made_at_the_last_moment(delta, write):
    columns = {"id": {"type": "bigint", "required": True}, "v": "string"}
    delta.declare(columns)
    delta.load("a", 1)
    rival = delta.open()
    table = delta.declare(
        {"add column": columns | {"w": "int"}, "relax": {"v": "string"}, "overwrite": {"id": "int"}}.get(
            write, columns
        ),
        partition_by=["v"] if write == "repartition" else [],
    )
    snapshot = table.snapshot()
    open_for_writing = snapshot.state._open_for_writing

    def open_and_be_overtaken():
        handle = open_for_writing()
        rival.commit(Change("dismiss", record=[entry("rival", 0)]), rival.snapshot())
        return handle

    snapshot.state._open_for_writing = open_and_be_overtaken
    layout, old = table.migration_layout(snapshot), table.files_to_rewrite(snapshot)
    with pytest.raises(ConflictError):
        if write == "restore":
            table.restore(table.snapshot(0), snapshot)
        else:
            table.migrate(
                Change("migrate", write_files(layout, [{"id": 1}], "a") if old else (), old), layout, snapshot
            )
    assert (table.snapshot().version, delta.names()) == (2, ["a", "rival"])
