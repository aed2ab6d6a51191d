"""Find a CSV file's header and delimiter: the line and the character that yield the declared names."""

from __future__ import annotations

import csv
import dataclasses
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
_NUMBERS = (*INTEGERS, *FLOATS, "decimal")
_FIGURE = re.compile(r"[-+(]?[0-9][-+0-9.,:/TZ )]*|")
_STAND_IN = "\uffff"


@dataclass(frozen=True)
class Header:
    dialect: Dialect
    names: list[str] | None
    """None for a file whose columns go by position."""
    size: int
    """The bytes before the first record."""
    is_certain: bool = False
    """Whether it is the file's first line, and no later one could have taken its place."""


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
    first_line = 1 + source.skip_rows + bool(stated)
    if b"\0" in head[:4] or (b"\0" in head[:1000] and head[1:8:2].count(0) > 1):
        raise HeldError(
            "line 1 has zero bytes, as UTF-16 or a binary file has. Set `source.encoding` or `source.format`."
        )
    given = source.delimiter or (stated and stated[1])
    dialects = [Dialect(mark, source.quote, source.escape_mark) for mark in ([given] if given else _USUAL)]
    if not source.header:
        return Header(_by_position(lines, dialects, source, columns), None, spans[0][0] if spans else len(head))
    matcher = header_matcher(columns)
    best = _best_reading(lines, dialects, not given, matcher, columns)
    if best is None:
        usual = [dataclasses.replace(dialects[0], delimiter=mark) for mark in _USUAL]
        if given and (other := _best_reading(lines, usual, False, matcher, columns)):
            raise HeldError(
                f"line {first_line + other.number}: the header has {other.dialect.delimiter!r} between its names, not "
                f"{given!r}. Remove `source.delimiter`, so that each file's own is found, or have the file sent again."
            )
        raise _no_header(lines, columns, first_line)
    check_field_count(len(best.names))
    if (record := _record_above(lines, best, matcher, columns)) is not None:
        raise HeldError(
            f"line {first_line + record} looks like a record, but stands above the header. Move the header to the "
            f"top, or if the lines above it are titles, set `source.skip_rows: {first_line + best.number - 1}`."
        )
    dialect = _for_one_column(dialects, source, columns) if len(best.names) == 1 else best.dialect
    return Header(
        dialect,
        best.names,
        spans[best.number + best.lines - 1][1],
        best.is_unbeatable and first_line + best.number == best.lines == 1,
    )


@dataclass(frozen=True)
class _Reading:
    """One line, split at one delimiter."""

    number: int
    lines: int
    dialect: Dialect
    names: list[str]
    columns: int
    """How many declared columns the names bring."""
    matched: int
    exact: int
    is_followed: bool
    """Whether the next record, if there is one, has as many fields."""

    is_unbeatable: bool
    """Whether it has every declared column, at a usual delimiter."""

    @property
    def rank(self) -> tuple[int, bool]:
        return self.columns, self.dialect.delimiter in _USUAL


