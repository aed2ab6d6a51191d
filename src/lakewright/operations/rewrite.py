"""Take some rows out of data files, by writing again only the files that hold them."""

from __future__ import annotations

import bisect
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import pyarrow.compute as pc

from lakewright.contract import SOURCE_FILE
from lakewright.engines.protocol import Engine
from lakewright.engines.sources import TableFile, from_sources
from lakewright.errors import AuditError
from lakewright.layout.model import ColumnStats, DataFile, Layout
from lakewright.layout.read import read_file

Names = Collection[str | None]
"""Values of `_source_file`; None stands for other writers' rows."""


@dataclass(frozen=True)
class Cut:
    """What leaves one file."""

    file: DataFile
    count: int
    sources: Names = ()
    rows: bytes | None = None


def find_rows(layout: Layout, files: Sequence[DataFile], names: Names) -> dict[str, Cut]:
    """By path, the files that hold rows of these deliveries. Statistics answer for most; the rest are asked."""
    ordered, cuts = sorted(name for name in names if name is not None), {}
    for file in files if names else ():
        stats = file.stats.get((SOURCE_FILE,), ColumnStats())
        first = 0 if stats.lower is None else bisect.bisect_left(ordered, stats.lower)
        stop = len(ordered) if stats.upper is None else bisect.bisect_right(ordered, stats.upper)
        suspects: list[str | None] = [*ordered[first:stop]] if stats.nulls != file.rows else []
        suspects += [None] if None in names and stats.nulls != 0 else []
        if suspects and stats.nulls == 0 and stats.lower == stats.upper is not None:
            count = file.rows
        else:
            batches = read_file(layout, file, [SOURCE_FILE]) if suspects else ()
            count = sum(pc.sum(from_sources(rows, suspects), min_count=0).as_py() for rows in batches)
        if count:
            cuts[file.path] = Cut(file, count, suspects)
    return cuts


def rows_by_source(layout: Layout, files: Sequence[DataFile]) -> Counter[str | None]:
    counts: Counter[str | None] = Counter()
    for rows in (rows for file in files for rows in read_file(layout, file, [SOURCE_FILE])):
        counts.update({each["values"]: each["counts"] for each in rows[SOURCE_FILE].value_counts().to_pylist()})
    return counts


def rewrite(engine: Engine, layout: Layout, cuts: Mapping[str, Cut]) -> list[DataFile]:
    """New files with the rows that stay."""
    partial = [cut for cut in cuts.values() if cut.count < cut.file.rows]
    if not partial:
        return []
    files = engine.stage([TableFile(layout, cut.file, cut.sources, cut.rows) for cut in partial], layout).files
    meant, written = sum(cut.file.rows - cut.count for cut in partial), sum(file.rows for file in files)
    if meant != written:
        discard(layout, [file.path for file in files])
        raise AuditError(f"A rewrite kept {written:,} rows where {meant:,} should stay. Run `lakewright verify`.")
    return files


def without(engine: Engine, layout: Layout, staged: Sequence[DataFile], names: Names) -> list[DataFile]:
    """Staged files less the rows of some deliveries."""
    cuts = find_rows(layout, staged, names)
    files = [file for file in staged if file.path not in cuts] + rewrite(engine, layout, cuts)
    discard(layout, cuts)
    return files


def discard(layout: Layout, paths: Collection[str]) -> None:
    """Remove files that were never committed."""
    for path in paths:
        layout.folder.delete(path)
