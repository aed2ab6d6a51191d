"""Read many small text files as one block.

A file costs a few milliseconds however small it is. So neighbours that start alike are joined, read and conformed
once, and each file that turns out plainly clean takes its share. Any other file is then read by itself as usual.
"""

from __future__ import annotations

import codecs
import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np
import pyarrow as pa

from lakewright.conform.constants import delivery_constants, path_texts
from lakewright.conform.spelling import Spelling
from lakewright.contract import SOURCE_FILE, SOURCE_LINE
from lakewright.engines.delivery import Delivery, Reading
from lakewright.errors import HeldError
from lakewright.landing.formats import EXTENSIONS
from lakewright.landing.joined import Joined, read_joined
from lakewright.landing.stream import HashedFile
from lakewright.landing.vectors import Index, owners, wrap

_SMALL_BYTES = 256 << 10
_BUNDLE_BYTES = 2 << 20
_BUNDLE_FILES = 512


@dataclass(frozen=True)
class Shares:
    rows: pa.Table
    readings: dict[int, Reading]
    """By the file's number in the bundle, in the order of the rows."""


def bundle(sources: Sequence[object]) -> Iterator[range]:
    """The sources in runs that may be read together. Most runs are one source."""
    start, size, kind = 0, 0, None
    for number, source in enumerate(sources):
        own, own_size = (_kind(source), source.size) if _is_small(source) else (None, 0)
        if number and (own is None or own != kind or size > _BUNDLE_BYTES or number - start == _BUNDLE_FILES):
            yield range(start, number)
            start, size = number, 0
        kind, size = own, size + own_size
    if sources:
        yield range(start, len(sources))


def _is_small(source: object) -> TypeGuard[Delivery]:
    return type(source) is Delivery and source.size < _SMALL_BYTES


def _kind(delivery: Delivery) -> object:
    source, extension = delivery.conformer.source, "." + delivery.path.rpartition(".")[2].lower()
    plain = not (source.skip_footer or source.records) and codecs.lookup(source.encoding or "utf-8").name == "utf-8"
    with contextlib.suppress(HeldError):
        if plain and EXTENSIONS.get(extension) in ("csv", "json") and source.format in (None, "csv", "json"):
            return extension, path_texts(delivery.conformer.contract, delivery.path)
    return None


def read_together(deliveries: Sequence[Delivery]) -> Shares | None:
    """The rows and readings of the clean files, exactly as each would give them alone."""
    first, contents, hashes = deliveries[0], [], []
    conformer, texts = first.conformer, path_texts(first.conformer.contract, first.path)
    try:
        for delivery in deliveries:
            with delivery.landing.open(delivery.path) as opened:
                contents.append((file := HashedFile(opened, delivery.size)).read())
                hashes.append(delivery.finish(file))
        joined = read_joined(contents, first.path, conformer.source, conformer.columns, set(texts))
        if joined is None:
            return None
        spelling = Spelling(joined.document.context.get("delimiter"))
        constants = delivery_constants(conformer.contract, texts, first.loaded_at)
        conformed = conformer.conform(joined.batch, "", constants, spelling)
        # One file's values must not settle another's, nor one file's records bring a field for another.
        if not spelling.is_beyond_doubt() or not _fields_are_everywhere(joined, conformed.unknown):
            return None
        shared = Reading(brought=set(conformed.brought), unknown=dict.fromkeys(conformed.unknown))
        first.check(shared, joined.document, finished=True)
    except (HeldError, FileNotFoundError, PermissionError):
        return None
    odd = [
        table[name].to_numpy()
        for table, name in ((conformed.rejects, "line"), (conformed.deletes, SOURCE_LINE))
        if table
    ]
    odd_lines = np.concatenate([np.zeros(0, np.int64), *odd])
    lines = joined.batch.lines()[~np.isin(joined.batch.lines(), odd_lines)]
    files = owners(joined.first_lines, lines)
    counts = np.bincount(files, minlength=len(joined.files))
    counts[owners(joined.first_lines, odd_lines)] = 0
    rows = _labelled(conformed.rows, [deliveries[number].name for number in joined.files], files, lines, joined)
    readings = {
        number: dataclasses.replace(shared, hash=hashes[number], rows=count)
        for number, count in zip(joined.files, counts.tolist(), strict=True)
        if count
    }
    return Shares(rows.filter(pa.array(counts[files] > 0)) if len(odd_lines) else rows, readings)


def _fields_are_everywhere(joined: Joined, unknown: Sequence[str]) -> bool:
    """Whether each file has each field."""
    members, files = joined.batch.records.members()[1], owners(joined.first_lines, joined.batch.lines())
    filled = len(np.unique(files))
    everywhere = all(member.rows is None or len(np.unique(files[member.rows])) == filled for member in members)
    return everywhere and set(unknown) <= {member.name for member in members}


def _labelled(rows: pa.Table, names: list[str], files: Index, lines: Index, joined: Joined) -> pa.Table:
    labels = {
        SOURCE_FILE: pa.DictionaryArray.from_arrays(wrap(files.astype(np.int32)), pa.array(names), safe=False),
        SOURCE_LINE: wrap(lines - joined.first_lines[files] + joined.first_lines[0]),
    }
    return pa.table([labels.get(name, rows[name]) for name in rows.column_names], rows.column_names)
