"""Merges, corrections and upkeep on lineitem, beside the table libraries' own calls."""

import os
from datetime import timedelta

import duckdb
import inputs
import yaml
from harness import each_way, empty, kept, main, ours, peer, race
from inputs import WORK, made, sized
from inputs_of_all_kinds import variant
from load import LINEITEM

from lakewright import Project

KEY = {"mode": "merge", "key": ["l_orderkey", "l_linenumber"]}


def loaded(name, files=None, **contract):
    """A project with lineitem loaded from a landing folder of its own."""
    landing = empty(WORK / "landings" / name)
    for path in (files or inputs.lineitem()).iterdir():
        os.link(path, landing / path.name)
    root = LINEITEM.project(name, landing, **contract)
    Project(root).ingest("t")
    return root, landing, kept(root / "lake")


def redeclare(root, **keys):
    path = root / "assets/t.yaml"
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | keys, sort_keys=False))


def changed_rows(name, where, count=60_000):
    rows = f"from read_csv('{inputs.lineitem()}/*', columns = {inputs.LINEITEM}) where {where}"
    select = (
        f"select * replace (l_quantity + 1 as l_quantity) {rows} order by hash(l_orderkey, l_linenumber) limit {count}"
    )
    return made(name, lambda folder: duckdb.sql(f"copy ({select}) to '{folder}/update.csv'")) / "update.csv"


def merge():
    delta, landing, restore_delta = loaded("merge_delta", **KEY)
    iceberg, other_landing, restore_iceberg = loaded("merge_iceberg", format="iceberg", **KEY)
    for name, where in (("spread", "true"), ("local", "year(l_shipdate) = 1995")):
        update = changed_rows(name, where)
        for folder in (landing, other_landing):
            (folder / "update.csv").write_bytes(update.read_bytes())
        contenders = [
            *each_way(ours("Lakewright, Delta", delta, prepare=restore_delta)),
            ours("Lakewright, Iceberg", iceberg, prepare=restore_iceberg),
            peer("DeltaTable.merge", "plain.py", "merge_delta", delta / "lake/t", update, prepare=restore_delta),
        ]
        race(f"60,000 rows merged, {name}", *contenders)


def correct():
    root, landing, _ = loaded("correct", on_change="replace")
    (landing / "small.csv").write_bytes(changed_rows("hundred", "year(l_shipdate) = 1995", sized(100, 5)).read_bytes())
    Project(root).ingest("t")
    alone = kept(root / "lake")
    (landing / "small.csv").write_bytes(changed_rows("ninety", "year(l_shipdate) = 1995", sized(90, 4)).read_bytes())
    for title in ("in a data file of its own", "compacted into one of seven partitions"):
        delete = peer("DeltaTable.delete", "plain.py", "delete_delta", root / "lake/t", "small.csv", prepare=alone)
        race(f"a corrected file of 100 rows, {title}", *each_way(ours("Lakewright", root, prepare=alone)), delete)
        alone()
        Project(root).optimize("t")
        alone = kept(root / "lake")


def fragmented(name, **contract):
    """Lineitem in 100 loads, which leave 700 small files."""

    def make(folder):
        rows, keys = f"from read_csv('{inputs.lineitem()}/*', columns = {inputs.LINEITEM})", sized(60001, 10)
        duckdb.sql(
            f"copy (select *, l_orderkey // {keys} as load {rows}) to '{folder}' (format parquet, partition_by load)"
        )

    landing = empty(WORK / "landings" / name)
    root = LINEITEM.project(name, landing, **contract)
    for number, part in enumerate(sorted(made("hundredths", make).iterdir())):
        for path in part.iterdir():
            os.link(path, landing / f"{number}-{path.name}")
        Project(root).ingest("t")
    return root, kept(root / "lake")


def optimize():
    (root, restore), (iceberg, restore_iceberg) = fragmented("small"), fragmented("small_iceberg", format="iceberg")
    race(
        "700 small files compacted",
        *each_way(ours("Lakewright, sorted", root, "optimize", prepare=restore)),
        ours("Lakewright, sorted, Iceberg", iceberg, "optimize", prepare=restore_iceberg),
        peer("delta-rs, unsorted", "plain.py", "compact", root / "lake/t", prepare=restore),
    )
    redeclare(root, sort_by=[], zorder_by=(columns := ["l_partkey", "l_suppkey"]))
    race(
        "700 small files in Z-order",
        *each_way(ours("Lakewright", root, "optimize", prepare=restore)),
        peer("delta-rs", "plain.py", "z_order", root / "lake/t", *columns, prepare=restore),
    )
    restore()
    Project(root).optimize("t")
    compacted = kept(root / "lake")
    race(
        "vacuum of those 700 files",
        *each_way(ours("Lakewright", root, "vacuum", "--retention", "0s", prepare=compacted)),
        peer("delta-rs", "plain.py", "vacuum", root / "lake/t", prepare=compacted),
    )
    Project(root).vacuum("t", retention=timedelta(0))


def read():
    root, _, restore = loaded("read")
    table, sql = root / "lake/t", "select l_returnflag, sum(l_extendedprice) from t where l_partkey < 50000 group by 1"
    race(
        "verify",
        *each_way(ours("Lakewright", root, "verify", prepare=restore)),
        *each_way(ours("Lakewright, --deep", root, "verify", "--deep", prepare=restore)),
        peer("delta-rs reads every row", "plain.py", "scan", table),
    )
    race(
        "query",
        *each_way(ours("Lakewright", root, "query", sql, prepare=restore)),
        peer("DuckDB", "plain.py", "query", table, sql),
    )
    race(
        "inspect",
        *each_way(ours("Lakewright", root, "inspect", "t", prepare=restore)),
        peer("the footers", "plain.py", "footers", table),
    )
    race(
        "reload",
        *each_way(ours("Lakewright", root, "ingest", "--reload", prepare=restore)),
        LINEITEM.peer("DuckDB into delta-rs"),
    )
    redeclare(root, columns=inputs.LINEITEM | {"l_linenumber": "bigint"})
    race(
        "a widened column in Delta",
        *each_way(ours("Lakewright", root, "migrate", prepare=restore)),
        peer("delta-rs rewrites", "plain.py", "rewrite", table, "l_linenumber", prepare=restore),
    )


def replay():
    files = variant("unknown_tax", "* replace (if(n % 100 = 0, 'n/a', l_tax::text) as l_tax)")
    root, _, restore = loaded("replay", files, max_rejected="2%")
    redeclare(root, source={"path": "*", "null_values": ["n/a"]})
    mended = changed_rows("spread", "true").parent
    race(
        "60,000 rejects replayed",
        *each_way(ours("Lakewright", root, "replay", prepare=restore)),
        LINEITEM.peer("DuckDB into delta-rs", landing=mended),
    )


if __name__ == "__main__":
    main({"merge": merge, "correct": correct, "optimize": optimize, "read": read, "replay": replay})
