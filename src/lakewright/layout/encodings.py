"""How each column is encoded, chosen by writing a sample of the rows in every way that all readers understand."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lakewright.landing.vectors import wrap
from lakewright.layout.align import arrays_of
from lakewright.layout.buffers import Leaf, is_text, is_wide, leaf_arrays, leaves, numbered

DICTIONARY = "RLE_DICTIONARY"
GROUP_ROWS = 100_000
"""Few enough that a filter on the sort key reads little besides its rows."""

_TOO_SMALL_TO_SKIP_IN = 1 << 20
_MIN_ROWS_FOR_TRIAL = 4096
_SAMPLE_ROWS = 16_384
_PAGE_ROWS = 20_000
_WORTH_A_SLOWER_ENCODING = 0.95
_QUICK_LEVEL, _DEEP_LEVEL = 1, 3


@dataclass(frozen=True)
class Recipe:
    encodings: tuple[str, ...]
    levels: tuple[int, ...]
    """One of each for each leaf."""
    whole_up_to: int = GROUP_ROWS
    """The most rows of a partition that is so small that one dictionary is worth more than skipping."""

    def group_rows(self, partition_rows: int) -> int:
        return partition_rows if partition_rows <= self.whole_up_to else GROUP_ROWS


def candidates(type_: pa.DataType) -> tuple[str, ...]:
    """The encodings that a type may get, fastest first.

    Spark's Parquet reader lacks BYTE_STREAM_SPLIT, and Polars lacks DELTA_BYTE_ARRAY for wide decimals.
    """
    if pa.types.is_dictionary(type_):
        return (DICTIONARY,)
    if pa.types.is_boolean(type_):
        return ("PLAIN",)
    if is_text(type_):
        return ("DELTA_LENGTH_BYTE_ARRAY", DICTIONARY, "DELTA_BYTE_ARRAY")
    if pa.types.is_floating(type_) or is_wide(type_):
        return ("PLAIN", DICTIONARY)
    return ("DELTA_BINARY_PACKED", DICTIONARY, "PLAIN")


def sample_size(rows: int) -> int:
    """How many of a partition's rows to try; none if a trial would cost more than it can save."""
    return 0 if rows < _MIN_ROWS_FOR_TRIAL else min(_SAMPLE_ROWS, 1 << (rows // 8).bit_length())


def choose_recipe(sample: pa.Table, rows: int, level: int | None) -> Recipe:
    """For a partition of `rows` rows, in whose order `sample` is a stretch."""
    columns = list(leaves(sample.schema))
    options = [candidates(leaf.field.type) for leaf in columns]
    # Only text can repay a deeper search for matches, and ids and hashes do not.
    texts = [number for number, leaf in enumerate(columns) if level is None and is_text(leaf.field.type)]
    quick = level or _QUICK_LEVEL
    levels = dict.fromkeys(range(len(columns)), quick) | dict.fromkeys(texts, _DEEP_LEVEL)
    if sample.num_rows < 2:
        return Recipe(tuple(encodings[0] for encodings in options), tuple(levels.values()))
    trials: list[dict[str, _Trial]] = [{} for _ in columns]
    values = list(leaf_arrays(arrays_of(sample)))
    for turn in range(max(map(len, options))):
        tried = [number for number, encodings in enumerate(options) if turn < len(encodings)]
        results = _try([values[number] for number in tried], [options[number][turn] for number in tried], quick)
        for number, trial in zip(tried, results, strict=True):
            trials[number][options[number][turn]] = trial

    size = sum(_best(column, GROUP_ROWS / sample.num_rows)[1] for column in trials)
    whole_up_to = max(GROUP_ROWS, int(GROUP_ROWS * _TOO_SMALL_TO_SKIP_IN / size))
    scale = (rows if rows <= whole_up_to else GROUP_ROWS) / sample.num_rows
    chosen = tuple(_best(column, scale)[0] for column in trials)
    deeper = _try([values[number] for number in texts], [chosen[number] for number in texts], _DEEP_LEVEL)
    for number, trial in zip(texts, deeper, strict=True):
        if trial.estimate(scale) > trials[number][chosen[number]].estimate(scale) * _WORTH_A_SLOWER_ENCODING:
            levels[number] = quick
    return Recipe(chosen, tuple(levels.values()), whole_up_to)


def writer_options(columns: Sequence[Leaf], encodings: Sequence[str], levels: Sequence[int]) -> dict[str, Any]:
    paths = [".".join(leaf.path) for leaf in columns]
    # The writer knows columns by dotted path, which a name with a dot can share with a struct's field.
    uses = Counter(paths)
    chosen = {path: DICTIONARY if uses[path] > 1 else encoding for path, encoding in zip(paths, encodings, strict=True)}
    return {
        "compression": "zstd",
        "compression_level": dict(zip(paths, levels, strict=True)),
        "use_dictionary": [path for path, encoding in chosen.items() if encoding == DICTIONARY],
        "column_encoding": {path: encoding for path, encoding in chosen.items() if encoding != DICTIONARY},
        # Row groups are bounded already, and a dictionary that overflowed would be spelled out in memory.
        "dictionary_pagesize_limit": 1 << 30,
        "data_page_version": "1.0",
        "max_rows_per_page": _PAGE_ROWS,
        "write_batch_size": _PAGE_ROWS,
        "store_decimal_as_integer": True,
        "store_schema": False,
    }


@dataclass(frozen=True)
class _Trial:
    data_bytes: int
    dictionary_bytes: int = 0
    distinct: int = 1
    distinct_in_half: int = 1

    def estimate(self, scale: float) -> float:
        """The bytes of a row group that is `scale` times the sample."""
        # Each further half-sample brings `fresh` times as many new values as the one before.
        fresh = min(1.0, self.distinct / self.distinct_in_half - 1)
        halves = 2 * scale if fresh == 1 else (1 - fresh ** (2 * scale)) / (1 - fresh)
        distinct = max(self.distinct, self.distinct_in_half * halves)
        wider = math.log2(distinct + 1) / math.log2(self.distinct + 1)
        return self.data_bytes * scale * wider + self.dictionary_bytes * distinct / self.distinct


def _best(trials: dict[str, _Trial], scale: float) -> tuple[str, float]:
    best = "", math.inf
    for encoding, trial in trials.items():
        if (size := trial.estimate(scale)) < best[1] * _WORTH_A_SLOWER_ENCODING:
            best = encoding, size
    return best


def _try(arrays: Sequence[pa.Array], encodings: Sequence[str], level: int) -> list[_Trial]:
    """Leaves differ in length, so each becomes the one row of a column of arrays."""
    if not arrays:
        return []
    table = pa.table({str(number): _as_one_row(array) for number, array in enumerate(arrays)})
    written: list[pq.FileMetaData] = []
    options = writer_options(list(leaves(table.schema)), encodings, [level] * len(arrays))
    pq.write_table(table, pa.MockOutputStream(), write_statistics=False, metadata_collector=written, **options)
    group, trials = written[0].row_group(0), []
    for number, array in enumerate(arrays):
        chunk = group.column(number)
        if not chunk.has_dictionary_page or array.null_count == len(array):
            trials.append(_Trial(chunk.total_compressed_size))
            continue
        codes, _ = numbered(array.drop_null())
        dictionary_bytes = chunk.data_page_offset - chunk.dictionary_page_offset
        distinct = int(codes.max()) + 1, int(codes[: len(codes) // 2 + 1].max()) + 1
        trials.append(_Trial(chunk.total_compressed_size - dictionary_bytes, dictionary_bytes, *distinct))
    return trials


def _as_one_row(array: pa.Array) -> pa.Array:
    return pa.ListArray.from_arrays(wrap(np.array([0, len(array)], np.int32)), array)
