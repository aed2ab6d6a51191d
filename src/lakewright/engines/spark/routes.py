"""Which write task each row goes to. A row's task depends on nothing but the row and its position."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lakewright.engines.spark.blocks import decode, encode, source_at
from lakewright.engines.spark.reading import PARTITION, POSITION, Partition, Receipt, Report, key_schema
from lakewright.errors import StorageError
from lakewright.landing.vectors import Index
from lakewright.layout.align import carried_schema, carry
from lakewright.layout.model import Layout
from lakewright.layout.order import Key, column_key, in_full, z_key
from lakewright.layout.packing import join
from lakewright.layout.partition import group_rows
from lakewright.layout.runs import gather, spans

_COMPRESSION = 4
"""About how much smaller rows are in Parquet than in memory."""
_MIN_TASK_BYTES = 16 << 20
_PIECE_BYTES = 256 << 10
_BUNDLE_BYTES = (1 << 20, 32 << 20)
_MAX_SAMPLE = 20_000


@dataclass(frozen=True)
class Ranges:
    """How a large partition is cut. Rows with equal keys are told apart by position, so one key can be cut too."""

    cuts: pa.Table
    """In order: the keys and positions at which the second and later ranges start."""
    sample: pa.Table
    """The keys that define the curve of a Z-order."""

    def number(self, key: Key, rows: pa.Table, position: int) -> Index:
        """The range of each row."""
        passed = self.cuts[POSITION].to_numpy() <= position
        if not key.schema:
            return np.full(rows.num_rows, passed.sum())
        # The sort is stable, so a cut that is joined before the rows lands before those that equal it.
        before, after = (gather(self.cuts, np.flatnonzero(mask)) for mask in (passed, ~passed))
        joined = join([before, rows, after], key.schema)
        order = in_full(key.fit(self.sample)(joined), joined.num_rows) - before.num_rows
        is_row = (order >= 0) & (order < rows.num_rows)
        numbers = np.empty(rows.num_rows, np.int64)
        numbers[order[is_row]] = np.cumsum(~is_row)[is_row]
        return numbers


@dataclass(frozen=True)
class Routes:
    layout: Layout
    count: int
    firsts: Mapping[Partition, int]
    """Each partition's task, or the first of those for its ranges."""
    ranges: Mapping[Partition, Ranges]

    def route(self, items: Iterable[bytes | Receipt], judged: Mapping[int, Receipt]) -> Iterator[tuple[int, bytes]]:
        """One read task's blocks, cut up for the write tasks. Only the sources in `judged` are written."""
        low, high = _BUNDLE_BYTES
        size = min(max(low, self.count * _PIECE_BYTES), high, self.layout.target_file_size)
        for position, rows in _bundles(_judged_blocks(items, judged), size, self.layout):
            tasks = self._tasks(rows, position).astype(np.min_scalar_type(self.count))
            order = np.argsort(tasks, kind="stable")
            for some in np.split(order, np.flatnonzero(np.diff(tasks[order])) + 1):
                piece = rows if len(some) == rows.num_rows else gather(rows, some)
                yield int(tasks[some[0]]), encode(position, piece).to_pybytes()

    def _tasks(self, rows: pa.Table, position: int) -> Index:
        partitions, codes = group_rows(self.layout.partition_by, rows)
        tasks: Index = np.array([self.firsts[partition] for partition in partitions])[codes]
        for code, partition in enumerate(partitions):
            if ranges := self.ranges.get(partition):
                own, key = np.flatnonzero(codes == code), _key(self.layout)
                keys = gather(rows.select(key.schema.names or [0]), own)
                tasks[own] += ranges.number(key, keys, position)
        return tasks


def plan_routes(layout: Layout, reports: Sequence[Report], cores: int) -> Routes:
    """A task for about each file's worth of rows, and more where that keeps the cores busy and cuts no partition."""
    weights: Counter[Partition] = Counter()
    for report in reports:
        weights.update(report.weights)
    total = weights.total()
    # Where the sources are data files, their size tells how well the rows compress.
    stored = max(1, min(total / _COMPRESSION, sum(report.size for report in reports)))
    per_file = layout.target_file_size * total / stored
    wanted = {partition: int(weight / per_file) for partition, weight in weights.items() if weight >= 2 * per_file}
    ranges = {each: _cut(layout, sample, wanted[each]) for each, sample in _samples(reports, wanted).items()}
    firsts, count = {}, 0
    for partition, cut in ranges.items():
        firsts[partition], count = count, count + cut.cuts.num_rows + 1
    whole = [partition for partition, _ in weights.most_common() if partition not in ranges]
    share = min(per_file, max(_MIN_TASK_BYTES, total / (4 * cores)))
    for span in spans((int(weights[partition]) + 1 for partition in whole), int(share)):
        firsts |= dict.fromkeys(whole[span], count)
        count += 1
    return Routes(layout, count, firsts, ranges)


def _key(layout: Layout) -> Key:
    return (z_key if layout.zorder_by else column_key)(key_schema(layout))


def _samples(reports: Sequence[Report], wanted: Mapping[Partition, int]) -> dict[Partition, pa.Table]:
    found: dict[Partition, list[pa.Table]] = {}
    for report in reports:
        for number, partition in enumerate(report.weights):
            if partition in wanted and report.sample and (own := report.sample[PARTITION].to_numpy() == number).any():
                found.setdefault(partition, []).append(gather(report.sample, np.flatnonzero(own)))
    return {partition: join(parts, parts[0].schema) for partition, parts in found.items()}


def _cut(layout: Layout, sample: pa.Table, count: int) -> Ranges:
    sample = gather(sample, np.argsort(sample[POSITION].to_numpy(), kind="stable"))
    curve = gather(sample, np.arange(0, sample.num_rows, 1 + sample.num_rows // _MAX_SAMPLE))
    order = in_full(_key(layout).fit(curve)(sample), sample.num_rows)
    return Ranges(gather(sample, order[np.arange(1, count) * sample.num_rows // count]), curve)


def _judged_blocks(items: Iterable[bytes | Receipt], judged: Mapping[int, Receipt]) -> Iterator[tuple[int, pa.Table]]:
    """Spark runs a source again if it has lost the rows, and they count only if they are those that were judged."""
    for item in items:
        if not isinstance(item, Receipt):
            position, rows = decode(item)
            if source_at(position) in judged:
                yield position, rows
        elif judged.get(item.source, item) != item:
            raise StorageError(
                "Spark lost some rows, and their file had changed when it was read again, so nothing of this step "
                "was committed. Run the command again."
            )


def _bundles(blocks: Iterable[tuple[int, pa.Table]], size: int, layout: Layout) -> Iterator[tuple[int, pa.Table]]:
    """Neighbours joined, so that the pieces are worth sending however many write tasks there are."""

    def joined() -> tuple[int, pa.Table]:
        positions, parts = zip(*waiting, strict=True)
        waiting.clear()
        if len(parts) == 1:
            return positions[0], parts[0]
        return positions[0], join(parts, carry(parts[0], carried_schema(layout.schema)).schema)

    waiting: list[tuple[int, pa.Table]] = []
    held = 0
    for position, rows in blocks:
        waiting.append((position, rows))
        if (held := held + rows.nbytes) >= size:
            held = 0
            yield joined()
    if waiting:
        yield joined()
