"""Read one data file to the end, and hold it against what the table says of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakewright.contract import SOURCE_FILE, SOURCE_LINE, PartitionField
from lakewright.engines.protocol import Sink
from lakewright.errors import TableError
from lakewright.landing.vectors import Index
from lakewright.layout.align import align, arrays_of
from lakewright.layout.buffers import leaf_arrays, leaves
from lakewright.layout.digest import row_hashes
from lakewright.layout.model import ColumnStats, DataFile, Digest, Layout
from lakewright.layout.names import batch_of, order_mark
from lakewright.layout.partition import group_rows
from lakewright.layout.read import open_parquet, read_file
from lakewright.layout.sort import sort_order


@dataclass
class FileFacts:
    problems: dict[str, None] = field(default_factory=dict)
    readable: bool = True
    rows: Counter[str | None] = field(default_factory=Counter)
    """By `_source_file`, as are the next two."""
    digests: dict[str, Digest] = field(default_factory=dict)
    lines: dict[str, list[Index]] = field(default_factory=dict)


@dataclass(frozen=True)
class FileCheck:
    """A source that gives no rows, so that the engine spreads the reading."""

    layout: Layout
    file: DataFile
    compared: Mapping[str, tuple[str, ...]]
    """The deliveries to digest, each over some columns."""

    @property
    def size(self) -> int:
        return self.file.size

    def run(self, sink: Sink) -> FileFacts:
        facts, batch = FileFacts(), batch_of(self.file.path)
        order = self.layout.sort_by if batch and batch.order == order_mark(self.layout) else ()
        keys = pa.schema(map(self.layout.schema.field, order))
        last = keys.empty_table()
        try:
            facts.problems |= dict.fromkeys(self._check_footer(ours=batch is not None))
            for rows in read_file(self.layout, self.file):
                facts.problems |= dict.fromkeys([*self._check_bounds(rows), *self._check_partition(rows)])
                if order:
                    last = pa.concat_tables([last.slice(max(last.num_rows - 1, 0)), align(rows, keys)])
                    if sort_order(arrays_of(last)) is not None:
                        facts.problems[f"is not sorted by {', '.join(order)}"] = None
                self._count(rows, facts)
        except TableError as error:
            return FileFacts({str(error): None}, readable=False)
        return facts

    def _check_footer(self, ours: bool) -> Iterator[str]:
        with open_parquet(self.layout, self.file.path) as (source, parquet):
            if source.size() != self.file.size:
                yield f"has {source.size():,} bytes, and the table lists {self.file.size:,}"
            groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
            codecs = {group.column(at).compression for group in groups for at in range(group.num_columns)}
            if ours and codecs != {"ZSTD"}:
                yield f"is compressed with {', '.join(sorted(codecs))}, not ZSTD"

    def _check_bounds(self, rows: pa.Table) -> Iterator[str]:
        for leaf, values in zip(leaves(self.layout.schema), leaf_arrays(arrays_of(rows)), strict=True):
            name, stats = ".".join(leaf.path), self.file.stats.get(leaf.path, ColumnStats())
            if values.null_count and len(leaf.path) == 1 and not leaf.field.nullable:
                yield f"has nulls in the required column `{name}`"
            if (values.null_count and stats.nulls == 0) or (
                values.null_count < len(values) and stats.nulls == self.file.rows
            ):
                yield f"has other nulls in `{name}` than the table's metadata says, so queries can miss rows"
            if pa.types.is_dictionary(values.type):
                values = values.dictionary.take(values.indices.unique())
            if stats.lower is None and stats.upper is None:
                continue
            low, high = pc.min_max(values.cast(leaf.field.type)).as_py().values()
            if low is not None and (
                (stats.lower is not None and low < stats.lower) or (stats.upper is not None and high > stats.upper)
            ):
                yield f"has values of `{name}` outside the bounds in the table's metadata, so queries can miss rows"

    def _check_partition(self, rows: pa.Table) -> Iterator[str]:
        rules = self.layout.partition_by
        if not rules or set(self.file.partition) != {rule.name for rule in rules}:
            return
        if group_rows(rules, rows)[0] != [tuple(self.file.partition[rule.name] for rule in rules)]:
            yield "has rows of another partition than the table lists for it"

    def _count(self, rows: pa.Table, facts: FileFacts) -> None:
        names, codes = group_rows([PartitionField(SOURCE_FILE)], rows)
        counts = np.bincount(codes, minlength=len(names))
        groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(counts)[:-1]) if self.compared else []
        hashed: dict[tuple[str, ...], Index] = {}
        for number, (name,) in enumerate(names):
            facts.rows[name] += int(counts[number])
            if columns := self.compared.get(name):
                if columns not in hashed:
                    hashed[columns] = row_hashes(rows.select(columns))
                part = Digest(int(counts[number]), int(hashed[columns][groups[number]].sum()))
                facts.digests[name] = facts.digests.get(name, Digest()) + part
                if SOURCE_LINE in columns:
                    facts.lines.setdefault(name, []).append(rows[SOURCE_LINE].to_numpy()[groups[number]])
