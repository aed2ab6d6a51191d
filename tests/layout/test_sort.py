import itertools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from arrow_rows import SCALARS, random_rows

from lakewright.layout.align import arrays_of, carried_schema
from lakewright.layout.order import in_full
from lakewright.layout.sort import sort_order

ROWS = random_rows(SCALARS, 1500).slice(3)


def assert_sorts_as_arrow_does(table, carried=None):
    expected = pc.sort_indices(table, [(name, "ascending") for name in table.column_names]).to_pylist()
    assert in_full(sort_order(arrays_of(carried or table)), len(table)).tolist() == expected


@pytest.mark.parametrize("first", SCALARS)
def test_any_columns_sort_stably_with_nulls_last(first):
    assert_sorts_as_arrow_does(ROWS.select([first]))
    for second in SCALARS.keys() - {first}:
        table = ROWS.select([first, second])
        assert_sorts_as_arrow_does(table, table.cast(carried_schema(table.schema)))


def test_a_dictionary_sorts_by_its_values():
    table = ROWS.select(["text", "big"])
    assert_sorts_as_arrow_does(table, table.set_column(0, "text", table["text"].dictionary_encode()))


def test_long_keys_with_many_ties_sort():
    rng = np.random.default_rng(0)
    wide = rng.integers(-(2**63), 2**63, 5)
    assert_sorts_as_arrow_does(pa.table({str(n): rng.choice(wide, 20_000) for n in range(7)}))


@pytest.mark.parametrize("seed", range(12))
def test_repeated_keys_of_which_a_few_differ_late_sort(seed):
    rng = np.random.default_rng(seed)
    keys = [rng.bytes(30) for _ in range(300)]
    keys += [key[: rng.integers(30)] + rng.bytes(rng.integers(3)) for key in keys[: 25 * seed]]
    picks = np.sort(rng.integers(len(keys), size=3000))
    text = [keys[pick] for pick in picks]
    text = sorted(text, key=lambda key: key[:8]) if seed % 3 == 0 else rng.permutation(np.array(text, object))
    table = pa.table({"text": text, "rare": rng.random(3000) < 0.01, "n": rng.integers(-(2**63), 2**63, 3000)})
    for width in (1, 2, 3):
        assert_sorts_as_arrow_does(table.select(range(width)))


def test_a_sorted_first_column_does_not_hide_an_unsorted_second():
    assert_sorts_as_arrow_does(pa.table({"a": [-(2**63), 1, 1, 2**63 - 1], "b": [0, 2**63 - 1, -5, 0]}))


@pytest.mark.parametrize("names", list(itertools.pairwise(SCALARS)))
def test_rows_in_order_need_no_gather(names):
    table = ROWS.select(names).sort_by([(name, "ascending") for name in names])
    assert sort_order(arrays_of(table)) is None
