"""The page's pictures, as boxes of HTML. Each shows a bounded number of things, and says what it leaves out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from lakewright.contract.units import format_bytes
from lakewright.operations.rejects import RejectGroup
from lakewright.operations.report import counted
from lakewright.pages.facts import KeyRange, Load
from lakewright.pages.markup import Content, Markup, tag

_LOADS, _REASONS, _PARTITIONS, _FILES = 60, 6, 8, 12


def loads_over_time(loads: Sequence[Load]) -> Markup:
    if not loads:
        return _figure("Loads", "", _nothing("No load yet."))
    shown = loads[-_LOADS:]
    most = max(load.rows + load.rejected for load in shown)

    def column(load: Load) -> Markup:
        parts = [_bar(kind, "height", n / most) for kind, n in (("bad", load.rejected), ("main", load.rows)) if n]
        figures = f"{counted(load.rows, 'row')}, {counted(load.rejected, 'reject')}"
        return tag("div", parts, title=f"Version {load.version}, {load.time:%Y-%m-%d %H:%M} UTC: {figures}")

    note = f"the last {len(shown)} of {len(loads):,}" if len(shown) < len(loads) else counted(len(loads), "commit")
    ends = dict.fromkeys(f"{load.time:%d %b %H:%M}" for load in (shown[0], shown[-1]))
    return _figure(
        "Loads", f"{note}, up to {counted(most, 'record')}", tag("div.columns", map(column, shown)), _axis(*ends)
    )


def rejects_by_reason(groups: Sequence[RejectGroup]) -> Markup:
    if not groups:
        return _figure("Open rejects", "", _nothing("None."))
    rows = [
        [
            tag("span", tag("code", group.column or "record"), " ", group.cause),
            tag("div.count", _bar("bad", "width", 0.75 * group.count / groups[0].count), f"{group.count:,}"),
        ]
        for group in groups[:_REASONS]
    ]
    note = f"the top {_REASONS} of {len(groups):,} reasons" if len(groups) > _REASONS else "by reason"
    return _figure("Open rejects", note, tag("div.reasons", rows))


def file_sizes(sizes: Sequence[int], target: int) -> Markup:
    if not sizes:
        return _figure("Data files by size", "", _nothing("No data file yet."))
    counts, aim = Counter((size - 1).bit_length() for size in sizes), (target - 1).bit_length()
    powers, most = range(min(*counts, aim - 4), max(*counts, aim) + 1), max(counts.values())
    columns = [
        tag(
            "div.target" if power == aim else "div",
            [f"{counts[power]:,}", _bar("main", "height", 0.8 * counts[power] / most)] if counts[power] else None,
            title=f"{counted(counts[power], 'file')} from {format_bytes(2 ** (power - 1))} to {format_bytes(2**power)}",
        )
        for power in powers
    ]
    axis = _axis(format_bytes(2 ** (powers[0] - 1)), format_bytes(2 ** powers[-1]))
    return _figure(
        "Data files by size", f"the target, shaded, is {format_bytes(target)}", tag("div.columns.wide", columns), axis
    )


def sort_overlap(key: str | None, partitions: Sequence[tuple[str, Sequence[KeyRange]]]) -> Markup:
    if not key or not partitions:
        return _figure("Sort overlap", "", _nothing("No data file yet." if key else "The table has no sort order."))
    overlapping = {name: sum(each.overlaps for each in ranges) for name, ranges in partitions}
    worst = sorted(partitions, key=lambda each: (overlapping[each[0]], each[0]), reverse=True)[:_PARTITIONS]

    def line(each: KeyRange) -> Markup:
        place = f"margin-left:{99 * each.start:.2f}%;width:{max(1, 99 * (each.end - each.start)):.2f}%"
        return tag("i.warn" if each.overlaps else "i.good", style=place, title=each.text)

    rows = [
        [
            tag("span", name.partition("=")[2] or "all rows", title=name),
            tag("div", map(line, ranges[:_FILES]), f"and {len(ranges) - _FILES:,} more" * (len(ranges) > _FILES)),
        ]
        for name, ranges in sorted(worst, key=lambda each: each[0])
    ]
    note = f"{counted(sum(overlapping.values()), 'file')} overlapping"
    note += f"; the worst {len(worst)} of {len(partitions):,} partitions" * (len(worst) < len(partitions))
    return _figure("Sort overlap", note, tag("div.ranges", rows), _axis("", f"each file's range of {key}, by rank"))


def _figure(title: str, note: str, *content: Content) -> Markup:
    return tag("figure", tag("figcaption", tag("b", title), tag("small", note)), content)


def _bar(kind: str, dimension: str, share: float) -> Markup:
    return tag(f"i.{kind}", style=f"{dimension}:{100 * share:.2f}%")


def _axis(*labels: str) -> Markup:
    return tag("div.axis", (tag("span", label) for label in labels))


def _nothing(text: str) -> Markup:
    return tag("p.nothing", text)
