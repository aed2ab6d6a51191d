"""Parquet files beside the data: a delivery's rejects, and the deletes on their way into a merge."""

from __future__ import annotations

import contextlib
import json
import uuid
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from lakewright.errors import MissingFileError, TableError
from lakewright.storage import Folder
from lakewright.tables.ledger import FOLDER

REJECTS, SCRATCH, TOMBSTONES = (f"{FOLDER}/{name}" for name in ("rejects", "scratch", "tombstones"))
CONTEXT = "lakewright.context"


def mark_of(delivery: str) -> str:
    """How the names of a delivery's reject files start, in every version of the table."""
    return f"{xxhash.xxh3_64_hexdigest(delivery.encode())}-"


class SideFile:
    """Made when the first rows come, and removed again unless it is kept. Each write is one row group."""

    def __init__(self, folder: Folder | None, under: str, mark: str = "") -> None:
        self.folder, self.stem = folder, f"{under}/{mark}"
        self.path = ""
        self.stack = contextlib.ExitStack()
        self.writer: pq.ParquetWriter | None = None
        self.kept = False

    def __enter__(self) -> SideFile:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if self.folder and self.path and (failure or not self.kept):
            with contextlib.suppress(OSError, pa.ArrowException):
                self.stack.close()
            self.folder.delete(self.path)

    def write(self, rows: pa.Table | None) -> None:
        if self.folder is None or not rows:
            return
        if self.writer is None:
            self.path = f"{self.stem}{uuid.uuid4().hex}.parquet"
            file = self.stack.enter_context(self.folder.create(self.path))
            writer = pq.ParquetWriter(file, rows.schema, compression="zstd", write_page_checksum=True)
            self.writer = self.stack.enter_context(writer)
        self.writer.write_table(rows, row_group_size=rows.num_rows)

    def keep(self, metadata: dict[str, str]) -> str | None:
        """The file's path in the folder, or None if no rows came."""
        if self.writer is None:
            return None
        self.writer.add_key_value_metadata(metadata)
        self.stack.close()
        self.kept = True
        return self.path


@contextlib.contextmanager
def read_side_file(folder: Folder, path: str) -> Iterator[tuple[dict[bytes, bytes], Iterator[pa.Table]]]:
    """Its metadata and its row groups."""

    @contextlib.contextmanager
    def blame() -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowInvalid) as error:
            raise (MissingFileError if isinstance(error, FileNotFoundError) else TableError)(
                f"{path} under {folder.url} is missing or damaged ({error}). "
                "Restore it from a backup, or read its delivery again with `lakewright ingest --reload`."
            ) from error

    def groups() -> Iterator[pa.Table]:
        with blame():
            for number in range(reader.num_row_groups):
                yield reader.read_row_group(number, use_threads=False)

    with blame():
        reader = pq.ParquetFile(folder.open(path), page_checksum_verification=True)
    with contextlib.closing(reader):
        yield reader.metadata.metadata or {}, groups()


@contextlib.contextmanager
def read_rejects(folder: Folder, path: str) -> Iterator[tuple[dict[str, Any], Iterator[pa.Table]]]:
    """How the delivery was written, and its rejects batch by batch."""
    with read_side_file(folder, path) as (metadata, groups):
        yield json.loads(metadata[CONTEXT.encode()]), groups
