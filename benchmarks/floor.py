"""Where the main job's time goes: the CPU seconds inside the libraries' calls, on one thread."""

import functools
import os
import time
from collections import Counter

import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from harness import main
from load import EVENTS, LINEITEM, VISITS

from lakewright import Project
from lakewright.landing import json_reader, json_tape, json_values

CALLS = {
    "Arrow's CSV parser": [(pyarrow.csv, "read_csv")],
    "msgspec's check of the grammar": [(json_reader, "split_values")],
    "numpy: the index of the JSON": [(json_tape.Tape, "__init__")],
    "numpy: finding each value in it": [(json_values.JsonValues, name) for name in ("members", "items", "entries")],
    "Arrow's casts": [(pc, "cast")],
    "Arrow's take: cutting, partitioning and sorting": [(pc, "take")],
    "Arrow's Parquet writer": [(pq.ParquetWriter, "write_table")],
    "Arrow's Parquet reader, for the audit": [(pq.ParquetFile, "read_row_group")],
}
spent = Counter()


def timed(label, real):
    """Time inside another timed call counts for the inner one only."""

    @functools.wraps(real)
    def call(*arguments, **options):
        start = time.thread_time() - spent.total()
        try:
            return real(*arguments, **options)
        finally:
            spent[label] += time.thread_time() - spent.total() - start

    return call


def profile(workload):
    lake = Project(workload.project("floor"))
    spent.clear()
    start = time.process_time()
    lake.ingest("t")
    total = time.process_time() - start
    print(f"\n{workload.name}: {total:.1f} CPU seconds")
    for label, seconds in [*spent.most_common(), ("all else", total - spent.total())]:
        print(f"| {label} | {seconds / total:.0%} |")


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    for label, calls in CALLS.items():
        for owner, name in calls:
            setattr(owner, name, timed(label, getattr(owner, name)))
    main({each.name: functools.partial(profile, each) for each in (LINEITEM, EVENTS, VISITS)})
