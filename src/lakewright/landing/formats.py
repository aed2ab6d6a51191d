"""Open a landing file of any format, and read raw records again without their file."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakewright.contract import Column, Source
from lakewright.errors import HeldError
from lakewright.landing.binary import read_binary, reread_binary
from lakewright.landing.csv_reader import read_csv, reread_csv
from lakewright.landing.json_reader import parse_lines, read_json
from lakewright.landing.limits import MAX_RECORD_BYTES
from lakewright.landing.stream import HashedFile, read_head, to_utf8, unpack
from lakewright.landing.values import Batch, Document
from lakewright.landing.vectors import concat_text, lines_at, owners, text_bytes

EXTENSIONS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv", ".txt"), "csv"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson", ".geojson"), "json"),
    ".avro": "avro",
    ".orc": "orc",
    ".parquet": "parquet",
    ".pq": "parquet",
}


def format_of(name: str, source: Source) -> str:
    if found := source.format or EXTENSIONS.get(PurePosixPath(name).suffix.lower()):
        return found
    raise HeldError(
        "the extension names no format that Lakewright reads (CSV, JSON, Avro, ORC, Parquet). "
        "Set `source.format`, narrow `source.path`, or have a spreadsheet saved as CSV."
    )


@contextlib.contextmanager
def open_document(
    file: HashedFile, path: str, source: Source, columns: Mapping[str, Column], supplied: set[str]
) -> Iterator[Document]:
    """`columns` can come from the file; those in `supplied` need not, since its path gives them."""
    name, blocks = unpack(file, path)
    kind = format_of(name if PurePosixPath(name).suffix else PurePosixPath(path).stem, source)
    if kind in ("csv", "json"):
        text = to_utf8(blocks, source.encoding)
        head = read_head(text, lambda head: not head.isspace())
        if not head or (head.isspace() and len(head) <= MAX_RECORD_BYTES):
            yield Document(iter(()), {"format": kind}, blank=True)
        else:
            text = itertools.chain([head], text)
            yield read_csv(text, source, columns, supplied) if kind == "csv" else read_json(text, source)
    elif name == path:
        yield read_binary(kind, file.file)
    else:
        with tempfile.TemporaryFile() as unpacked:
            unpacked.writelines(blocks)
            yield read_binary(kind, pa.PythonFile(unpacked, "r"))


def reread(rejects: pa.Table, context: dict[str, Any], columns: Mapping[str, Column], supplied: set[str]) -> Batch:
    """Stored rejects as a batch in which each record has its first line number again."""
    lines, raw = rejects["line"].to_numpy(), rejects["raw"].combine_chunks()
    if context["format"] not in ("csv", "json"):
        return reread_binary(rejects["typed"].combine_chunks())
    if context["format"] == "json":
        raw = pc.replace_substring_regex(raw, r"[\r\n]", " ")
    data, offsets = text_bytes(concat_text(raw, "\n"))
    text = data.tobytes()
    batch = parse_lines(text, 1) if context["format"] == "json" else reread_csv(context, columns, supplied)(text)
    firsts = lines_at(text, offsets[:-1], 1)
    return dataclasses.replace(
        batch,
        lines=lambda: lines[owners(firsts, batch.lines())],
        numbers=lambda: rejects["position"].to_numpy()[owners(firsts, batch.lines())],
        broken=[broken._replace(lines=np.take(lines, owners(firsts, broken.lines))) for broken in batch.broken],
    )
