"""The main job beside the fastest unchecked scripts."""

import json
from dataclasses import dataclass

import inputs
from harness import each_way, main, ours, peer, project, race


@dataclass(frozen=True)
class Workload:
    name: str
    columns: dict
    partition: str
    sort: str
    suffix: str = "csv"

    def project(self, label, landing=None, **contract):
        layout = {"columns": self.columns, "partition_by": [self.partition], "sort_by": [self.sort]}
        return project(label, landing or getattr(inputs, self.name)(), **layout | contract)

    def peer(self, label, script="duckdb_delta.py", landing=None, suffix=None):
        files = (landing or getattr(inputs, self.name)()) / f"*.{suffix or self.suffix}"
        return peer(label, script, files, json.dumps(self.columns), self.partition.replace("day(", "date("), self.sort)


LINEITEM = Workload("lineitem", inputs.LINEITEM, "year(l_shipdate)", "l_partkey")
EVENTS = Workload("events", inputs.EVENTS, "day(occurred_at)", "user_id", "jsonl")
VISITS = Workload("visits", inputs.VISITS, "day(seen_at)", "session")


def load(workload, *others):
    race(
        workload.name,
        *each_way(ours("Lakewright, Delta", workload.project("delta"))),
        ours("Lakewright, Iceberg", workload.project("iceberg", format="iceberg")),
        workload.peer("DuckDB into delta-rs"),
        *(workload.peer(*other) for other in others),
    )


POLARS, DLT = ("Polars into delta-rs", "polars_delta.py"), ("dlt, unsorted", "dlt_delta.py")

if __name__ == "__main__":
    main(
        {
            "lineitem": lambda: load(LINEITEM, POLARS, DLT),
            "events": lambda: load(EVENTS),
            "visits": lambda: load(VISITS, POLARS),
        }
    )
