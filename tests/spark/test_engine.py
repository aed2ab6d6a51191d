"""The Spark engine gives what the local engine gives."""

import dataclasses
import gzip
import itertools
import json
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from projects import MERGE, Trial
from servers import s3_server

from lakewright import Project
from lakewright.engines.spark.engine import SparkEngine
from lakewright.errors import AuditError, StorageError, UsageError
from lakewright.landing import limits
from lakewright.layout.names import batch_of

COLUMNS = {"id": "int", "day": "date", "amount": "decimal(8,2)", "tags": "array<string>"}
FILES = {
    "1.csv": 'id,day,amount,tags,extra\n1,2026-01-01,1.50,"[""a""]",x\nbad,2026-01-01,1,,\n2,2026-02-01,,,\n',
    "2.jsonl.gz": gzip.compress(b'{"id": 3, "day": null, "amount": 2, "tags": []}\n{"id": 4\n{"id": 5}\n', mtime=0),
    "3.csv": "id,day,amount,tags\n6,03/04/2026,1,\n",
    "4.csv": "id,day,amount,tags\n7,03/04/2026,1,\n8,03/30/2026,1,\n",
    "5.csv": "id,day,amount,tags\n7,03/04/2026,1,\n8,03/30/2026,1,\n",
}


def seen(trial, report):
    rejects = [dataclasses.astuple(reject) for reject in trial.rejects().rejects]
    return trial.rows(*trial.keys["columns"], "_source_file", "_rescued"), rejects, report.loaded, report.held


def test_both_engines_give_the_same_rows_rejects_and_holds(t, on_spark, tmp_path):
    results = []
    for trial in (t, on_spark(tmp_path / "spark", t.format)):
        trial.declare(columns=COLUMNS, partition_by=["month(day)"], sort_by=["id"], max_rejected=1)
        results.append(seen(trial, trial.load(FILES)))
        assert trial.strays() == set()
        trial.sound()
    assert results[0] == results[1]
    assert trial.ids() == [1, 2, 3, 5, 7, 8]
    assert [note.path for note in results[1][3]] == ["3.csv", "5.csv"]


def test_merge_replay_reload_migrate_and_optimize_run_on_spark(on_spark, tmp_path):
    t = on_spark(tmp_path).declare(**MERGE, max_rejected=1)
    t.load({"1.csv": "id,v,seq,op\n1,a,1,I\n2,a,1,I\n3,b,1,I\n4,b,none,I\n"})
    t.load({"2.csv": "id,v,seq,op\n1,b,2,U\n2,a,2,D\n"})
    assert t.rows("id", "v") == [[1, "b"], [3, "b"]]
    t.declare(source={"path": "*.csv", "null_values": ["none"]}).replay()
    assert t.ingest(reload=True).rows == 6
    t.declare(columns=MERGE["columns"] | {"seq": "bigint"}).migrate()
    t.load({"3.csv": "id,v,seq,op\n5,b,1,I\n"})
    assert t.optimize().files_written == 1
    assert t.rows("id", "v") == [[1, "b"], [3, "b"], [4, "b"], [5, "b"]]
    t.sound()


@pytest.mark.parametrize("order", [{"sort_by": ["k"]}, {"sort_by": ["same"]}, {"zorder_by": ["k", "id"]}, {}], ids=str)
def test_a_skewed_partition_spreads_over_tasks_and_stays_in_order(on_spark, tmp_path, order):
    columns = {"id": "bigint", "k": "string", "same": "int", "part": "int", "noise": "double"}
    t = on_spark(tmp_path).declare(columns=columns, partition_by=["part"], target_file_size="1MB", **order)
    random, count = np.random.default_rng(0), 100_000
    for number in range(4):
        ids = np.arange(count) + number * count
        keys = pa.array(random.integers(1 << 40, size=count), mask=ids % 97 == 0).cast(pa.string())
        rows = {"id": ids, "k": keys, "same": ids * 0, "part": (ids % 100 == 0) * 1, "noise": random.random(count)}
        pq.write_table(pa.table(rows), t.root / "landing" / f"{number}.parquet")
    t.ingest()
    paths = sorted(file.path for file in t.snapshot().files if file.partition == {"part": 0})
    tasks = {path.rpartition("-")[2][:7] for path in paths}
    assert len(tasks) >= 3
    assert len({batch_of(path) for path in t.data_files()}) == 1
    if "zorder_by" not in order:
        key = "k" if order == {"sort_by": ["k"]} else "id"
        values = pa.concat_tables(pq.ParquetFile(t.folder / path).read([key]) for path in paths)
        assert values.equals(values.sort_by(key))
    assert np.array_equal(np.sort(t.arrow()["id"].to_numpy()), np.arange(4 * count))
    t.optimize()
    assert t.optimize().rewritten == ()


def staging(spark, trial):
    project = Project(trial.root, spark=spark)
    with project.open("t") as (_, table):
        return project.engine, table.prepare().layout


def source(run):
    """Its class has no importable name, so that it travels to the workers whole."""
    return type("Source", (), {"size": 1, "run": lambda _, sink: run(sink)})()


def test_rows_that_are_taken_back_or_discarded_are_not_written(spark, delta):
    def giving(number):
        def run(sink):
            sink.add(pa.table({"id": pa.array([-1] * 50, pa.int32())}))
            sink.reset()
            sink.add(pa.table({"id": pa.array([number] * number, pa.int32())}))
            return number

        return source(run)

    engine, layout = staging(spark, delta)
    cached = set(spark.sparkContext._jsc.getPersistentRDDs())
    staged = engine.stage([giving(number) for number in range(4)], layout, lambda outcomes: [outcomes.index(2)])
    assert staged.outcomes == [0, 1, 2, 3]
    assert [pq.read_table(delta.folder / file.path)["id"].to_pylist() for file in staged.files] == [[1, 3, 3, 3]]
    assert set(spark.sparkContext._jsc.getPersistentRDDs()) <= cached