def _best_reading(
    lines: list[str], dialects: list[Dialect], any_delimiter: bool, matcher: Matcher, columns: Mapping[str, Column]
) -> _Reading | None:
    """The first line with the most declared names. Once one is plainly a header, only the next can outdo it."""
    best: _Reading | None = None
    for number, line in enumerate(lines):
        if not line.strip() or (best and number < best.number + best.lines):
            continue
        present = [dialect for dialect in dialects if dialect.delimiter in line] or dialects[:1]
        readings = [_read_as_header(lines, number, dialect, matcher, columns) for dialect in present]
        if any_delimiter and max(each.columns for each in readings) < len(columns):
            marks = dict.fromkeys(mark[0] for mark in _UNUSUAL.finditer(line[:1000]) if mark[1] != dialects[0].quote)
            unusual = (dataclasses.replace(dialects[0], delimiter=mark) for mark in list(marks)[:8])
            others = (_read_as_header(lines, number, dialect, matcher, columns) for dialect in unusual)
            # "first name" must not pass for two columns just because `name` is declared.
            readings += (each for each in others if each.is_followed and each.columns > max(1, len(columns) // 2))
        reading = max(readings, key=lambda each: (each.rank, each.exact))
        settled = best is not None and _is_plain(best, len(columns))
        if reading.columns and (best is None or _outdoes(reading, best, settled)):
            if best and _has_records(best, lines[best.number + best.lines : number]):
                # Two headers, as in exports that were joined. Under the first, the later lines are rejects.
                break
            best, settled = reading, False
        if settled or (best and best.is_unbeatable):
            break
    return best


def _outdoes(later: _Reading, earlier: _Reading, earlier_is_plain: bool) -> bool:
    if not earlier_is_plain:
        return later.rank > earlier.rank
    return later.dialect.delimiter in _USUAL and (later.rank, later.exact) > (earlier.rank, earlier.exact)


def _has_records(header: _Reading, below: list[str]) -> bool:
    """Whether it is a header with records, rather than a title such as `Date,2026-04-01` with more titles."""
    widths = (len(_split([line], header.dialect)[0]) for line in below)
    records = len(list(itertools.takewhile(len(header.names).__eq__, widths)))
    is_title = any(name.strip() and _FIGURE.fullmatch(name.strip()) for name in header.names)
    return not is_title and records > (0 if header.exact else 1)


def _is_plain(reading: _Reading, declared: int) -> bool:
    mostly_declared = 2 * reading.matched > sum(bool(name.strip()) for name in reading.names)
    return reading.columns == declared or (mostly_declared and reading.is_followed and len(reading.names) > 1)


def _read_as_header(
    lines: list[str], number: int, dialect: Dialect, matcher: Matcher, columns: Mapping[str, Column]
) -> _Reading:
    names, taken = _split(lines[number:], dialect)
    matched = [match for name in names if (match := matcher.match(name.strip()))]
    brought = {name if name in columns else name.split(".")[0] for name, _ in matched}
    exact = sum(rank == EXACT for _, rank in matched)
    unbeatable = len(brought) == len(columns) > 1 and dialect.delimiter in _USUAL
    below = list(itertools.dropwhile(str.isspace, lines[number + taken :])) if matched else []
    is_followed = not below or len(_split(below, dialect)[0]) == len(names)
    return _Reading(number, taken, dialect, names, len(brought), len(matched), exact, is_followed, unbeatable)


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


def _by_position(lines: list[str], dialects: list[Dialect], source: Source, columns: Mapping[str, Column]) -> Dialect:
    """The delimiter that gives the most records the declared number of fields."""
    if len(columns) == 1:
        return _for_one_column(dialects, source, columns)
    fits = {
        dialect: sum(len(_split(lines[number:], dialect)[0]) == len(columns) for number in range(min(len(lines), 20)))
        for dialect in dialects
        if len(dialects) == 1 or dialect.delimiter != source.decimal
    }
    best = [dialect for dialect, count in fits.items() if count == max(fits.values())]
    if len(best) > 1 and fits[best[0]]:
        marks = " and ".join(repr(dialect.delimiter) for dialect in best)
        raise HeldError(f"line 1: both {marks} give {len(columns)} fields. Set `source.delimiter`.")
    return best[0]


def _for_one_column(dialects: list[Dialect], source: Source, columns: Mapping[str, Column]) -> Dialect:
    """No delimiter shows. In a column of numbers a comma is part of the number, and says nothing about points."""
    numeric = all(column.type.kind in _NUMBERS for column in columns.values())
    return dataclasses.replace(dialects[0], delimiter="\t") if numeric and len(dialects) > 1 else dialects[0]


def _record_above(lines: list[str], header: _Reading, matcher: Matcher, columns: Mapping[str, Column]) -> int | None:
    """A line that would be skipped as a title, and may well be data."""
    matches = [matcher.match(name) for name in header.names]
    kinds = [columns[match[0]].type.kind if match and match[0] in columns else None for match in matches]
    numeric = [at for at, kind in enumerate(kinds) if kind in (*_NUMBERS, *TIMES)]
    full = figures = 0
    for number in range(header.number):
        cells = [cell.strip() for cell in _split(lines[number : number + 1], header.dialect)[0]]
        fits = len(cells) == len(kinds) and 2 * sum(map(bool, cells)) > len(cells)
        numbers = [cells[at] for at in numeric if at < len(cells)]
        if any(numbers) and all(map(_FIGURE.fullmatch, numbers)) and (fits or (figures := figures + 1) > 1):
            return number
        full = full + 1 if fits else 0
    return header.number - full if full > 1 and len(kinds) > 1 and not numeric else None


def _no_header(lines: list[str], columns: Mapping[str, Column], first_line: int) -> HeldError:
    filled = (
        f"line {number} is {line.strip()[:120]!r}" for number, line in enumerate(lines, first_line) if line.strip()
    )
    return HeldError(
        f"none of the first {MAX_TITLE_LINES} lines holds a declared name ({', '.join(list(columns)[:5])}); "
        f"{next(filled, 'they are blank or skipped')}. Add `aliases`, or set `source.header: false`, "
        "`source.delimiter` or `source.skip_rows`. If it is the wrong file, replace it or `lakewright dismiss` it."
    )
