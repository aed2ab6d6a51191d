"""Rows in any order and amount become a table's partitioned, sorted and audited files, in bounded memory."""

from __future__ import annotations

import contextlib
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from lakewright.landing.vectors import Index
from lakewright.layout.crew import Crew
from lakewright.layout.intake import Grouped, Intake
from lakewright.layout.model import DataFile, Layout
from lakewright.layout.order import ORIGIN, Key, arrival_key, column_key, z_key
from lakewright.layout.partition import check_range
from lakewright.layout.runs import RunSorter, gather, spans
from lakewright.layout.shelf import Piece, Shelf
from lakewright.layout.write import FileWriter

# Shares of the memory limit: for waiting rows, for those once some have spilled, and for the rows of one sort.
_WAITING = 0.7
_WAITING_AFTER_SPILL = 0.2
_ONE_SORT = 1 / 7
_SORT_OVERHEAD = 1.2
_MAX_SORT_BYTES = 768 << 20
"""Keeps a column's text well inside 32-bit offsets."""

_SMALL_BYTES = 1 << 20
_CHUNK_BYTES = 8 << 20
_MAX_SMALL_ARRAYS = 10_000


@dataclass
class _Job:
    """One partition, or several small ones that are loaded together."""

    partitions: range
    weight: int
    pieces: list[Piece] = field(default_factory=list)
    contents: list[tuple[Index, Index]] = field(default_factory=list)
    """For each piece, its partitions and the bounds of their rows."""


