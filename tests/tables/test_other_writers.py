from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, TableFeatures, write_deltalake
from lakes import write_files
from pyiceberg.table import StaticTable

from lakewright.errors import ContractError, TableError, UsageError
from lakewright.operations.adopt import adopt
from lakewright.operations.rollback import rollback
from lakewright.operations.vacuum import vacuum
from lakewright.tables.protocol import Change

THEIRS = pa.table({"id": [7, 8], "v": ["x", "y"]})
DEEDS = {
    "restore": lambda lake: lake.foreign_restore(1),
    "overwrite": lambda lake: lake.foreign_write([{"id": 9}], "overwrite"),
    "overwrite in kind": lambda lake: lake.foreign_write([row | {"v": "!"} for row in lake.rows()], "overwrite"),
    "delete": lambda lake: lake.foreign().delete("id = 1"),
}


def make_foreign(lake, rows=THEIRS, partition=None, **properties):
    if lake.format == "delta":
        write_deltalake(lake.path, rows, partition_by=partition, configuration=properties)
        return
    catalog = lake.catalog()
    catalog.create_namespace("default")
    table = catalog.create_table("default.t", rows.schema, properties=properties)
    if partition:
        with table.update_spec() as spec:
            spec.add_identity(partition)
    table.append(rows)


def clean_up_after(lake):
    """The other tool's own upkeep, which takes away the version that we last wrote."""
    if lake.format == "delta":
        lake.foreign().vacuum(0, dry_run=False, enforce_retention_duration=False)
    else:
        lake.foreign().maintenance.expire_snapshots().older_than(datetime.now(UTC) + timedelta(1)).commit()


@pytest.mark.parametrize("cleaned", [False, True])
def test_appends_compactions_and_deletes_of_their_own_rows_are_fine(lake, cleaned):
    lake.load("a", 1, 2)
    lake.foreign_write([{"id": 8}, {"id": 9}])
    if lake.format == "delta":
        lake.foreign().optimize.compact()
    else:
        lake.foreign_write(lake.rows(), "overwrite")
    lake.foreign().delete("id = 9")
    if cleaned:
        clean_up_after(lake)
    assert lake.load("a", 1, 2) is None
    lake.load("b", 3)
    assert lake.ids() == [1, 2, 3, 8]
    assert [commit.ours for commit in lake.table.history()[:2]] == [True, False]


@pytest.mark.parametrize("deed", DEEDS)
def test_a_change_to_loaded_rows_stops_loads_until_a_rollback(lake, deed):
    lake.load("a", 1, 2)
    lake.load("b", 3)
    DEEDS[deed](lake)
    lake.table.commit(Change("optimize", data_change=False), lake.table.snapshot())
    for blocked in (lake.table.prepare, lambda: vacuum(lake.contract, lake.table)):
        with pytest.raises(TableError, match=r"another writer .*rollback.*--reload"):
            blocked()
    assert not rollback(lake.contract, lake.table, 2).needs_attention
    lake.load("c", 4)
    assert (lake.ids(), lake.names()) == ([1, 2, 3, 4], ["a", "b", "c"])


@pytest.mark.parametrize("deed", ["restore", "overwrite", "delete"])
def test_it_is_noticed_after_their_clean_up_too(lake, deed):
    lake.load("a", 1, 2)
    lake.load("b", 3)
    DEEDS[deed](lake)
    clean_up_after(lake)
    with pytest.raises(TableError, match="another writer"):
        lake.table.prepare()


def test_rollback_to_the_version_that_they_restored_moves_the_ledger(lake):
    lake.load("a", 1)
    lake.load("b", 2)
    lake.foreign_restore(1)
    rollback(lake.contract, lake.table, 1)
    assert lake.table.prepare().ledger.entries["name"].to_pylist() == ["a"]


def test_only_the_commit_of_a_full_reload_makes_the_table_healthy(lake):
    lake.load("a", 1)
    DEEDS["overwrite"](lake)
    snapshot = lake.declare({"id": "bigint", "v": "string", "w": "int"}).prepare(accept_foreign=True)
    with pytest.raises(TableError, match="another writer"):
        lake.table.prepare()
    lake.table.commit(Change("ingest", write_files(snapshot.layout, [{"id": 1}], "a"), snapshot.files), snapshot)
    assert lake.table.prepare().disturbance is None


@pytest.mark.parametrize("partition", [None, "v"])
def test_adopt_rewrites_nothing_and_loads_follow(lake, partition):
    make_foreign(lake, partition=partition)
    lake.declare(partition_by=[partition] if partition else [])
    files = lake.table.snapshot().files
    for refused in (lake.table.prepare, lambda: vacuum(lake.contract, lake.table)):
        with pytest.raises(ContractError, match="lakewright adopt t"):
            refused()
    report = adopt(lake.contract, lake.table)
    assert (report.adopted, report.rows, len(report.changes), report.needs_attention) == (True, 2, 2, False)
    assert lake.table.prepare().files == files
    assert not adopt(lake.contract, lake.table).adopted
    with pytest.raises(UsageError, match="before `adopt`"):
        rollback(lake.contract, lake.table, report.version - 1)
    lake.load("a", {"id": 1, "v": "x"})
    lake.age()
    vacuum(lake.contract, lake.table, timedelta(0))
    assert lake.where("v = 'x'") == [1, 7]
    lake.correct("b", 2)
    assert lake.ids() == [2]


