"""A file read in parts comes to the same as one read whole. Needs no Spark: the parts run one after another."""

import codecs
import gzip
import json
import pickle
from datetime import UTC, datetime

import pyarrow.parquet as pq
import pytest
from projects import MERGE

from lakewright import Project
from lakewright.conform.rows import Conformer
from lakewright.engines.delivery import Delivery
from lakewright.engines.parts import run_in_parts
from lakewright.engines.side_files import CONTEXT
from lakewright.landing import limits

COUNT = 3000
COLUMNS = {"id": "int", "day": "date", "amount": "decimal(9,2)", "note": "string"}


class Rows(list):
    def add(self, rows):
        self.extend(rows.to_pylist())

    reset = list.clear

    def run_all(self, tasks):
        return (task() for task in tasks)


class InTurn:
    def __init__(self, before_run=lambda: None):
        self.rows, self.before_run = {}, before_run

    def ask(self, sources):
        return [pickle.loads(pickle.dumps(source)).run(Rows()) for source in sources]

    def run(self, sources):
        self.before_run()
        self.rows |= {number: Rows() for number in sources}
        return {number: pickle.loads(pickle.dumps(source)).run(self.rows[number]) for number, source in sources.items()}


def csv(changes=(), usual="{n},2026-01-01,1,plain", header="id,day,amount,note", end="\n"):
    lines = (dict(changes).get(n, usual).format(n=n) for n in range(COUNT))
    return end.join([header, *lines, ""]).encode()


def json_lines(changes=()):
    lines = (dict(changes).get(n, json.dumps({"id": n, "note": "é" * 9})) for n in range(COUNT))
    return "\n".join(lines).encode()


def delivery(trial, name, data, **keys):
    project = Project(trial.declare(**{"columns": COLUMNS} | keys).land({name: data}).root)
    with project.open("t") as (contract, table):
        landing, now = project.landing, datetime.now(UTC)
        return Delivery(Conformer(contract), table.prepare().layout, name, name, now, landing, landing.stat(name))


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 4001)


BAD = dict.fromkeys((5, 1500, 2999), "x{n},,,")
SEMICOLONS = {"header": "id;day;amount;note", "usual": "{n};;1.234;"}
SPLIT = {
    "rejects": ("a.csv", csv(BAD), {}),
    "quoted line breaks": ("a.csv", csv(BAD, usual='{n},,1,"one\r\n2,,1,""two""\n"', end="\r\n"), {}),
    "mark, title and footer": (
        "a.csv",
        codecs.BOM_UTF8 + "Übersicht\n\n".encode() + csv(BAD) + b"total\n",
        {"source": {"path": "*", "skip_footer": 1}},
    ),
    "settled at the end": ("a.csv", csv({2990: "{n},03/30/2026,1,", **BAD}, usual="{n},03/04/2026,1,"), {}),
    "wrong guesses are no rejects": ("a.csv", csv({0: "{n};;1,5;"}, **SEMICOLONS), {"max_rejected": 0}),
    "held: never settled": ("a.csv", csv(usual="{n},03/04/2026,1,"), {}),
    "held: conflict": ("a.csv", csv({1: "{n},03/30/2026,1,", 2990: "{n},30/03/2026,1,"}), {}),
    "held: count over all parts": ("a.csv", csv(BAD), {"max_rejected": 1}),
    "held: share": ("a.csv", csv(dict.fromkeys(range(0, COUNT, 50), "x,,,")), {}),
    "share over all parts": ("a.csv", csv(dict.fromkeys(range(29), "x,,,")), {}),
    "json": ("a.jsonl", json_lines({7: "{", 2000: '{"id": 1, "day": null, "new": 1}', 2999: "[]"}), {}),
    "held: late unknown field": ("a.jsonl", json_lines({2500: '{"new": 1}'}), {"on_unknown": "hold"}),
    "deletes": ("a.csv", csv({9: "9,a,2,D", 2900: "3,a,2,D"}, "{n},a,1,I", "id,v,seq,op"), MERGE),
}
WHOLE = {
    "held: open quote": ("a.csv", csv({2000: '{n},,1,"open'}), {}),
    "held: not UTF-8": ("a.csv", csv() + b"\xff", {}),
    "UTF-16": ("a.csv", csv(BAD).decode().encode("utf-16"), {}),
    "cp1252": ("a.csv", csv() + b"1,,,\xe9", {"source": {"path": "*", "encoding": "cp1252"}}),
    "gzip": ("a.csv.gz", gzip.compress(csv(BAD), 0), {}),
    "array": ("a.json", b"[" + json_lines().replace(b"\n", b",\n") + b"]", {}),
}


@pytest.mark.parametrize("case", [*SPLIT, *WHOLE])
def test_parts_give_the_rows_rejects_lines_hash_and_verdict_of_one_reader(delta, case):
    name, data, keys = (SPLIT | WHOLE)[case]
    source, runner = delivery(delta, name, data, **keys), InTurn()
    whole = source.run(rows := Rows())
    [parted], [numbers] = run_in_parts(runner, [source], 9000)
    assert (len(numbers) > 3) == (case in SPLIT)
    assert bool(whole.held) == case.startswith("held")
    assert parted == whole
    assert whole.held or [row for number in numbers for row in runner.rows[number]] == rows
    for ours, theirs in zip(parted.side_files, whole.side_files, strict=True):
        assert pq.read_table(delta.folder / ours).equals(pq.read_table(delta.folder / theirs))
        contexts = (pq.read_metadata(delta.folder / path).metadata.get(CONTEXT.encode()) for path in (ours, theirs))
        assert len(set(contexts)) == 1
    assert delta.strays() == {*parted.side_files, *whole.side_files}


@pytest.mark.parametrize(
    "after",
    [csv({1500: "{n},2026-01-02,1,plain"}), csv()[:20_000], csv(header="id,day,amount,nope")],
    ids=["value", "cut", "header"],
)
def test_a_file_that_changes_after_the_scan_is_held(delta, after):
    source = delivery(delta, "a.csv", csv())
    runner = InTurn(lambda: (delta.root / "landing/a.csv").write_bytes(after))
    [reading], _ = run_in_parts(runner, [source], 9000)
    assert "changed while it was read" in reading.held
