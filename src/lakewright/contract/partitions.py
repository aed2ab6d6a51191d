"""Partition rules: a column, or one of Iceberg's six transforms of it."""

import re
from dataclasses import dataclass

from lakewright.contract.names import suggest
from lakewright.contract.types import INTEGERS, TIMES

ACCEPTED_KINDS = {
    "identity": ("boolean", *INTEGERS, "decimal", "string", *TIMES),
    "year": TIMES,
    "month": TIMES,
    "day": TIMES,
    "hour": ("timestamp", "timestamp_ntz"),
    "bucket": (*INTEGERS, "decimal", "string", "binary", *TIMES),
    "truncate": (*INTEGERS, "decimal", "string"),
}
_CALL = re.compile(r"(\w+)\s*\(\s*(?:([0-9]{1,9})\s*,\s*)?([^\s,()]+)\s*\)")


@dataclass(frozen=True)
class PartitionField:
    column: str
    transform: str = "identity"
    width: int | None = None
    """The number of buckets, or the width to truncate to."""

    @property
    def name(self) -> str:
        """Iceberg's name for the field, which is also the visible column in Delta."""
        if self.transform == "identity":
            return self.column
        return f"{self.column}_{'trunc' if self.transform == 'truncate' else self.transform}"

    def __str__(self) -> str:
        if self.transform == "identity":
            return self.column
        return f"{self.transform}({f'{self.width}, ' if self.width else ''}{self.column})"


def parse_partition(text: str) -> PartitionField:
    if not re.search("[()]", text):
        return PartitionField(text.strip())
    if not (call := _CALL.fullmatch(text.strip())):
        raise ValueError(
            f"{text!r} is not a partition rule. Write a column, day(column) or bucket(16, column); "
            "inside [ ], put a rule with a comma in quotes"
        )
    transform, width, column = call[1].lower(), call[2] and int(call[2]), call[3]
    if transform not in ACCEPTED_KINDS:
        raise ValueError(f"`{transform}` is not a partition transform. {suggest(transform, ACCEPTED_KINDS)}")
    if transform in ("bucket", "truncate"):
        if not width:
            raise ValueError(f"{transform} needs a number above 0 first, such as {transform}(16, {column})")
        return PartitionField(column, transform, int(width))
    if width is not None:
        raise ValueError(f"{transform} takes only a column: {transform}({column})")
    return PartitionField(column, transform)
