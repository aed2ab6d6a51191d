from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest
from arrow_rows import SCALARS, arrange, layout_for, random_rows, stored
from pyiceberg import transforms, types
from pyiceberg.utils.datetime import date_to_days

from lakewright.contract import PartitionField
from lakewright.contract.partitions import ACCEPTED_KINDS
from lakewright.contract.types import parse_type
from lakewright.errors import HeldError
from lakewright.layout.align import arrays_of, carried_schema
from lakewright.layout.partition import transform

ICEBERG_TYPES = {
    **dict.fromkeys(["tinyint", "smallint", "int"], types.IntegerType()),
    "bigint": types.LongType(),
    "string": types.StringType(),
    "binary": types.BinaryType(),
    "date": types.DateType(),
    "timestamp": types.TimestamptzType(),
    "timestamp_ntz": types.TimestampType(),
}
RULES = [
    (name, rule)
    for rule, kinds in ACCEPTED_KINDS.items()
    for name, type_ in SCALARS.items()
    if parse_type(type_).kind in kinds and rule != "identity"
]
ROWS = random_rows(SCALARS, 400).slice(5)


@pytest.mark.parametrize(("name", "rule"), RULES)
def test_transforms_agree_with_pyiceberg(name, rule):
    # The least integers are multiples of 8, so that no truncated value leaves its type.
    width = {"bucket": 1_000_003, "truncate": 9 if "decimal" in SCALARS[name] else 8}.get(rule)
    plain = ROWS.select([name])
    type_ = plain.schema[0].type
    source = ICEBERG_TYPES.get(SCALARS[name]) or types.DecimalType(type_.precision, type_.scale)
    theirs = transforms.parse_transform(f"{rule}[{width}]" if width else rule).transform(source)
    values = plain[name].cast(f"int{type_.bit_width}") if pa.types.is_temporal(type_) else plain[name]
    expected = [theirs(value) for value in values.to_pylist()]
    forms = [plain, plain.cast(carried_schema(plain.schema))]
    if name == "text":
        forms.append(pa.table([plain[name].dictionary_encode()], [name]))
    for form in forms:
        found = transform(PartitionField(name, rule, width), *arrays_of(form)).to_pylist()
        assert [date_to_days(value) if isinstance(value, date) else value for value in found] == expected


def test_long_strings_get_their_bucket():
    values = ["é" * length for length in (0, 127, 128, 129, 5000)]
    theirs = transforms.BucketTransform(1000).transform(types.StringType())
    assert transform(PartitionField("s", "bucket", 1000), pa.array(values)).to_pylist() == list(map(theirs, values))


@pytest.mark.parametrize("name", [name for name in SCALARS if name not in ("single", "real", "blob")])
def test_each_file_holds_one_partition(tmp_path, name):
    rows = ROWS.slice(0, 30).select([name, "blob"])
    layout = layout_for(tmp_path, rows.schema, [name, "bucket(2, blob)"])
    files = arrange(layout, rows)
    assert len({tuple(file.partition.values()) for file in files}) == len(files)
    assert sum(file.rows for file in files) == 30
    for file in files:
        assert set(stored(layout, [file])[name].to_pylist()) == {file.partition[name]}


def test_any_value_stays_one_short_folder_name(tmp_path):
    values = ["..", "../../x", "a/b\\c", "%2F", "\0\n\x1b[0m", "é" * 500, "é" * 501, "*?[]#:", None]
    rows = pa.table({"p": values})
    layout = layout_for(tmp_path, rows.schema, ["p"], data_prefix="data/")
    files = arrange(layout, rows)
    assert {file.partition["p"] for file in files} == set(values)
    assert len(list((tmp_path / "data").iterdir())) == len(values)
    for file in files:
        prefix, folder, _ = file.path.split("/")
        assert prefix == "data" and folder.startswith("p=") and folder.isascii() and folder.isprintable()
        assert len(folder) < 128


@pytest.mark.parametrize("lowest", [pa.array([-128], pa.int8()), pa.array([Decimal("-9.99")], pa.decimal128(3, 2))])
def test_a_truncated_value_never_wraps_around(tmp_path, lowest):
    rows = pa.table({"n": lowest})
    with pytest.raises(HeldError, match="Widen the type"):
        arrange(layout_for(tmp_path, rows.schema, ["truncate(10, n)"]), rows)
