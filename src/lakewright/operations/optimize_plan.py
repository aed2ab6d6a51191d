"""Which data files are worth rewriting, judged from the table's metadata alone."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from lakewright.layout.model import ColumnStats, DataFile, Layout
from lakewright.layout.names import batch_of, order_mark
from lakewright.layout.partition import partition_text
from lakewright.tables.protocol import Snapshot

OLD_RULE = "partitioned by an earlier rule"
_OLD_ORDER = "not written in the contract's order"
_OVERLAP = "overlapping"
_SMALL = "small"

# More than this many bytes that are in order stay as they are, until this share of new rows has come to overlap them.
_SETTLED_BYTES = 256 << 20
_SETTLED_SHARE = 0.1


@dataclass(frozen=True)
class Rewrite:
    """Files of one partition that are to be written again together."""

    partition: str
    files: tuple[DataFile, ...]
    reason: str

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)


def plan_optimize(snapshot: Snapshot) -> list[Rewrite]:
    """Empty for a table that `optimize` has just finished with."""
    layout, rewrites = snapshot.layout, []
    for name, files in by_partition(layout, snapshot.files):
        if files[0].partition.keys() != {rule.name for rule in layout.partition_by}:
            rewrites.append(Rewrite(name, tuple(files), OLD_RULE))
        else:
            rewrites += [Rewrite(name, tuple(group), reason) for group, reason in _plan_partition(layout, files)]
    return rewrites


def by_partition(layout: Layout, files: Sequence[DataFile]) -> list[tuple[str, list[DataFile]]]:
    """Each partition's name for people, and its files in the order they were written."""
    groups: defaultdict[frozenset[tuple[str, Any]], list[DataFile]] = defaultdict(list)
    for file in sorted(files, key=lambda file: (batch_of(file.path) or (), file.path)):
        groups[frozenset(file.partition.items())].append(file)
    rules = {rule.name: rule for rule in layout.partition_by}

    def name(file: DataFile) -> str:
        return "/".join(
            f"{key}={'null' if value is None else partition_text(rules[key], value) if key in rules else value}"
            for key, value in file.partition.items()
        )

    return sorted(((name(group[0]), group) for group in groups.values()), key=lambda pair: pair[0])


def overlap_clusters(layout: Layout, files: Sequence[DataFile]) -> list[list[DataFile]]:
    """One partition's files in the key's order, with those that overlap, or may, in one list."""
    if layout.zorder_by:
        return [list(files)]
    fixed = {rule.column for rule in layout.partition_by if rule.transform == "identity"}
    for column in (column for column in layout.sort_by if column not in fixed):
        found = [(file.stats.get((column,), ColumnStats()), file) for file in files]
        only_nulls = [[file] for stats, file in found if stats.nulls == file.rows]
        ranges = [(stats.lower, stats.upper, file) for stats, file in found if stats.nulls != file.rows]
        bounds = {bound for lower, upper, _ in ranges for bound in (lower, upper)}
        if None in bounds:
            return [list(files)]
        if len(bounds) > 1:
            return [*_sweep(ranges), *only_nulls]
    return [[file] for file in files]


def out_of_order(layout: Layout, files: Sequence[DataFile]) -> list[DataFile]:
    """The files that were not written in the layout's order, if it has one."""
    if not (layout.sort_by or layout.zorder_by):
        return []
    mark = order_mark(layout)
    return [file for file in files if (batch := batch_of(file.path)) is None or batch.order != mark]


def is_one_batch(files: Sequence[DataFile]) -> bool:
    """Whether the files were ordered together, and so do not overlap whatever their bounds say."""
    return len({batch_of(file.path) or file.path for file in files}) == 1


def _sweep(ranges: Sequence[tuple[Any, Any, DataFile]]) -> list[list[DataFile]]:
    clusters: list[list[DataFile]] = []
    reach: Any = None
    for lower, upper, file in sorted(ranges, key=lambda each: each[:2]):
        if not clusters or lower >= reach:
            clusters.append([])
        clusters[-1].append(file)
        reach = upper if reach is None else max(reach, upper)
    return clusters


def _plan_partition(layout: Layout, files: Sequence[DataFile]) -> Iterator[tuple[list[DataFile], str]]:
    def is_small(cluster: Sequence[DataFile]) -> bool:
        return sum(file.size for file in cluster) < len(cluster) * layout.target_file_size / 2

    if not (layout.sort_by or layout.zorder_by):
        if _worth_merging(layout, small := [file for file in files if is_small([file])]):
            yield small, _SMALL
        return
    # Only neighbours merge: files on both sides of one that stays would come to overlap it.
    loose: list[list[DataFile] | None] = []
    for cluster in overlap_clusters(layout, files):
        if newcomers := _beside_settled(layout, cluster):
            loose += [None, newcomers, None]
        else:
            loose.append(cluster if is_small(cluster) or _disorder(layout, cluster) else None)
    for is_loose, neighbours in itertools.groupby(loose, key=bool):
        clusters = [cluster for cluster in neighbours if cluster]
        group = [file for cluster in clusters for file in cluster]
        if reasons := {_disorder(layout, cluster) for cluster in clusters} - {""}:
            yield group, " and ".join(sorted(reasons))
        elif is_loose and _worth_merging(layout, group):
            yield group, _SMALL


def _disorder(layout: Layout, cluster: Sequence[DataFile]) -> str:
    if out_of_order(layout, cluster):
        return _OLD_ORDER
    return "" if is_one_batch(cluster) else _OVERLAP


def _beside_settled(layout: Layout, cluster: Sequence[DataFile]) -> list[DataFile]:
    """The few files that overlap a large batch in order; none if there is no such batch."""
    sizes: Counter[Any] = Counter()
    for file in cluster:
        sizes[batch_of(file.path)] += file.size
    batch, size = sizes.most_common(1)[0]
    settled = batch and batch.order == order_mark(layout) and size > _SETTLED_BYTES
    if not settled or sizes.total() - size >= _SETTLED_SHARE * size:
        return []
    return [file for file in cluster if batch_of(file.path) != batch]


def _worth_merging(layout: Layout, small: Sequence[DataFile]) -> bool:
    if is_one_batch(small):
        # The writer chose these sizes, and would choose them again unless the target has grown.
        return sum(file.size < layout.target_file_size / 4 for file in small) > 1
    return len(small) > 1
