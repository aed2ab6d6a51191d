import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from arrow_rows import EVERY_TYPE, arrange, chunks, layout_for, random_rows, spelled

from lakewright.layout.align import carried_schema
from lakewright.layout.digest import digest, digest_by_source
from lakewright.layout.model import Digest

ROWS = random_rows(EVERY_TYPE, 300)


def test_order_batches_and_carried_types_change_nothing():
    carried = ROWS.cast(carried_schema(ROWS.schema).set(10, pa.field("text", pa.dictionary(pa.int32(), pa.string()))))
    shuffled = carried.take(np.random.default_rng(0).permutation(len(ROWS)))
    assert sum(map(digest, chunks(shuffled, 7)), Digest()) == digest(ROWS) != digest(ROWS.slice(1))
    assert digest(ROWS.slice(0, 0)) == Digest()


@pytest.mark.parametrize("name", EVERY_TYPE)
def test_digests_differ_exactly_where_values_do(name):
    column = ROWS.select([name])
    pairs = set(zip(spelled(column), map(digest, chunks(column, 1)), strict=True))
    assert len(pairs) == len({text for text, _ in pairs}) == len({found for _, found in pairs})


def test_values_that_change_rows_columns_or_places_are_noticed():
    tables = [{"a": [1, 2], "b": [3, 4]}, {"a": [2, 1], "b": [3, 4]}, {"a": [3, 4], "b": [1, 2]}]
    tables += [{"a": [[1, 2], []]}, {"a": [[2, 1], []]}, {"a": [[1], [2]]}, {"a": [[1, 2], None]}]
    assert len({digest(pa.table(table)) for table in tables}) == len(tables)


def test_every_byte_of_a_long_string_counts():
    texts = {"x" * at + mark + "x" * after for at in range(0, 700, 7) for mark in "xy\0" for after in (0, 1, 64, 130)}
    table = pa.table({"s": sorted(texts)})
    alone = set(map(digest, chunks(table, 1)))
    assert len(alone) == len(texts) and sum(alone, Digest()) == digest(table)


def test_an_added_column_changes_nothing():
    assert digest(ROWS.append_column("new", pa.nulls(len(ROWS), pa.int64()))) == digest(ROWS)


def test_each_delivery_has_the_digest_of_its_rows():
    rows = ROWS.append_column("_source_file", pa.array(["a", "b", None] * 100).dictionary_encode())
    own = {
        name: rows.filter(pc.is_in(rows["_source_file"], pa.array([name], pa.string()))) for name in ("a", "b", None)
    }
    assert digest_by_source(rows) == {name: digest(part) for name, part in own.items()}


def test_written_files_add_up_to_the_digest_of_their_rows(tmp_path):
    files = arrange(layout_for(tmp_path, ROWS.schema, ["flag"], digest_files=True), ROWS)
    assert sum((file.digest for file in files), Digest()) == digest(ROWS)
