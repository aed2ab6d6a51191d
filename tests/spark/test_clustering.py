"""Tables with `cluster_by`: our files, ledger and checks, and delta-spark's commits and OPTIMIZE."""

import dataclasses
import json
from datetime import timedelta

import pyarrow.parquet as pq
import pytest
from lakes import Lake, entry

from lakewright import Project
from lakewright.errors import AuditError, ConflictError, ContractError, TableError, UsageError
from lakewright.tables.delta.clustered import check_clusterable
from lakewright.tables.delta.spark import DeltaSpark
from lakewright.tables.protocol import Change

COLUMNS = {"id": "int", "at": "timestamp", "amount": "decimal(6,2)"}


def csv(*ids):
    return "id,at,amount\n" + "".join(f"{id_},2026-01-01T00:00:00.000001Z,1.50\n" for id_ in ids)


def clustered_by(spark, trial):
    return spark.sql(f"describe detail delta.`{trial.folder}`").first().clusteringColumns


def test_a_clustered_table_lives_like_any_other(spark, on_spark, tmp_path):
    t = on_spark(tmp_path / "a ${b}").declare(
        columns=COLUMNS, cluster_by=["id", "at"], max_rejected=1, on_change="replace"
    )
    t.load({"a.csv": csv(1, 2, "x")})
    second = t.load({"b.csv": csv(3)}).version
    assert t.ingest().version is None
    assert t.library().transaction_version("lakewright") == t.snapshot().ledger.id
    assert (t.status().rows, len(t.rejects().rejects)) == (3, 1)

    assert [part.files for part in t.optimize(dry_run=True).rewritten] == [2]
    assert t.optimize().files_written == 1
    [path] = t.data_files()
    assert pq.read_metadata(t.folder / path).row_group(0).column(0).compression == "ZSTD"
    assert t.optimize().rewritten == ()
    assert t.read(where="id > 1")["id"].to_pylist() in ([2, 3], [3, 2])
    assert t.sound().deliveries_compared == 2

    t.load({"a.csv": csv(4)})
    assert t.ids() == [3, 4]
    t.rollback(second)
    assert t.ids() == [1, 2, 3]
    t.declare(columns=COLUMNS | {"seen": "timestamp_ntz"}).ingest()
    assert t.vacuum(retention=timedelta(0)).bytes
    version = t.snapshot().version
    assert (t.ingest().version, t.snapshot().version) == (None, version)
    assert t.ids() == [3, 4]
    t.sound()

    with pytest.raises(ContractError, match="can only gain optional columns"):
        t.declare(columns=t.keys["columns"] | {"id": "bigint"}).migrate()
    with pytest.raises(TableError, match="under `cluster_by`"):
        t.declare(cluster_by=None).ingest()


def test_the_local_engine_clusters_too_and_follows_the_contract(spark, delta):
    delta.declare(columns=COLUMNS).load({"a.csv": csv(1)})
    delta.declare(cluster_by=["id"]).load({"b.csv": csv(2)})
    assert clustered_by(spark, delta) == ["id"]
    delta.declare(columns=COLUMNS | {"v": "string"}, cluster_by=["v", "at"]).ingest()
    assert clustered_by(spark, delta) == ["v", "at"]
    assert sorted(row.id for row in spark.read.format("delta").load(str(delta.folder)).where("id > 0").collect()) == [
        1,
        2,
    ]
    assert "spark.databricks.delta.maxCommitAttempts" not in spark.conf.getAll
    with pytest.raises(UsageError, match="other columns or partitions"):
        delta.rollback(1)


def test_a_commit_that_another_writer_overtakes_inside_spark_does_not_land(spark, tmp_path, monkeypatch):
    lake = Lake(tmp_path, "delta")
    table = lake.declare(cluster_by=["id"])
    snapshot, dumps = table.prepare(), json.dumps
    overtaker = lake.path / f"_delta_log/{snapshot.version + 1:020}.json"

    def overtake(action, **options):
        if "txn" in action:
            overtaker.write_text('{"commitInfo":{"timestamp":1,"operation":"WRITE","isBlindAppend":true}}\n')
        return dumps(action, **options)

    with monkeypatch.context() as patch:
        patch.setattr(json, "dumps", overtake)
        with pytest.raises(ConflictError):
            table.commit(Change("dismiss", record=[entry("a")]), snapshot)
    assert (table.snapshot().version, lake.names()) == (snapshot.version + 1, [])


def test_a_clustered_table_that_spark_wrote_is_adopted_and_a_bad_optimize_is_caught(spark, delta, monkeypatch):
    name = f"delta.`{delta.folder}`"
    spark.sql(f"create table {name} using delta cluster by (id) as select 9 as id")
    assert delta.declare(cluster_by=["id"]).adopt().rows == 1
    delta.load({"a.csv": "id\n1\n"})
    optimize = DeltaSpark.optimize

    def optimize_wrongly(self, layout):
        optimize(self, layout)
        [path] = delta.data_files()
        rows = pq.ParquetFile(delta.folder / path).read()
        pq.write_table(rows.take([0, 0]), delta.folder / path)

    monkeypatch.setattr(DeltaSpark, "optimize", optimize_wrongly)
    before = delta.snapshot().version
    with pytest.raises(AuditError, match=f"rollback t --to {before}"):
        delta.optimize()
    delta.rollback(before)
    assert delta.ids() == [1, 9]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [({"a": "boolean"}, "cannot cluster by the boolean"), (dict.fromkeys("abcde", "int"), "at most 4")],
)
def test_what_delta_cannot_cluster_by_is_refused_before_there_is_a_table(delta, columns, cause):
    with pytest.raises(ContractError, match=cause):
        delta.declare(columns=columns, cluster_by=list(columns)).ingest()
    assert delta.library() is None


def test_clustering_on_s3_is_refused_without_a_safe_log_store(delta):
    project = Project(delta.declare(cluster_by=["id"]).root)
    with pytest.raises(ContractError, match="racing commits overwrite each other"):
        check_clusterable(project.contract("t"), dataclasses.replace(project.settings, lake="s3://bucket/lake"))
