import dataclasses
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from projects import MERGE

from lakewright import Project, TableError
from lakewright.layout.model import ColumnStats
from lakewright.tables.protocol import Change


@pytest.fixture
def loaded(t):
    t.declare(sort_by=["id"], max_rejected=1).load({"a.csv": "id\nx\n" + "".join(f"{n * n}\n" for n in range(500))})
    t.sound()
    return t


def problems(t, **options):
    return " ".join(finding.problem for finding in t.verify(**options).findings)


def recommit(t, edit, **changes):
    """Put a copy of the table's one data file in its place, as a faulty writer might."""
    with Project(t.root).open("t") as (_, table):
        [file] = (snapshot := table.snapshot()).files
        rows, path = edit(pq.ParquetFile(t.folder / file.path).read()), file.path.replace("-000000", "-000001")
        pq.write_table(rows, t.folder / path, compression=changes.pop("codec", "zstd"))
        copy = dataclasses.replace(
            file, path=path, size=(t.folder / path).stat().st_size, rows=rows.num_rows, **changes
        )
        table.commit(Change("fault", add=[copy], remove=[file]), snapshot)


def test_a_flipped_byte_is_named(loaded):
    [path] = loaded.data_files()
    data = bytearray((loaded.folder / path).read_bytes())
    data[150] ^= 1
    (loaded.folder / path).write_bytes(data)
    assert f"{path} is damaged" in problems(loaded)


@pytest.mark.parametrize("pattern", ["part-*", "_lakewright/rejects/*", "_lakewright/ledger/*.parquet"])
def test_a_missing_file_is_named(loaded, pattern):
    [path] = loaded.folder.rglob(pattern)
    path.unlink()
    assert path.name in problems(loaded)


@pytest.mark.parametrize("damage", [os.unlink, lambda path: path.write_bytes(path.read_bytes()[:-2] + b"00")])
@pytest.mark.parametrize("suffix", ["parquet", "json"])
def test_a_damaged_ledger_never_causes_a_second_load(loaded, damage, suffix):
    for path in loaded.folder.glob(f"_lakewright/ledger/*.{suffix}"):
        damage(path)
    with pytest.raises(TableError, match="ledger"):
        loaded.ingest()
    assert "ledger" in problems(loaded)
    assert len(loaded.ids()) == 500


@pytest.mark.parametrize(
    ("edit", "changes", "words"),
    [
        (lambda rows: rows, {"stats": {("id",): ColumnStats(0, 10, 0)}}, "outside the bounds"),
        (lambda rows: rows, {"codec": "snappy"}, "not ZSTD"),
        (lambda rows: rows.sort_by([("id", "descending")]), {}, "not sorted"),
        (lambda rows: rows.slice(1), {}, "500 rows in the ledger and 499"),
    ],
    ids=["bounds", "codec", "order", "rows"],
)
def test_a_faulty_commit_is_found(loaded, edit, changes, words):
    recommit(loaded, edit, **changes)
    assert words in problems(loaded)


@pytest.mark.parametrize("keys", [{}, MERGE | {"partition_by": None}], ids=["append", "merge"])
def test_only_deep_sees_a_changed_value(t, keys):
    t.declare(**{"columns": MERGE["columns"]} | keys).load({"a.csv": "id,v,seq,op\n1,a,1,I\n1,b,2,U\n2,c,1,I\n"})
    t.sound()
    recommit(t, lambda rows: rows.set_column(1, rows.field(1), pa.array(["b"] * rows.num_rows)))
    assert problems(t) == ""
    assert "a.csv gives other values" in problems(t, deep=True)


def test_deep_says_what_it_could_not_compare(loaded):
    assert "not compared" in loaded.land({"a.csv": "id\n1\n"}).sound().notes[0]


def test_a_contract_that_differs_is_a_finding(loaded):
    assert "migrate" in problems(loaded.declare(columns={"id": {"type": "bigint", "required": True}}))