class Arranger:
    """Takes rows from many threads, and then writes them once.

    Every file is sorted throughout, and a partition's files follow each other in the key's order. Where the layout
    has no order, rows are in that of their tags, then of their places, and then of their `add` calls.
    """

    def __init__(self, layout: Layout, memory_limit: int, workers: int) -> None:
        self._layout, self._memory_limit, self._workers = layout, memory_limit, workers
        self._shelf = Shelf(int(_WAITING * memory_limit))
        self._intake = Intake(layout, self._shelf)
        self._lock = threading.Lock()
        self._tags: list[int] = []
        """By origin, which numbers the `add` calls: the tag, with the place in the lower bits."""
        self._origins: defaultdict[int, list[int]] = defaultdict(list)
        self._discarded: set[int] = set()
        self._small: dict[int, pa.Table] = {}
        self._small_bytes = 0

    def __enter__(self) -> Arranger:
        return self

    def __exit__(self, *_: object) -> None:
        self._intake.blocks.clear()
        self._shelf.close()
        self._release()

    def add(self, table: pa.Table, tag: int, place: int = 0) -> None:
        """Take rows that have the layout's columns by name, in its types or carried ones; a missing column is null."""
        if not table.num_rows:
            return
        check_range(self._layout.partition_by, table, self._layout.schema)
        size = table.get_total_buffer_size()
        parts = table.nbytes // (4 * _CHUNK_BYTES) + 1 if size > _CHUNK_BYTES else 1
        step = -(-table.num_rows // parts)
        for start in range(0, table.num_rows, step):
            self._add(table.slice(start, step), size, tag, place)

    def add_shared(self, table: pa.Table, counts: Mapping[int, int]) -> None:
        """Take a few megabytes of rows that belong, in order, to several tags."""
        check_range(self._layout.partition_by, table, self._layout.schema)
        with self._lock:
            origins = [self._new_origin(tag, 0) for tag in counts]
        self._intake.take_in([table], origins, list(counts.values()))

    def discard(self, tag: int) -> None:
        """Forget the rows added under this tag so far."""
        with self._lock:
            self._discarded.update(self._origins.pop(tag, ()))

    def write(self, pool: Executor) -> list[DataFile]:
        """Sort, write and audit on the pool's threads. A failure leaves no file. Call it from outside the pool."""
        self._take_in(self._small)
        self._intake.forget(self._discarded)
        if not self._intake.blocks:
            return []
        if self._shelf.spilled:
            self._shelf.shrink(int(_WAITING_AFTER_SPILL * self._memory_limit))
        crew, schema = Crew(pool, self._workers), self._intake.schema
        modest = min(_MAX_SORT_BYTES, int(_ONE_SORT * self._memory_limit))
        jobs = self._jobs(modest // 4)
        limit = max(modest, self._fitting_weight(jobs))
        # Rows from disk are in memory twice while they are joined.
        need = min(limit, jobs[0].weight) * (2.5 if self._shelf.spilled else _SORT_OVERHEAD)
        width = max(1, int((self._memory_limit - self._shelf.held) / need))
        key = self._key(schema)
        loaded = schema.append(key.schema[0]) if key.schema.names == [ORIGIN] else schema
        sorter = RunSorter(loaded, key, limit, self._shelf, crew)
        writer = FileWriter(self._layout, schema, modest // 4, crew, self._intake.has_nan)
        names = [rule.name for rule in self._layout.partition_by]
        values = [dict(zip(names, partition, strict=True)) for partition in self._intake.partitions]

        def write_job(job: _Job) -> list[str]:
            if self._shelf.spilled:
                self._release()
            if len(job.partitions) == 1:
                rows, runs = sum(piece.stop - piece.start for piece in job.pieces), sorter.runs(job.pieces)
                with contextlib.closing(crew.ahead(runs) if width >= 2 * len(jobs) else runs) as runs:
                    return writer.write(values[job.partitions[0]], runs, rows)
            owners = np.concatenate([np.repeat(numbers, np.diff(bounds)) for numbers, bounds in job.contents])
            table, order = sorter.load(job.pieces), np.argsort(owners, kind="stable")
            return [
                path
                for rows in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1)
                for path in writer.write(values[owners[rows[0]]], iter([sorter.sort(gather(table, rows))]), len(rows))
            ]

        def write_all() -> list[DataFile]:
            # Only one thread can write a file, so the audits wait until a thread has nothing left to write.
            written = crew.map(write_job, jobs, width, when_idle=writer.audit)
            audited = writer.audit()
            return [audited[path] for paths in written for path in paths]

        try:
            return crew.run(write_all)
        except BaseException:
            writer.delete_all()
            raise

    def _fitting_weight(self, jobs: Sequence[_Job]) -> int:
        """Of the heaviest job that each thread has room to sort in one pass, beside the waiting rows."""
        free = 0 if self._shelf.spilled else self._memory_limit - self._shelf.held
        room = min(_MAX_SORT_BYTES, free / _SORT_OVERHEAD / min(self._workers, len(jobs)))
        return next((job.weight for job in jobs if job.weight <= room), 0)

    def _add(self, table: pa.Table, size: int, tag: int, place: int) -> None:
        with self._lock:
            ready = {self._new_origin(tag, place): table}
            if size < _SMALL_BYTES:
                # Small tables wait for each other, since much of the work is per array and not per row.
                self._small |= ready
                self._small_bytes += size
                if self._small_bytes < _CHUNK_BYTES and len(self._small) * table.num_columns < _MAX_SMALL_ARRAYS:
                    return
                ready, self._small, self._small_bytes = self._small, {}, 0
        self._take_in(ready)

    def _release(self) -> None:
        """The allocator keeps what many small blocks leave free, and cannot make large ones of it."""
        if self._shelf.peak > self._memory_limit // 4:
            pa.default_memory_pool().release_unused()

    def _new_origin(self, tag: int, place: int) -> int:
        self._origins[tag].append(len(self._tags))
        self._tags.append(tag << 32 | place)
        return len(self._tags) - 1

    def _take_in(self, tables: dict[int, pa.Table]) -> None:
        kept = (origin for origin in tables if origin not in self._discarded)
        if origins := sorted(kept, key=self._tags.__getitem__):
            parts = [tables[origin] for origin in origins]
            self._intake.take_in(parts, origins, [part.num_rows for part in parts])

    def _key(self, schema: pa.Schema) -> Key:
        if names := self._layout.sort_by or self._layout.zorder_by:
            make = column_key if self._layout.sort_by else z_key
            return make(pa.schema(schema.field(name) for name in names))
        return arrival_key(np.argsort(np.argsort(self._tags, kind="stable")))

    def _jobs(self, small: int) -> list[_Job]:
        """Heaviest first. They take the blocks over, so that each is freed when its last job has read it."""
        blocks = sorted(self._intake.blocks, key=lambda block: (self._tags[block.origins[0]], block.origins[0]))
        self._intake.blocks.clear()
        weights = np.zeros(len(self._intake.partitions), np.int64)
        for block in blocks:
            weights[block.partitions] += np.diff(block.weights)
        share = min(small, int(weights.sum()) // (8 * self._workers))
        jobs = [_Job(range(s.start, s.stop), int(weights[s].sum())) for s in spans(weights.tolist(), share)]
        edges = np.array([0, *(job.partitions.stop for job in jobs)])
        for block in blocks:
            _share_out(block, jobs, edges)
        for job in jobs:
            # Discarded rows may have left partitions empty.
            used = np.flatnonzero(weights[job.partitions.start : job.partitions.stop])
            job.partitions = job.partitions[used[0] : used[-1] + 1]
        return sorted(jobs, key=lambda job: -job.weight)


def _share_out(block: Grouped, jobs: Sequence[_Job], edges: Index) -> None:
    cuts = np.searchsorted(block.partitions, edges)
    for number in np.flatnonzero(np.diff(cuts)).tolist():
        first, stop = cuts[number : number + 2]
        jobs[number].pieces.append(block.piece(first, stop))
        jobs[number].contents.append((block.partitions[first:stop], block.bounds[first : stop + 1]))
