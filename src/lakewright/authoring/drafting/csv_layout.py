"""Where a CSV file's table is: its delimiter, its header, and the notes above and below it."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lakewright.contract import Source
from lakewright.landing.csv_header import MAX_TITLE_LINES
from lakewright.landing.values import Batch

_DELIMITERS = (",", ";", "\t", "|", "||", "\x01", "\x1f", "^", "~")
_STAND_IN = "\uffff"
_FIGURE = re.compile(r"[-+($€£]*[0-9.,][-+0-9.,:/TZ )]*|true|false", re.IGNORECASE)
_YEAR = re.compile("(19|20)[0-9]{2}")
_CLOSING = re.compile(
    r"\W*((grand )?totals?|sum|summe|gesamt|trailer|trl|eof|end of \w+|(row|record) ?count|[0-9]+ (rows?|records?))\b",
    re.IGNORECASE,
)
_MOST_FOOTER_RECORDS = 20


@dataclass(frozen=True)
class CsvLayout:
    delimiter: str
    lines_above: int
    """Before the header, or before the first record if there is none."""
    names: list[str] | None
    width: int
    start: str = ""
    """The text up to the end of the header. Another file that starts with it has this layout too."""
    used_names: tuple[str, ...] = ()
    """The names, less those of columns that have neither a name nor a value."""


def find_layout(head: str, source: Source) -> CsvLayout:
    """The delimiter is the one that gives most records one width, and the table starts with the first of those."""
    stated = re.match(r'"?sep=(.)"?[ \t]*[\r\n]', head, re.IGNORECASE)
    marks = [source.delimiter] if source.delimiter else [stated[1]] if stated else _DELIMITERS
    readings = {
        mark: _records(head, mark, source)[bool(stated) :] for mark in marks if mark in head or mark == marks[0]
    }
    delimiter = max(readings, key=lambda mark: _fit(readings[mark], mark))
    if not (records := readings[delimiter]):
        return CsvLayout(delimiter, 0, None, 1)
    width = _usual_width(records)
    table = [(line, cells) for line, cells in records if len(cells) == width]
    fullest = max(_filled(cells) for _, cells in table)
    # A title fills few cells. A header leaves out at most the first, over a data frame's index.
    top = next(at for at, (_, cells) in enumerate(table) if _filled(cells[1:]) + 1 > fullest // 2)
    (line, first), below = table[top], [cells for _, cells in table[top + 1 :]]
    if _is_header(first, below):
        end = next((above for above, _ in records if above > line), 0)
        start = "".join(itertools.islice(io.StringIO(head, newline=""), end))
        used = [name for name, *column in zip(first, *below, strict=True) if name.strip() or _filled(column)]
        return CsvLayout(delimiter, line, first, width, start, tuple(used))
    return CsvLayout(delimiter, table[0][0], None, width)


def _records(head: str, delimiter: str, source: Source) -> list[tuple[int, list[str]]]:
    """The first records that have any value, each with the number of lines above it."""
    reader = csv.reader(
        io.StringIO(head.replace(delimiter, _STAND_IN), newline=""),
        delimiter=_STAND_IN,
        quotechar=source.quote or None,
        quoting=csv.QUOTE_MINIMAL if source.quote else csv.QUOTE_NONE,
        escapechar=source.escape,
    )
    records, above = [], 0
    try:
        for cells in itertools.islice(reader, 2 * MAX_TITLE_LINES):
            if _filled(cells):
                records.append((above, [cell.replace(_STAND_IN, delimiter) for cell in cells]))
            above = reader.line_num
    except csv.Error:
        pass  # A field past the module's own limit; the records before it are enough.
    return records


def _filled(cells: Sequence[str | None]) -> int:
    return sum(bool(cell and cell.strip()) for cell in cells)


def _usual_width(records: list[tuple[int, list[str]]]) -> int:
    widths = Counter(len(cells) for _, cells in records)
    return max(widths, key=lambda width: (widths[width] * min(width, 3), width))


def _fit(records: list[tuple[int, list[str]]], delimiter: str) -> tuple[int, int, bool]:
    if not records or (width := _usual_width(records)) == 1:
        return 0, 0, delimiter == ","
    fitting = [cells for _, cells in records if len(cells) == width]
    if len(fitting) < len(records) / 2 and delimiter not in ",;\t":
        return 0, 0, False
    # `a||b` is two fields, not three, and `1,5;2` is likelier to have a decimal comma than a semicolon in a value.
    return len(fitting), _filled(fitting[0]), delimiter != "," and "" not in fitting[0]


def _is_header(first: list[str], below: list[list[str]]) -> bool:
    """Names stand over figures. Figures over figures are data, unless they are a run of years."""
    figures = [cell.strip() for cell in first if _FIGURE.fullmatch(cell.strip())]
    for top, *column in zip(first, *below, strict=True):
        filled = [cell.strip() for cell in column if cell.strip()]
        named = re.search(r"[^\W\d]{2}", top) and top.strip() not in (*figures, *filled, "NULL", "NA")
        if named and filled and all(map(_FIGURE.fullmatch, filled)):
            return True
    years = len(figures) > 1 and all(map(_YEAR.fullmatch, figures)) and figures == sorted(set(figures))
    return years or not figures


def count_footer(batches: Sequence[Batch]) -> int:
    """How many of the file's last records are totals or notes. A record that is merely damaged is neither."""
    if not any(batch.broken for batch in batches) and not any(closes for closes, _ in _ending(batches, 1)):
        return 0
    ending = _ending(batches, 10 * _MOST_FOOTER_RECORDS)
    count = len(list(itertools.takewhile(lambda record: record[0], reversed(ending))))
    among_records = (True, True) in ending[: len(ending) - count]
    return 0 if among_records or count > _MOST_FOOTER_RECORDS or count == len(ending) else count


def _ending(batches: Sequence[Batch], most: int) -> list[tuple[bool, bool]]:
    """For the last records of each batch, in order: whether it looks like a footer, and whether it has every field."""
    rows: list[tuple[int, list[str | None], bool]] = []
    for batch in batches:
        last = np.arange(len(batch.records))[-most:]
        columns = [member.values.scalars().array.to_pylist() for member in batch.records.take(last).members()[1]]
        rows += [(line, cells, True) for line, *cells in zip(batch.lines()[last], *columns, strict=True)]
        for lines, raw, _ in batch.broken:
            rows += [(line, [text], False) for line, text in zip(lines[-most:], raw[-most:].to_pylist(), strict=True)]
    return [(_closes(cells, whole), whole) for _, cells, whole in sorted(rows, key=lambda row: row[0])]


def _closes(cells: list[str | None], whole: bool) -> bool:
    first = next((cell.strip() for cell in cells if cell and cell.strip()), "")
    if not whole:
        return bool(_CLOSING.match(first) or re.match(r'"?[#*©]|"?[^\W\d][^,;\t|]* [^,;\t|]* |"?\w+: ', first))
    if len(cells) > 1 and (label := _CLOSING.match(first)) and not re.search(r"[^\W\d]", first[label.end() :]):
        return True
    return len(cells) > 2 and _filled(cells) == _filled(cells[:1]) == 1 and first.count(" ") > 1
