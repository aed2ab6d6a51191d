"""Small CSV or JSON Lines files that start alike, as one batch."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lakewright.contract import Column, Source
from lakewright.landing.csv_reader import read_csv
from lakewright.landing.formats import format_of
from lakewright.landing.json_reader import parse_lines
from lakewright.landing.stream import to_utf8
from lakewright.landing.values import Batch, Document
from lakewright.landing.vectors import Index


@dataclass(frozen=True)
class Joined:
    document: Document
    batch: Batch
    files: list[int]
    """The numbers of the files that are in it."""
    first_lines: Index
    """For each of those, the line of the batch on which its records start."""


def read_joined(
    contents: Sequence[bytes], path: str, source: Source, columns: Mapping[str, Column], supplied: set[str]
) -> Joined | None:
    """None unless each record is sure to be read as it would be in its own file."""
    is_csv = format_of(path, source) == "csv"
    head = contents[0][: contents[0].find(b"\n") + 1] if is_csv else b""
    start = head or b"{"
    files = [
        n for n, data in enumerate(contents) if data.startswith(start) and data.count(b"\r") == data.count(b"\r\n")
    ]
    bodies = [contents[number][len(head) :].removesuffix(b"\n") + b"\n" for number in files]
    if len(files) < 2 or (is_csv and (not source.header or source.skip_rows or source.escape_mark)):
        return None
    text = b"".join(to_utf8(iter([b"".join((head, *bodies))]), None))
    first_lines = np.array(list(itertools.accumulate((body.count(b"\n") for body in bodies), initial=1 + is_csv)))
    if is_csv:
        document = read_csv(iter([text]), source, columns, supplied)
        [batch] = (parse() for parse in document.blocks)
        if not document.has_plain_header:
            return None
    else:
        document, batch = Document(iter(()), {"format": "json"}), parse_lines(text, 1)
    # Each file must start with a record of its own, and in JSON each line must be one whole record.
    lines = batch.lines()
    if is_csv:
        filled = [bool(body.strip()) for body in bodies]
        starts = np.concatenate([lines, *(each.lines for each in batch.broken)])
        whole = bool(np.isin(first_lines[:-1][filled], starts).all())
    else:
        whole = np.array_equal(lines, np.arange(1, first_lines[-1]))
    return Joined(document, batch, files, first_lines[:-1]) if whole else None
