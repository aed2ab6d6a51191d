"""A CSV file as blocks of whole records."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakewright.contract import Column, Source
from lakewright.contract.types import Struct
from lakewright.errors import HeldError
from lakewright.landing.arrow_values import ArrowValues
from lakewright.landing.csv_fields import CsvText, Dialect, Fields, Spans
from lakewright.landing.csv_header import MAX_TITLE_LINES, find_header, flat_names, header_matcher
from lakewright.landing.limits import MAX_RECORD_BYTES, check_record_size
from lakewright.landing.stream import read_head, whole_lines
from lakewright.landing.values import Batch, Broken, Document, RecordText
from lakewright.landing.vectors import Index, bitmap, count_lines, cut, is_true, is_valid, lines_at, take

_QUOTE_HINT = "Look for a quote that is never closed; if quotes are plain text in this feed, set `source.quote: ''`."
_WIDE_COLUMNS = 128
_MARKS = ("delimiter", "quote", "escape")

Tree = list[tuple[str, "int | Tree"]]
"""The fields of a record: each is a column of the file, or a struct of flattened ones."""


def read_csv(text: Iterator[bytes], source: Source, columns: Mapping[str, Column], supplied: set[str]) -> Document:
    """`columns` can come from the file; those in `supplied` need not, since its path gives them."""
    head = read_head(text, lambda head: _has_lines(head, source.skip_rows + MAX_TITLE_LINES + 1))
    if len(head) > MAX_RECORD_BYTES and not count_lines(head[:MAX_RECORD_BYTES]):
        check_record_size(len(head), 1, "Check that the file is CSV, and set `source.format` if it is not.")
    own = {name: column for name, column in columns.items() if name not in supplied}
    header = find_header(head, source, own or columns)
    parser = CsvParser(header.names, list(own), columns)
    only_text = all(column.type.kind == "string" and not column.trim for column in own.values())
    dialect = dataclasses.replace(header.dialect, keeps_spaces=only_text)
    rest = whole_lines(_widened(itertools.chain([head[header.size :]], text), len(parser.names)))
    blocks = _blocks(rest, dialect, 1 + count_lines(head[: header.size]), source.skip_footer)
    context = {"format": "csv", "names": header.names} | {mark: getattr(dialect, mark) for mark in _MARKS}
    texts = ((block.text, block.first_line) for block in blocks)
    apart = RecordText(header.size, texts, lambda text, line: parser.parse(CsvText(text, dialect, line)))
    parsers = (functools.partial(parser.parse, block) for block in blocks)
    return Document(parsers, context, parser.lacking, has_plain_header=header.is_certain, text=apart)


def _has_lines(head: bytes, count: int) -> bool:
    return count_lines(head[: 1 << 16]) > count or count_lines(head) > count


def reread_csv(context: dict[str, Any], columns: Mapping[str, Column], supplied: set[str]) -> Callable[[bytes], Batch]:
    """A parser for raw records of a file that `read_csv` once read."""
    dialect = Dialect(**{mark: context[mark] for mark in _MARKS}, keeps_spaces=True)
    parser = CsvParser(context["names"], [name for name in columns if name not in supplied], columns)
    return lambda text: parser.parse(next(_blocks(iter([text]), dialect, 1, 0)))


def _widened(text: Iterator[bytes], columns: int) -> Iterator[bytes]:
    """Each column of each block costs some calls, so a wide file is read in fewer, larger blocks."""
    together = 2 if columns >= _WIDE_COLUMNS else 1
    while blocks := list(itertools.islice(text, together)):
        yield b"".join(blocks)


def _blocks(text: Iterator[bytes], dialect: Dialect, line: int, footer: int) -> Iterator[CsvText]:
    carried = next(text, b"")
    for following in itertools.chain(text, [None]):
        block = CsvText(carried, dialect, line)
        _refuse_runaway_quote(block, last=following is None)
        size = len(carried) if following is None else block.last_record_end()
        check_record_size(len(carried) - size, line, _QUOTE_HINT)
        if footer:
            block.truncate(size)
            starts = block.records.starts
            size = int(starts[-footer]) if len(starts) >= footer else 0
        block.truncate(size)
        if size or following is None:
            yield block
        line += count_lines(block.text)
        carried = carried[size:] + (following or b"")


def _refuse_runaway_quote(block: CsvText, last: bool) -> None:
    """A quote that is not closed swallows the records after it, and nobody can say where it should have ended."""
    openings = block.toggles[np.searchsorted(block.toggles, block.strays) - 1]
    runaways = list(block.toggles[-1:] if last and len(block.toggles) % 2 else [])
    if len(openings):
        runaways = [*openings[lines_at(block.text, openings, 0) < lines_at(block.text, block.strays, 0)][:1], *runaways]
    if runaways:
        raise HeldError(
            f"line {block.line_of(runaways[0])}: a quote opens here and is not closed. If the file was cut short, have "
            "it sent again; if quotes are escaped or are plain text, set `source.escape` or `source.quote: ''`."
        )


class CsvParser:
    """Turns the blocks of one file into records with named, nested fields."""

    def __init__(self, names: list[str] | None, by_position: list[str], columns: Mapping[str, Column]) -> None:
        self.names = by_position if names is None else names
        self.tree, self.lacking = _nest(self.names, columns)
        self.takes_any_text = len(names or ()) > 1 and all(column.type.kind == "string" for column in columns.values())

    def parse(self, block: CsvText) -> Batch:
        fields = block.split(len(self.names))
        cells, spans, broken = _without_headers(block, fields, self.names) if self.takes_any_text else fields
        # A delimiter at the end of every line makes a column with no name and no values.
        tree = [
            (name, at)
            for name, at in self.tree
            if not isinstance(at, int) or self.names[at].strip() or cells[at].null_count < len(cells[at])
        ]

        def raw(rows: Index) -> pa.Array:
            return cut(block.data, spans().starts[rows], spans().ends[rows])

        @functools.cache
        def lines() -> Index:
            if len(cells[0]) == count_lines(block.text) + (not block.text.endswith((b"\n", b"\r"))):
                return np.arange(block.first_line, block.first_line + len(cells[0]))
            return lines_at(block.text, spans().starts, block.first_line)

        return Batch(ArrowValues(_struct(tree, cells, nullable=False)), lines, raw, broken)


def _without_headers(block: CsvText, fields: Fields, names: list[str]) -> Fields:
    """Where exports were joined the header comes again, and no type would reject it."""
    repeats = np.ones(len(fields.columns[0]), bool)
    for name, column in zip(names, fields.columns, strict=True):
        if not (repeats := repeats & is_true(pc.is_in(column.fill_null(""), pa.array([name, f"\ufeff{name}"])))).any():
            return fields
    (starts, ends), kept = fields.spans(), np.flatnonzero(~repeats)
    lines, raw = (
        lines_at(block.text, starts[repeats], block.first_line),
        cut(block.data, starts[repeats], ends[repeats]),
    )
    broken = [*fields.broken, Broken(lines, raw, "repeats the header")]
    return Fields([take(column, kept) for column in fields.columns], lambda: Spans(starts[kept], ends[kept]), broken)


def _struct(tree: Tree, cells: list[pa.Array], nullable: bool) -> pa.Array:
    """A flattened struct is null where all its cells are."""
    children = [cells[at] if isinstance(at, int) else _struct(at, cells, nullable=True) for _, at in tree]
    type_ = pa.struct([pa.field(name, child.type) for (name, _), child in zip(tree, children, strict=True)])
    valid = bitmap(np.logical_or.reduce([is_valid(child) for child in children])) if nullable else None
    return pa.Array.from_buffers(type_, len(cells[0]), [valid], children=children)


def _nest(names: list[str], columns: Mapping[str, Column]) -> tuple[Tree, tuple[str, ...]]:
    """Gather flattened columns into structs, and name the declared fields that they leave out."""
    paths = {
        ".".join(path): (path, type_)
        for name, column in columns.items()
        for path, type_ in flat_names(name, column.type)
    }
    matcher = header_matcher(columns)
    targets = [match[0] if (match := matcher.match(name)) else None for name in names]
    tree: Tree = []
    branches: dict[tuple[str, ...], Tree] = {(): tree}
    undeclared: set[str] = set()
    for at, (name, target) in enumerate(zip(names, targets, strict=True)):
        if target is None:
            if not name.strip() or name in undeclared:
                name = f"{name.strip() or '_column'}_{at + 1}"
                while name in names or matcher.match(name):
                    name += "_again"
            undeclared.add(name)
        if target is None or target in columns:
            tree.append((name, at))
            continue
        path, _ = paths[target]
        for depth in range(1, len(path)):
            if path[:depth] not in branches:
                branches[path[: depth - 1]].append((path[depth - 1], branches.setdefault(path[:depth], [])))
        branches[path[:-1]].append((path[-1], at))
    lacking = (
        dotted
        for dotted, (path, type_) in paths.items()
        if path[:-1] in branches and dotted not in targets and not (isinstance(type_, Struct) and path in branches)
    )
    return tree, tuple(lacking)
