"""Read one landing file under a contract, without a table."""

import json
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pyarrow.parquet as pq
import yaml

from lakewright.conform.rows import Conformer
from lakewright.contract import load_contract
from lakewright.contract.arrow import arrow_schema
from lakewright.engines.delivery import Delivery
from lakewright.layout.model import Layout
from lakewright.storage import Folder


class ListSink:
    def __init__(self):
        self.tables = []

    def add(self, rows):
        rows.validate(full=True)
        self.tables.append(rows)

    def reset(self):
        self.tables.clear()

    def run_all(self, tasks):
        yield from (task() for task in tasks)


@dataclass
class Read:
    held: str | None
    rows: list
    rescued: list
    rejects: list
    missing: tuple
    unknown: list

    @property
    def lines(self):
        return [reject["line"] for reject in self.rejects]

    @property
    def values(self):
        return [row[0] for row in self.rows]


def read(data, columns, name="a.csv", source=None, **keys):
    with tempfile.TemporaryDirectory() as root:
        document = {"source": {"path": "**/*", **(source or {})}, "columns": columns, "max_rejected": "100%", **keys}
        (path := Path(root, "t.yaml")).write_text(yaml.safe_dump(document, sort_keys=False))
        contract, folder, sink = load_contract(path), Folder(root), ListSink()
        (file := Path(root, name)).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data.encode() if isinstance(data, str) else data)
        layout, now = Layout(folder, arrow_schema(contract)), datetime.now(UTC)
        reading = Delivery(Conformer(contract), layout, name, name, now, folder, folder.stat(name)).run(sink)
        rows = [row for table in sink.tables for row in table.to_pylist(maps_as_pydicts="strict")]
        rejects = pq.read_table(Path(root, reading.rejects)).to_pylist() if reading.rejects else []
    assert (reading.rows, reading.rejected) == (len(rows), len(rejects))
    return Read(
        reading.held,
        [[row[column] for column in columns] for row in rows],
        [json.loads(row["_rescued"] or "null") for row in rows],
        rejects,
        reading.missing,
        list(reading.unknown),
    )


def cells(texts, column, delimiter=",", **options):
    """Each text as the quoted cell of one record: its value, or the reject's reason."""
    body = "".join(f'"{text.replace(chr(34), chr(34) * 2)}"{delimiter}{at}\n' for at, text in enumerate(texts))
    result = read(f"v{delimiter}at\n{body}", {"v": column, "at": "int"}, **options)
    if result.held:
        return result.held
    found = {at: value for value, at in result.rows} | {r["line"] - 2: Rejected(r["reason"]) for r in result.rejects}
    return [found[at] for at in range(len(texts))]


class Rejected:
    """Equal to another if one's reason holds the other's words."""

    def __init__(self, reason=""):
        self.reason = reason

    def __eq__(self, other):
        return isinstance(other, Rejected) and (self.reason in other.reason or other.reason in self.reason)

    def __repr__(self):
        return f"Rejected({self.reason!r})"
