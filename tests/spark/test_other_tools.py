"""Spark, with delta-spark or the Iceberg runtime, reads and writes our tables between our own operations."""

import itertools
from datetime import timedelta

from projects import MERGE
from pyiceberg.catalog.sql import SqlCatalog

_NUMBERS = itertools.count()
_CATALOG = {
    "": "org.apache.iceberg.spark.SparkCatalog",
    ".type": "jdbc",
    ".uri": "jdbc:derby:memory:writer;create=true",
}


class InSpark:
    """The table `t` as a Spark user has it.

    Spark has no driver for the SQLite catalog, so an Iceberg table is registered in a catalog of Spark's for each
    statement, and the metadata that Spark commits is registered back.
    """

    def __init__(self, spark, trial):
        self.spark, self.trial = spark, trial

    def rows(self, *columns):
        place = self.trial.folder if self.trial.format == "delta" else self.trial.library().metadata_location
        found = self.spark.read.format(self.trial.format).load(str(place)).select(*columns)
        return sorted(map(list, found.collect()), key=repr)

    def agrees(self, *expected):
        columns = list(self.trial.keys["columns"])
        assert self.rows(*columns) == self.trial.rows(*columns)
        assert self.trial.ids() == list(expected)
        self.trial.sound()

    def run(self, *statements):
        if self.trial.format == "delta":
            for statement in statements:
                self.spark.sql(statement.format(t=f"delta.`{self.trial.folder}`"))
            return
        name, database = f"db.t{next(_NUMBERS)}", self.trial.root / "lake/catalog.db"
        for key, value in _CATALOG.items():
            self.spark.conf.set(f"spark.sql.catalog.writer{key}", value)
        self.spark.conf.set("spark.sql.catalog.writer.warehouse", str(self.trial.root))
        self.spark.sql(f"call writer.system.register_table('{name}', '{self.trial.library().metadata_location}')")
        for statement in statements:
            self.spark.sql(statement.format(t=f"writer.{name}"))
        log = self.spark.sql(f"select file from writer.{name}.metadata_log_entries order by timestamp desc")
        with SqlCatalog("lake", uri=f"sqlite:///{database}") as catalog:
            catalog.drop_table("default.t")
            catalog.register_table("default.t", log.first().file)


def test_spark_reads_and_appends_between_all_operations_on_an_append_table(spark, t):
    theirs = InSpark(spark, t)
    columns = {"id": "int", "day": "date", "v": "string"}
    t.declare(columns=columns, partition_by=["v"], sort_by=["id"], on_change="replace")
    t.load({"a.csv": "id,day,v\n1,2026-01-01,x\n2,2026-02-01,y z\n"})
    theirs.agrees(1, 2)
    theirs.run("insert into {t} values (90, date'2026-01-05', 'y z', null, null)")
    corrected = t.load({"a.csv": "id,day,v\n3,2026-01-01,x\n", "b.csv": "id,day,v\n4,,y z\n"}).version
    theirs.agrees(3, 4, 90)
    renamed = {"id": "bigint", "day": "date", "w": {"type": "string", "aliases": ["v"]}}
    t.declare(columns=renamed, partition_by=["w"]).migrate()
    theirs.agrees(3, 4, 90)
    t.declare(partition_by=["month(day)"]).migrate()
    # On Delta a transform is a column, which other writers fill themselves.
    month = ", '2026-01'" * (t.format == "delta")
    theirs.run(f"insert into {{t}} values (91, date'2026-01-06', 'x', null, null{month})")
    t.load({"c.csv": "id,day,w\n5,2026-01-07,x\n"})
    theirs.agrees(3, 4, 5, 90, 91)
    t.declare(columns=columns, partition_by=["v"]).rollback(corrected)
    theirs.agrees(3, 4, 90)
    theirs.run("insert into {t} values (92, null, 'x', null, null)")
    assert t.optimize().rewritten
    theirs.agrees(3, 4, 90, 92)
    assert t.vacuum(retention=timedelta(0)).bytes
    theirs.run("insert into {t} values (93, null, null, null, null)")
    t.load({"c.csv": "id,day,v\n5,2026-01-07,x\n"})
    theirs.agrees(3, 4, 5, 90, 92, 93)


def test_spark_reads_and_appends_between_merges(spark, t):
    theirs = InSpark(spark, t.declare(**MERGE))
    t.load({"1.csv": "id,v,seq,op\n1,a,1,I\n2,a,1,I\n3,b,1,I\n"})
    theirs.run("insert into {t} values (90, 'a', 1, 'I', null, null, null), (91, 'a', 1, 'I', null, null, null)")
    t.load({"2.csv": "id,v,seq,op\n1,b,2,U\n2,a,2,D\n90,b,2,U\n"})
    theirs.agrees(1, 3, 90, 91)
    assert theirs.rows("id", "v") == [[1, "b"], [3, "b"], [90, "b"], [91, "a"]]
