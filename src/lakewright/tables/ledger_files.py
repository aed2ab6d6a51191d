"""The ledger's stored form: a JSON manifest over Parquet segments, each with a checksum."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from lakewright.errors import TableError
from lakewright.storage import Folder

FORMAT_VERSION = 1
PREFIX = "_lakewright/ledger/"
SEGMENT_SCHEMA = pa.schema(
    [
        ("name", pa.string()),
        ("path", pa.string()),
        ("delivery", pa.int64()),
        ("state", pa.string()),
        ("size", pa.int64()),
        ("mtime_ns", pa.int64()),
        ("hash", pa.string()),
        ("records", pa.int64()),
        ("rows", pa.int64()),
        ("rejected", pa.int64()),
        ("dismissed", pa.int64()),
        ("rejects", pa.string()),
        ("undeclared", pa.dictionary(pa.int32(), pa.string())),
        ("loaded_at", pa.timestamp("us", "UTC")),
        ("version", pa.int64()),
        ("forgotten", pa.bool_()),
    ]
)


@dataclass(frozen=True)
class Segment:
    path: str
    rows: int
    checksum: str


@dataclass(frozen=True)
class Manifest:
    id: int = 0
    parent: int = 0
    """The ledger that the table pointed at before this one."""
    segments: tuple[Segment, ...] = ()
    """Oldest first."""
    tombstones: tuple[str, ...] = ()
    rejects: tuple[str, ...] = ()
    """The reject files that this commit opened, so that vacuum need not read every version's entries."""
    facts: dict[str, Any] = field(default_factory=dict)
    field_ids: tuple[tuple[tuple[str, ...], int], ...] = ()
    """For a format that keeps none itself."""
    horizon: int = 0
    """Vacuum has given up the versions before this one."""
    disturbance: str | None = None
    """Carried along until a rollback or a full reload, so that an unrelated commit does not hide it."""


def new_id(version: int) -> int:
    """Racing writers of one version never share a name."""
    return version << 32 | int.from_bytes(os.urandom(4))


def version_of(ledger_id: int) -> int:
    return ledger_id >> 32


def manifest_path(ledger_id: int) -> str:
    return f"{PREFIX}{ledger_id:016x}.json"


def segment_path(ledger_id: int) -> str:
    return f"{PREFIX}{ledger_id:016x}.parquet"


def write_manifest(folder: Folder, manifest: Manifest) -> None:
    body = json.dumps(vars(manifest), default=asdict, separators=(",", ":")).encode()
    header = json.dumps({"format": FORMAT_VERSION, "checksum": xxhash.xxh3_64_hexdigest(body)}).encode()
    folder.write(manifest_path(manifest.id), header + b"\n" + body)


def read_manifest(folder: Folder, ledger_id: int) -> Manifest:
    path = manifest_path(ledger_id)
    first_line, _, body = _read(folder, path).partition(b"\n")
    try:
        header = json.loads(first_line)
        stored_format, checksum = header["format"], header["checksum"]
    except (ValueError, KeyError, TypeError):
        raise _damaged(folder, path, "has no valid header") from None
    if stored_format != FORMAT_VERSION:
        raise TableError(
            f"{folder.url}/{path}: this ledger has format {stored_format!r}, and this release reads format "
            f"{FORMAT_VERSION}. Upgrade Lakewright."
        )
    if checksum != xxhash.xxh3_64_hexdigest(body):
        raise _damaged(folder, path, "does not match its checksum")
    stored = json.loads(body)
    if stored["id"] != ledger_id:
        raise _damaged(folder, path, "holds another version's ledger")
    typed = {
        "segments": tuple(Segment(**segment) for segment in stored["segments"]),
        "tombstones": tuple(stored["tombstones"]),
        "rejects": tuple(stored["rejects"]),
        "field_ids": tuple((tuple(names), number) for names, number in stored["field_ids"]),
    }
    return Manifest(**stored | typed)


def write_segment(folder: Folder, ledger_id: int, rows: pa.Table) -> Segment:
    sink = pa.BufferOutputStream()
    pq.write_table(
        rows,
        sink,
        compression="zstd",
        use_dictionary=["state", "undeclared"],
        write_statistics=False,
        store_schema=False,
    )
    data = sink.getvalue()
    folder.write(segment_path(ledger_id), data)
    return Segment(segment_path(ledger_id), len(rows), xxhash.xxh3_64_hexdigest(data))


def read_segment(folder: Folder, segment: Segment) -> pa.Table:
    data = _read(folder, segment.path)
    if xxhash.xxh3_64_hexdigest(data) != segment.checksum:
        raise _damaged(folder, segment.path, "does not match its checksum")
    shared = {"undeclared"} & set(pq.read_schema(pa.BufferReader(data)).names)
    rows = pq.ParquetFile(pa.BufferReader(data), read_dictionary=list(shared)).read(use_threads=False)
    return pa.concat_tables([pa.Table.from_batches([], SEGMENT_SCHEMA), rows], promote_options="default")


def _read(folder: Folder, path: str) -> bytes:
    try:
        return folder.read(path)
    except FileNotFoundError:
        raise _damaged(folder, path, "is missing") from None


def _damaged(folder: Folder, path: str, problem: str) -> TableError:
    return TableError(
        f"{folder.url}/{path}: this ledger file {problem}, so it is unknown which files are loaded. "
        "Put it back from a backup, or run `lakewright rollback` to a version from before the damage."
    )
