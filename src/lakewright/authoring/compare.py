"""A user's own data in five file formats: size, read time, and which types come back."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from lakewright.authoring.drafting.survey import opened
from lakewright.authoring.infer import examine
from lakewright.authoring.rivals import RIVALS, Rival
from lakewright.conform.rows import Conformer
from lakewright.conform.spelling import Spelling
from lakewright.contract import Source
from lakewright.contract.arrow import from_arrow, to_arrow
from lakewright.contract.names import suggest
from lakewright.contract.types import FLOATS, INTEGERS
from lakewright.contract.units import format_bytes
from lakewright.errors import UsageError
from lakewright.landing.arrow_values import ArrowValues
from lakewright.landing.formats import open_document
from lakewright.layout.align import align
from lakewright.operations.report import counted

MOST_BLOCKS = 8
"""Of about 4 MB each. With the limit on rows, this bounds memory and time."""
_REPEATS, _LONG_ENOUGH = 3, 0.2
_CANNOT = (pa.ArrowException, ValueError, OverflowError)


@dataclass(frozen=True)
class Measurement:
    format: str
    codec: str
    bytes: int
    read_all_seconds: float | None
    """CPU time; None if the reader cannot read the file."""
    read_column_seconds: float | None


@dataclass(frozen=True)
class Comparison:
    file: str
    rows: int
    sampled: bool
    """Whether the file has more rows than were used."""
    rejected: int
    columns: dict[str, str]
    """The types that `infer` gives the data, in which every format was handed it."""
    column: str
    """The one that is read alone."""
    measurements: tuple[Measurement, ...]
    changed: dict[str, dict[str, str]]
    """For each format, the columns that do not come back intact, and what they come back as."""

    def lines(self) -> list[str]:
        table = [("format", "codec", "size", "read all", f"read {self.column}")] + [
            (
                each.format,
                each.codec,
                format_bytes(each.bytes),
                _ms(each.read_all_seconds),
                _ms(each.read_column_seconds),
            )
            for each in self.measurements
        ]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        pads = (str.ljust, str.ljust, str.rjust, str.rjust, str.rjust)
        rows = f"{'a sample, the first ' * self.sampled}{counted(self.rows, 'row')}"
        left_out = f", without {counted(self.rejected, 'broken record')}" if self.rejected else ""
        return [
            f"{self.file}: {rows} of {counted(len(self.columns), 'column')}{left_out}",
            "",
            *("  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)) for row in table),
            "",
            "Columns whose type and values come back intact, to a reader that is told no types:",
            *(line for name in self.changed for line in self._intact(name)),
            "",
            "Times are CPU time in memory, with Arrow's readers, and for Avro with fastavro, which goes row by row.",
        ]

    def _intact(self, name: str) -> list[str]:
        alike: dict[str, list[str]] = {}
        for column, outcome in self.changed[name].items():
            alike.setdefault(f"{_short(self.columns[column])} {outcome}", []).append(column)
        return [
            f"  {name}: {len(self.columns) - len(self.changed[name])} of {len(self.columns)}",
            *(f"    {what}: {', '.join(names[:4])}{', ...' * (len(names) > 4)}" for what, names in alike.items()),
        ]


def compare(file: str | os.PathLike[str], *, column: str | None = None, rows: int = 100_000) -> Comparison:
    """Write a landing file's first `rows` rows, and at most about 32 MB of it, in each format and codec.

    Nothing is written to disk. Raises UsageError for a file that `infer` cannot read.
    """
    if rows < 1 or Path(file).is_dir():
        raise UsageError("compare takes one file, and 1 row or more.")
    table, sampled, rejected = _read_sample(Path(file), rows)
    types = {field.name: from_arrow(field.type) for field in table.schema}
    numbers = [name for name, type_ in types.items() if type_.kind in (*INTEGERS, *FLOATS, "decimal")]
    if (column := column or next(iter(numbers or types))) not in types:
        raise UsageError(f"{file} has no column `{column}`. {suggest(column, types)}")
    results = {rival.name: _try(rival, table, column) for rival in RIVALS}
    return Comparison(
        str(file),
        len(table),
        sampled,
        rejected,
        {name: str(type_) for name, type_ in types.items()},
        column,
        tuple(each for measurements, _ in results.values() for each in measurements),
        {name: changed for name, (_, changed) in results.items()},
    )


def _read_sample(file: Path, rows: int) -> tuple[pa.Table, bool, int]:
    """The first rows under the contract that `infer` would draft for them, whether there are more, and the rejects."""
    contract = examine([file], Source(""), most_blocks=MOST_BLOCKS).contract
    conformer, tables, rejected = Conformer(contract), list[pa.Table](), 0
    schema = pa.schema((name, to_arrow(column.type)) for name, column in contract.columns.items())
    with (
        opened(file) as hashed,
        open_document(hashed, file.name, conformer.source, contract.columns, set()) as document,
    ):
        for parse in itertools.islice(document.blocks, MOST_BLOCKS):
            conformed = conformer.conform(parse(), "", {}, Spelling())
            tables.append(align(conformed.rows, schema))
            rejected += len(conformed.rejects or ())
            if sum(map(len, tables)) > rows:
                break
        more = next(document.blocks, None) is not None
    if not sum(map(len, tables)):
        raise UsageError(f"{file} has no rows to compare.")
    table = pa.concat_tables(tables)
    return table.slice(0, rows).combine_chunks(), more or len(table) > rows, rejected


def _try(rival: Rival, table: pa.Table, column: str) -> tuple[list[Measurement], dict[str, str]]:
    try:
        files = dict(rival.write(table))
    except _CANNOT as error:
        return [], dict.fromkeys(table.column_names, f"cannot be written ({str(error)[:80]})")
    try:
        back = rival.read(files["none"], "none", None)
    except _CANNOT as error:
        sizes = [Measurement(rival.name, codec, file.size, None, None) for codec, file in files.items()]
        return sizes, dict.fromkeys(table.column_names, f"cannot be read ({str(error)[:80]})")
    alone = back.field(column) if column in back.column_names else pa.field(column, pa.null())
    measurements = [
        Measurement(
            rival.name,
            codec,
            file.size,
            *(_seconds(functools.partial(rival.read, file, codec, field)) for field in (None, alone)),
        )
        for codec, file in files.items()
    ]
    outcomes = {
        name: _outcome(table[name], back[name] if name in back.column_names else None) for name in table.column_names
    }
    return measurements, {name: outcome for name, outcome in outcomes.items() if outcome}


def _seconds(read: Callable[[], object]) -> float | None:
    """The best of a few runs, or one run if it is long."""
    times: list[float] = []
    with contextlib.suppress(*_CANNOT):
        while len(times) < _REPEATS and sum(times) < _LONG_ENOUGH:
            began = time.process_time()
            read()
            times.append(time.process_time() - began)
    return min(times, default=None)


def _outcome(written: pa.ChunkedArray, back: pa.ChunkedArray | None) -> str | None:
    """None if the column came back as it was."""
    if back is None:
        return "is lost"
    try:
        found = str(from_arrow(back.type))
    except ValueError:
        found = str(back.type)
    if found != str(from_arrow(written.type)):
        return f"becomes {_short(found)}"
    was, now = (ArrowValues(each.cast(written.type, safe=False).combine_chunks()).json() for each in (written, back))
    return None if was.equals(now) else "has other values"


def _short(type_: str) -> str:
    return type_ if len(type_) <= 40 else f"{type_[:36]}...>"


def _ms(seconds: float | None) -> str:
    return "fails" if seconds is None else f"{seconds * 1000:,.1f} ms"