def test_adopt_refuses_a_contract_that_does_not_fit(lake):
    with pytest.raises(UsageError, match=r"no .* table t to adopt"):
        adopt(lake.contract, lake.table)
    make_foreign(lake)
    lake.declare({"id": "string"})
    with pytest.raises(ContractError, match="change `id` from bigint to string"):
        adopt(lake.contract, lake.table)
    assert not any(commit.ours for commit in lake.table.history())


def test_a_required_nested_field_is_made_optional_before_any_load(lake):
    nested = pa.struct([pa.field("a", pa.int64(), nullable=False)])
    make_foreign(lake, pa.table({"id": [1], "s": pa.array([{"a": 1}], nested)}))
    lake.declare({"id": "bigint", "s": "struct<a:bigint>"})
    if adopt(lake.contract, lake.table).pending:
        with pytest.raises(ContractError, match=r"make `s.a` optional"):
            lake.table.prepare()
    else:
        assert lake.table.prepare().layout.schema.field("s").type[0].nullable


@pytest.mark.parametrize(
    ("feature", "turn_on"),
    [
        ("CHECK constraints", lambda table: table.alter.add_constraint({"positive": "id > 0"})),
        ("deletion vectors", lambda table: table.alter.add_feature(TableFeatures.DeletionVectors, True)),
    ],
)
def test_a_delta_feature_that_we_cannot_honour_stops_every_write(delta, feature, turn_on):
    delta.load("a", 1)
    turn_on(DeltaTable(delta.path))
    for write in (delta.table.prepare, lambda: delta.table.commit(Change("optimize"), delta.table.snapshot())):
        with pytest.raises(TableError, match=feature):
            write()


def test_an_append_only_delta_table_keeps_its_rows(delta):
    delta.load("a", 1)
    delta.foreign().alter.set_table_properties({"delta.appendOnly": "true"})
    delta.load("b", 2)
    with pytest.raises(TableError, match="appendOnly"):
        delta.correct("c", 3)


def test_iceberg_version_1_is_refused(iceberg):
    make_foreign(iceberg, **{"format-version": "1"})
    with pytest.raises(TableError, match="format version 1"):
        adopt(iceberg.contract, iceberg.table)


def test_files_without_field_ids_are_rewritten_for_a_rename(iceberg):
    make_foreign(iceberg)
    pq.write_table(THEIRS, iceberg.root / "plain.parquet")
    iceberg.foreign().add_files([str(iceberg.root / "plain.parquet")])
    adopt(iceberg.contract, iceberg.table)
    table = iceberg.declare({"id": "bigint", "w": {"type": "string", "aliases": ["v"]}})
    assert len(table.files_to_rewrite(table.snapshot())) == 2


def test_an_iceberg_client_reads_a_delta_table_after_every_commit(delta):
    def exported(condition="true"):
        table = StaticTable.from_metadata(str(delta.path / "_lakewright/iceberg"))
        assert table.properties["lakewright.delta-version"] == str(delta.table.snapshot().version)
        return sorted(table.scan(condition).to_arrow()["id"].to_pylist())

    columns = {"id": "tinyint", "t": "timestamp", "s": "array<struct<a:int>>"}
    delta.declare(columns, partition_by=["month(t)"], iceberg_metadata=True).prepare()
    assert exported() == []
    for id_ in range(1, 11):
        delta.load(f"{id_}", {"id": id_, "t": datetime(2026, id_, 1, tzinfo=UTC), "s": [{"a": 1}]})
    assert exported("t >= '2026-09-01T00:00:00+00:00'") == [9, 10]
    delta.correct("b", 20)
    assert exported() == [20]
    rollback(delta.contract, delta.table, 2)
    assert exported() == [1, 2]
    write_deltalake(delta.path, pa.table({"id": pa.array([30], pa.int8())}), mode="append", schema_mode="merge")
    delta.table.prepare()
    assert exported() == [1, 2, 30]
    delta.declare(columns | {"w": "int"}, partition_by=["month(t)"], iceberg_metadata=True)
    delta.load("c", {"id": 40, "w": 1})
    delta.age()
    vacuum(delta.contract, delta.table, timedelta(0))
    assert (exported(), exported("w = 1")) == ([1, 2, 30, 40], [40])
    assert len(list(delta.path.glob("_lakewright/iceberg/metadata/*.json"))) == 1


def test_a_restore_that_brings_back_rolled_back_rows_is_noticed(delta):
    delta.load("a", 1)
    rollback(delta.contract, delta.table, 0)
    delta.foreign_restore(1)
    with pytest.raises(TableError, match="restored"):
        delta.load("a", 1)
