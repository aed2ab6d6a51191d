"""The keys of a draft besides its columns: how the files are written, and how to lay the table out."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from lakewright.authoring.drafting import naming
from lakewright.authoring.drafting.columns import Choice, Spelled
from lakewright.authoring.drafting.render import Setting, guess
from lakewright.authoring.drafting.shape import Node
from lakewright.authoring.drafting.survey import Sample, Survey, read_head
from lakewright.contract import Column, Source
from lakewright.contract.types import FLOATS, INTEGERS, TIMES, Scalar, leaves
from lakewright.errors import HeldError, UsageError
from lakewright.landing.csv_header import find_header
from lakewright.operations.report import counted

_PARTITION_BYTES = 64 << 20
"""Of input. With less in a partition, its files are too small to be worth the folder."""
_PERIODS = {"day": 1, "month": 30, "year": 365}


def dialect(found: Survey, given: Source, columns: Mapping[str, Column]) -> Iterator[Setting]:
    """`given` is what the caller set, and `columns` are those that the files themselves bring."""
    source = found.source
    if source.encoding:
        yield Setting("encoding", source.encoding, "" if given.encoding else guess("the bytes are not UTF-8"))
    if source.records:
        remark = guess("each element is a row, and the rest of the document is left out; `--records ''` keeps it")
        yield Setting("records", source.records, "" if given.records else remark)
    if source.format != "csv":
        return
    layouts = [sample.layout for sample in found.samples if sample.layout]
    delimiters = {layout.delimiter for layout in layouts}
    if len(delimiters) == 1:
        source = dataclasses.replace(source, delimiter=layouts[0].delimiter)
        yield Setting("delimiter", source.delimiter)
    if source.escape:
        yield Setting("escape", source.escape, guess("quotes inside quotes are not doubled"))
    if not source.quote:
        yield Setting(
            "quote", "", guess("quotes do not pair up, so they are read as text; check that no file is cut short")
        )
    yield from _header(found.samples, source, columns)
    if footer := min(sample.footer for sample in found.samples):
        remark = f"every file ends with {counted(footer, 'line')} of notes or totals; a file without would lose rows"
        yield Setting("skip_footer", footer, guess(remark))


def _header(samples: Sequence[Sample], source: Source, columns: Mapping[str, Column]) -> Iterator[Setting]:
    layouts = {sample.file: sample.layout for sample in samples if sample.layout}
    first = next(iter(layouts.values()))
    layouts = dict({repr(layout): (file, layout) for file, layout in layouts.items()}.values())
    if all(layout.names for layout in layouts.values()):
        try:
            if all(
                find_header(read_head(file, source), source, columns).names == each.names
                for file, each in layouts.items()
            ):
                if first.lines_above:
                    yield Setting(
                        "", None, f"The header is on line {first.lines_above + 1}; a load finds it by its names."
                    )
                return
        except HeldError:
            pass
    for file, layout in layouts.items():
        if (bool(layout.names), layout.lines_above) != (bool(first.names), first.lines_above) or (
            not first.names and layout.width != first.width
        ):
            raise UsageError(
                f"{file} and {samples[0].file} differ in their header or the lines above it, and no one contract "
                "reads both. Draft a contract for each."
            )
    if not first.names:
        yield Setting("header", False, guess("no line has one name for each column, so columns go by position"))
    if first.lines_above:
        yield Setting("skip_rows", first.lines_above)


def spelling(nodes: Sequence[Node], columns: Mapping[str, Choice], spelled: Spelled, proven: bool) -> Iterator[Setting]:
    kinds = {leaf.kind for choice in columns.values() for leaf in leaves(choice.column.type)}
    if kinds & {*INTEGERS, *FLOATS, "decimal"} and any(node.leaf.quoted and node.leaf.numbers for node in nodes):
        yield Setting("decimal", spelled.mark, "" if proven else guess("no value shows which mark the sender uses"))
    if spelled.nulls:
        texts = [node for node in nodes if node.leaf.nulls & spelled.nulls and node.leaf.count]
        names = [".".join(filter(None, node.path)) for node in texts if not (node.leaf.numbers or node.leaf.times)]
        remark = "these mean null" + (f", also in the text of {', '.join(names[:5])}" if names else "")
        yield Setting("null_values", tuple(sorted(spelled.nulls)), guess(remark))


def layout(columns: Mapping[str, Choice], size: int) -> Iterator[Setting]:
    """`size` is the bytes of the files."""
    times = [name for name, choice in columns.items() if choice.column.type.kind in TIMES and choice.days > 0]
    keys = [name for name, choice in columns.items() if isinstance(choice.column.type, Scalar)]
    keys = [name for name in keys if naming.IDENTITY.search(name)]
    if times:
        time, daily = times[0], size / columns[times[0]].days
        periods = [period for period in _PERIODS if f"{time}_{period}" not in columns]
        fitting = [period for period in periods if min(size, daily * _PERIODS[period]) >= _PARTITION_BYTES]
        if fitting:
            yield Setting("partition_by", [f"{fitting[0]}({time})"], guess("the shortest period with enough data"))
        else:
            yield Setting("", None, f"partition_by: [month({time})]  # once a month brings some hundred MB")
    if order := times[:1] or keys[:1]:
        yield Setting("sort_by", order, guess("put first the column that queries filter on most"))