def losing_rows(spark, then=lambda: None):
    """A progress listener that makes Spark lose the rows between the judge and the write tasks."""

    class Loses:
        def start(self, task, total):
            if task == "writing":
                for rows in spark.sparkContext._jsc.getPersistentRDDs().values():
                    rows.unpersist(True)
                then()

        advance = note = lambda *_: None

    return Loses()


def test_rows_that_are_read_again_count_only_if_they_are_the_ones_that_were_judged(spark, delta):
    delta.declare(max_rejected=1).land({"a.csv": "id\n1\nx\n"})
    path, before = delta.root / "landing/a.csv", (delta.root / "landing/a.csv").stat()

    def change_unseen():
        path.write_text("id\n2\nx\n")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    with pytest.raises(StorageError, match="had changed when it was read again"):
        Project(delta.root, spark=spark, progress=losing_rows(spark, change_unseen)).ingest("t")
    assert delta.ids() == []
    Project(delta.root, spark=spark, progress=losing_rows(spark)).ingest("t")
    assert delta.ids() == [2]
    assert [reject.line for reject in delta.rejects().rejects] == [3]
    delta.sound()


def test_a_write_task_that_fails_gives_its_own_error_and_leaves_no_file(spark, delta):
    engine, layout = staging(spark, delta.declare(columns={"id": {"type": "int", "required": True}, "v": "int"}))
    rows = pa.table({"v": pa.array([1], pa.int32())})
    with pytest.raises(AuditError, match=r"^`id` is required, and some .*migrate`\.$"):
        engine.stage([source(lambda sink: sink.add(rows))], layout)
    assert delta.strays() == set()


@pytest.mark.parametrize("kind", [StorageError, OSError, ValueError])
def test_no_secret_leaves_a_task(spark, delta, monkeypatch, kind):
    def run(sink):
        raise kind("refused the key " + "s3cr3t"[::-1])

    engine, layout = staging(spark, delta)
    settings = dataclasses.replace(engine.settings, storage_options={"aws_secret_access_key": "t3rc3s"})
    with pytest.raises(RuntimeError if kind is ValueError else kind, match=r"refused the key \*\*\*") as caught:
        SparkEngine(settings, session=spark).stage([source(run)], layout)
    # The context is what the JVM saw, and so what it logs.
    assert "refused the key" in str(caught.value.__context__)
    assert "t3rc3s" not in str(caught.value.__context__)


def test_landing_and_lake_may_be_on_s3(spark, delta):
    with s3_server() as s3:
        bucket = s3.new_bucket()
        settings = {"landing": f"{bucket}/landing", "lake": f"{bucket}/lake", "storage_options": s3.options}
        (delta.root / "lakewright.yaml").write_text(json.dumps(settings))
        project = Project(delta.declare(max_rejected=1, partition_by=["id"]).root, spark=spark)
        project.landing.write("a.csv", b"id\n1\nx\n2\n")
        assert project.ingest("t").rejected == 1
        assert sorted(project.read("t")["id"].to_pylist()) == [1, 2]
        assert project.verify("t", deep=True).findings == ()


def test_the_callers_session_is_left_as_it_was(spark, delta):
    before = spark.conf.getAll, spark.sparkContext.getJobTags()
    Project(delta.land({"a.csv": "id\n1\n"}).root, spark=spark).ingest("t")
    assert (spark.conf.getAll, spark.sparkContext.getJobTags()) == before
    assert delta.ids() == [1]


def test_a_session_that_cannot_run_tasks_is_refused(delta):
    with pytest.raises(UsageError, match="classic SparkSession"):
        Project(delta.land({"a.csv": "id\n1\n"}).root, spark=object()).ingest("t")


def test_large_files_are_read_in_parts_on_spark(spark, tmp_path, monkeypatch):
    def csv(days):
        lines = (f'{"x" if n % 50_000 == 7 else n},{day},"{"two" * 10}\nlines"\n' for n, day in enumerate(days))
        return "id,day,note\n" + "".join(lines)

    files = {
        "a.csv": csv(itertools.chain(["03/04/2026"] * 200_000, ["03/30/2026"])),
        "b.jsonl": "".join(json.dumps({"id": n, "day": None, "note": "n" * 200}) + "\n" for n in range(40_000)) + "{\n",
        "c.csv": "id,day,note\n1,,\n",
    }
    trials = [Trial(tmp_path / name, "delta") for name in ("local", "spark")]
    for trial in trials:
        trial.declare(columns={"id": "int", "day": "date", "note": "string"}).land(files)
    trials[0].ingest()
    project, read = Project(trials[1].root, spark=spark), []
    progress = type("Progress", (), {"start": lambda *_: None, "advance": lambda _, size: read.append(size)})()
    monkeypatch.setattr(Project, "engine", SparkEngine(project.settings, progress, spark, task_bytes=4 << 20))
    project.ingest("t")
    monkeypatch.undo()
    assert max(read) <= limits.BLOCK_BYTES < min(len(files["a.csv"]), len(files["b.jsonl"]))
    local, parted = (trial.read().sort_by([("_source_file", "ascending"), ("id", "ascending")]) for trial in trials)
    assert (parted.num_rows, parted) == (239_998, local)
    assert trials[1].rejects().rejects == trials[0].rejects().rejects
    assert trials[1].strays() == set()
    assert trials[1].sound().deliveries_compared == 3
