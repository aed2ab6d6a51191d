"""Find a CSV file's header and delimiter: the line and the character that yield the declared names."""

from __future__ import annotations

import csv
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from lakewright.contract import Column, Source
from lakewright.contract.types import FLOATS, INTEGERS, TIMES, DataType, Struct
from lakewright.errors import HeldError
from lakewright.landing.csv_fields import Dialect
from lakewright.landing.limits import check_field_count
from lakewright.landing.matching import EXACT, Matcher

MAX_TITLE_LINES = 100
_USUAL = (",", ";", "\t", "|")
_UNUSUAL = re.compile(r"""([^\w"'()\[\]{}.\-\r\n\x00,;\t])\1*""")
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_STAND_IN = "\uffff"


@dataclass(frozen=True)
class Header:
    dialect: Dialect
    names: list[str] | None
    """None for a file whose columns go by position."""
    size: int
    """The bytes before the first record."""


def flat_names(name: str, type_: DataType) -> Iterator[tuple[tuple[str, ...], DataType]]:
    """The paths under which a struct's fields can be CSV columns of their own."""
    if isinstance(type_, Struct):
        for field, inner in type_.fields:
            yield (name, field), inner
            yield from (((name, *path), leaf) for path, leaf in flat_names(field, inner))


def header_matcher(columns: Mapping[str, Column]) -> Matcher:
    """Matches declared columns and, under their dotted paths, flattened fields. A column's own name comes first."""
    matcher = Matcher.of(columns)
    flat = Matcher(
        (".".join(path), leaf, tuple(".".join((alias, *path[1:])) for alias in column.aliases))
        for name, column in columns.items()
        for path, leaf in flat_names(name, column.type)
    )
    matcher.exact, matcher.loose = flat.exact | matcher.exact, flat.loose | matcher.loose
    return matcher


def find_header(head: bytes, source: Source, columns: Mapping[str, Column]) -> Header:
    """`head` is the start of the file, and `columns` are those that the file itself should bring."""
    found = itertools.islice(_LINE.finditer(head), source.skip_rows, None)
    spans = [line.span() for line in itertools.islice(found, MAX_TITLE_LINES + 1)]
    lines = [head[start:end].decode(errors="ignore") for start, end in spans]
    stated = re.fullmatch(r'"?sep=(.)"?\s*', lines[0], re.IGNORECASE) if lines else None
    if stated:
        spans, lines = spans[1:], lines[1:]
    escape = source.escape if source.escape and source.escape != source.quote else ""
    delimiter = source.delimiter or (stated and stated[1])

    def dialects(line: str) -> list[Dialect]:
        unusual = dict.fromkeys(mark[0] for mark in _UNUSUAL.finditer(line[:1000]) if mark[0][0] != source.quote)
        marks = [delimiter] if delimiter else dict.fromkeys([*_USUAL, *list(unusual)[:8]])
        return [Dialect(mark, source.quote, escape) for mark in marks]

    if not any(line.strip() for line in lines) and len(lines) <= MAX_TITLE_LINES:
        return Header(dialects("")[0], None, spans[0][0] if spans else len(head))
    if not source.header:
        fitting = max(dialects(lines[0]), key=lambda dialect: _rows_that_fit(lines, dialect, len(columns)))
        return Header(fitting, None, spans[0][0])
    matcher, best = header_matcher(columns), None
    for number, line in enumerate(lines):
        readings = [_read_as_header(lines, number, dialect, matcher, columns) for dialect in dialects(line)]
        # "first name" must not pass for two columns just because `name` is declared.
        readings = [
            reading
            for reading in readings
            if reading.columns > (0 if delimiter or reading.dialect.delimiter in _USUAL else max(1, len(columns) // 2))
        ]
        reading = max(readings, key=lambda each: (each.columns, each.exact), default=None)
        if reading and (best is None or reading.columns > best.columns):
            best = reading
        if best and best.columns == len(columns):
            break
    if best is None or "\0" in lines[best.number]:
        raise _no_header(lines, columns, source.skip_rows)
    number, taken, dialect, names = best.number, best.lines, best.dialect, best.names
    check_field_count(len(names))
    if number and _looks_like_data(_split(lines[number - 1 : number], dialect)[0], names, matcher, columns):
        line_number = source.skip_rows + bool(stated) + number
        raise HeldError(
            f"line {line_number} looks like a record, but stands above the header. "
            f"Move the header to the top, or if that line is a title, set `source.skip_rows: {line_number}`."
        )
    return Header(dialect, names, spans[number + taken - 1][1])


@dataclass(frozen=True)
class _Reading:
    """One line, split at one delimiter."""

    number: int
    lines: int
    dialect: Dialect
    names: list[str]
    columns: int
    """How many declared columns the names bring."""
    exact: int


def _read_as_header(
    lines: list[str], number: int, dialect: Dialect, matcher: Matcher, columns: Mapping[str, Column]
) -> _Reading:
    names, taken = _split(lines[number:], dialect)
    matched = [match for name in names if (match := matcher.match(name))]
    brought = {name if name in columns else name.split(".")[0] for name, _ in matched}
    return _Reading(number, taken, dialect, names, len(brought), sum(rank == EXACT for _, rank in matched))


def _split(lines: list[str], dialect: Dialect) -> tuple[list[str], int]:
    """The fields of the record that starts the lines, and how many lines it takes."""
    reader = csv.reader(
        (line.replace(dialect.delimiter, _STAND_IN) for line in lines),
        delimiter=_STAND_IN,
        quotechar=dialect.quote or None,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        escapechar=dialect.escape or None,
    )
    try:
        return [field.replace(_STAND_IN, dialect.delimiter) for field in next(reader)], reader.line_num
    except csv.Error:
        return [], 1


def _rows_that_fit(lines: list[str], dialect: Dialect, width: int) -> int:
    return sum(len(_split(lines[number:], dialect)[0]) == width for number in range(min(len(lines), 20)))


def _looks_like_data(cells: list[str], names: list[str], matcher: Matcher, columns: Mapping[str, Column]) -> bool:
    if len(cells) != len(names):
        return False
    numeric = [
        cell
        for cell, name in zip(cells, names, strict=True)
        if (match := matcher.match(name)) and match[0] in columns
        if columns[match[0]].type.kind in (*INTEGERS, *FLOATS, *TIMES, "decimal")
    ]
    return any(numeric) and all(re.fullmatch(r"[-+(]?[0-9][-+0-9.,:/TZ )]*|", cell.strip()) for cell in numeric)


def _no_header(lines: list[str], columns: Mapping[str, Column], skipped: int) -> HeldError:
    number, first = next(((number, line) for number, line in enumerate(lines, skipped + 1) if line.strip()), (1, ""))
    if "\0" in first:
        return HeldError(
            "line 1 has zero bytes, as UTF-16 or a binary file has. Set `source.encoding` or `source.format`."
        )
    return HeldError(
        f"none of the first {MAX_TITLE_LINES} lines holds a declared name ({', '.join(list(columns)[:5])}); "
        f"line {number} is {first.strip()[:120]!r}. Add `aliases`, or set `source.header: false`, "
        "`source.delimiter` or `source.skip_rows`."
    )
