"""A read task: run some sources, hand their rows to Spark, and tell the driver what they came to."""

from __future__ import annotations

import tempfile
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np
import pyarrow as pa

from lakewright.engines.protocol import Result, Source
from lakewright.engines.spark.blocks import encode, position_of
from lakewright.landing.vectors import wrap
from lakewright.layout.align import align, carried_schema, carry
from lakewright.layout.model import Layout
from lakewright.layout.partition import check_range, group_rows
from lakewright.layout.runs import gather

Partition = tuple[Any, ...]
PARTITION, POSITION = "= partition", "= position"
_SAMPLES_PER_FILE = 100
"""How many keys are sampled from as many bytes of rows as `target_file_size`."""


@dataclass(frozen=True)
class Receipt:
    """What one run of one source came to. Two runs with equal receipts gave the same rows."""

    source: int
    outcome: Any
    blocks: tuple[int, ...]
    """The number of rows in each."""


@dataclass(frozen=True)
class Report:
    """All that a read task sends to the driver."""

    task: int
    size: int
    receipts: list[Receipt]
    weights: dict[Partition, float]
    """The bytes that each partition's rows take in memory."""
    sample: pa.Table | None
    """Keys at even intervals of bytes, with POSITION, and PARTITION as an index into `weights`."""


def key_schema(layout: Layout) -> pa.Schema:
    carried = carried_schema(layout.schema)
    return pa.schema(carried.field(name).with_nullable(True) for name in layout.sort_by or layout.zorder_by)


def read(
    task: int, sources: Sequence[tuple[int, Source[Any]]], layout: Layout, send: Callable[[Report], None]
) -> Iterator[bytes | Receipt]:
    """Each source's receipt, and then its blocks."""
    census, receipts = _Census(layout), []
    with tempfile.TemporaryFile(prefix="lakewright-") as spool:
        for number, source in sources:
            sink = _Sink(layout, number, spool, census)
            sink.reset()
            receipts.append(Receipt(number, source.run(sink), tuple(sink.counts)))
            yield receipts[-1]
            spool.seek(0)
            yield from map(spool.read, sink.sizes)
    sample = pa.concat_tables(census.samples).combine_chunks() if census.samples else None
    send(Report(task, sum(source.size for _, source in sources), receipts, dict(census.weights), sample))


class _Census:
    """Only sizes the write tasks, so rows that are forgotten later may stay counted."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._keys = layout, key_schema(layout)
        self._numbers: dict[Partition, int] = {}
        self._random = np.random.default_rng()
        self.weights: Counter[Partition] = Counter()
        self.samples: list[pa.Table] = []

    def count(self, position: int, rows: pa.Table, size: int) -> None:
        partitions, codes = group_rows(self._layout.partition_by, rows)
        numbers = np.array([self._numbers.setdefault(each, len(self._numbers)) for each in partitions])
        self.weights.update(dict(zip(partitions, (np.bincount(codes) * (size / rows.num_rows)).tolist(), strict=True)))
        wanted = int(size * _SAMPLES_PER_FILE / self._layout.target_file_size + self._random.random())
        if wanted:
            picks = self._random.integers(rows.num_rows, size=min(wanted, rows.num_rows))
            keys = align(gather(rows.select(self._keys.names), picks), self._keys).columns if self._keys else []
            places = [wrap(numbers[codes[picks]]), wrap(np.full(len(picks), position))]
            self.samples.append(pa.table([*keys, *places], [*self._keys.names, PARTITION, POSITION]))


@dataclass(frozen=True)
class _Sink:
    """Keeps a source's blocks on the task's disk until it has finished, since it may yet take them back."""

    layout: Layout
    source: int
    spool: IO[bytes]
    census: _Census
    counts: list[int] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)

    def add(self, rows: pa.Table) -> None:
        if not rows.num_rows:
            return
        check_range(self.layout.partition_by, rows, self.layout.schema)
        rows, position = carry(rows, carried_schema(self.layout.schema)), position_of(self.source, len(self.counts))
        self.counts.append(rows.num_rows)
        self.sizes.append(self.spool.write(encode(position, rows)))
        self.census.count(position, rows, self.sizes[-1])

    def reset(self) -> None:
        self.spool.seek(0)
        self.counts.clear()
        self.sizes.clear()

    def run_all(self, tasks: Iterable[Callable[[], Result]]) -> Generator[Result, None, None]:
        return (task() for task in tasks)
