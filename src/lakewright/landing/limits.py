"""Past any of these a file is held at once, so that no input can exhaust memory."""

from lakewright.contract.load import MAX_COLUMNS
from lakewright.errors import HeldError

BLOCK_BYTES = 8 << 20
"""How much input one task parses: enough to hide Python's overhead, little enough for the last cache."""

MAX_RECORD_BYTES = 32 << 20
MAX_NESTING = 64
MAX_EXPANSION = 500
COLUMNAR_EXPANSION = 100
"""Avro, ORC and Parquet may expand this many times more, since their encodings shrink a constant to nothing."""
FREE_EXPANSION_BYTES = 256 << 20
"""Input that unpacks to less than this may have any compression ratio."""


def check_record_size(size: int, line: int, hint: str) -> None:
    if size > MAX_RECORD_BYTES:
        raise HeldError(f"line {line}: a record is larger than the limit of {MAX_RECORD_BYTES >> 20} MB. {hint}")


def check_field_count(count: int) -> None:
    if count > MAX_COLUMNS:
        raise HeldError(
            f"the records have more than the limit of {MAX_COLUMNS:,} field names. "
            "If the names are data, such as ids, declare their column as a map."
        )


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise HeldError(f"values nest deeper than the limit of {MAX_NESTING} levels. Have the sender flatten them.")


def check_expansion(packed: int, unpacked: int) -> None:
    if unpacked > max(FREE_EXPANSION_BYTES, packed * MAX_EXPANSION):
        raise HeldError(
            f"the file unpacks to more than the limit of {MAX_EXPANSION} times its size. "
            "If that is intended, deliver it uncompressed."
        )
