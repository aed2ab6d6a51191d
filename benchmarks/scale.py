"""At ten times the size, with default settings, under a memory cap. Needs about 40 GB of disk."""

import itertools
import os
import shutil
import statistics
import subprocess
import time
from dataclasses import replace

import inputs
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from changes import KEY, changed_rows, redeclare
from deltalake import DeltaTable
from harness import empty, main, ours, project, race
from inputs import WORK, made
from inputs_of_all_kinds import WIDE, small_files, wide
from load import EVENTS, LINEITEM

from lakewright import Project

CAP_MB = 1536


def once(title, *contenders):
    race(title, *(replace(contender, cap_mb=CAP_MB) for contender in contenders), rounds=1)


def then(name, root, *arguments, prepare=lambda: None):
    return ours(name, root, *arguments, prepare=prepare)


def share_read(table):
    """What pyarrow's own skipping leaves to read for 1% of the sort key's range."""
    wanted = (ds.field("l_partkey") >= 1_000_000) & (ds.field("l_partkey") < 1_020_000)
    read = total = 0
    for fragment in ds.dataset(DeltaTable(table).file_uris()).get_fragments():
        footer = pq.read_metadata(fragment.path)
        groups = map(footer.row_group, range(footer.num_row_groups))
        sizes = [sum(group.column(at).total_compressed_size for at in range(group.num_columns)) for group in groups]
        read += sum(sizes[group.id] for group in fragment.subset(wanted).row_groups)
        total += sum(sizes)
    return read / total


def tenfold():
    landing = empty(WORK / "landings/tenfold")
    for path in inputs.lineitem(10).iterdir():
        os.link(path, landing / path.name)
    root = LINEITEM.project("tenfold", landing)
    once(
        "lineitem",
        ours("scale 1", LINEITEM.project("onefold")),
        ours("scale 10", root),
        then("verify --deep", root, "verify", "--deep"),
        then("optimize", root, "optimize"),
    )
    print(f"1% of the sort key's range reads {share_read(root / 'lake/t'):.1%} of the bytes")
    redeclare(root, **KEY)
    update = changed_rows("spread", "true")
    once(
        "lineitem at scale 10 as a merge table",
        ours("load", root),
        then("60,000 rows merged", root, prepare=lambda: shutil.copy(update, landing)),
    )


def one_file(folder):
    with (folder / "all.csv").open("wb") as target:
        for number, path in enumerate(sorted(inputs.lineitem(10).iterdir())[:53]):
            with path.open("rb") as source:
                header = source.readline()
                target.write(b"" if number else header)
                shutil.copyfileobj(source, target)


def one_array(folder):
    with (folder / "all.json").open("wb") as target:
        for number, path in enumerate(7 * sorted(inputs.events().iterdir())):
            target.write((b"," if number else b"[") + path.read_bytes().rstrip().replace(b"\n", b","))
        target.write(b"]")


def large_files():
    whole = made("one_csv", one_file)

    def packed(folder):
        with (folder / "all.csv.gz").open("wb") as target:
            subprocess.run(["gzip", "-1c", whole / "all.csv"], stdout=target, check=True)

    once(
        "one file of 5 GB",
        ours("CSV, into one partition", LINEITEM.project("large", whole, partition_by=[])),
        ours("gzip", LINEITEM.project("large_gzip", made("one_gzip", packed))),
        ours("a JSON array", EVENTS.project("large_json", made("one_array", one_array))),
    )


def partitions():
    once("5,000 partitions", ours("lineitem", LINEITEM.project("many", partition_by=["bucket(5000, l_orderkey)"])))


def columns():
    def make(folder):
        for copy in range(10):
            os.link(wide() / "0.csv", folder / f"{copy}.csv")

    once("1,000 columns, 4.9 GB", ours("CSV", WIDE.project("columns", made("ten_wide", make), on_duplicate="load")))


def files():
    few, many = (LINEITEM.project(f"files{count}", small_files(count)) for count in (10_000, 100_000))
    once("small files", ours("10,000", few), ours("100,000", many), then("100,000, nothing new", many))


def commits():
    for format in ("delta", "iceberg"):
        landing, seconds = empty(WORK / "landings/commits"), []
        lake = Project(project("commits", landing, format=format, columns={"id": "int"}, retention="0s"))
        names = itertools.count(1_000_000)

        def land(landing=landing, names=names):
            (landing / f"{(number := next(names))}.csv").write_text(f"id\n{number}\n")

        for number in range(2020):
            land()
            start = time.perf_counter()
            lake.ingest("t")
            seconds.append(time.perf_counter() - start)
            if number % 100 == 99:
                lake.optimize("t")
                lake.vacuum("t")
            if number in (20, 2019):
                race(f"{format}, after {number} commits", then("the command", lake.root, prepare=land), rounds=5)
        first, last = (1000 * statistics.median(part) for part in (seconds[1:21], seconds[-20:]))
        print(
            f"{format}: a small load in a running process takes {first:.0f} ms, and after 2,000 commits {last:.0f} ms"
        )


if __name__ == "__main__":
    main({section.__name__: section for section in (tenfold, large_files, partitions, columns, files, commits)})
