"""Ask the rules of a load whether some values fit a type. Drafting has no value rules of its own."""

from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from lakewright.conform.place import Notes, Place
from lakewright.conform.scalars import convert
from lakewright.conform.spelling import Spelling
from lakewright.contract import Column, Contract, Source
from lakewright.contract.types import Scalar
from lakewright.landing.values import Scalars
from lakewright.landing.vectors import NO_ROWS, Index

Mark = Literal[".", ","]

_NO_TABLE = Contract(columns={})


class Trial(NamedTuple):
    values: pa.Array
    rejected: Index
    order_matters: bool
    """Whether the load would have had to settle which of day and month comes first."""

    @property
    def fits(self) -> bool:
        return not len(self.rejected)


def attempt(array: pa.Array, column: Column, mark: Mark = ".") -> Trial:
    assert isinstance(column.type, Scalar)
    notes = Notes(_NO_TABLE, Source("", decimal=mark), Spelling(), lambda: np.zeros(len(array), np.int64))
    values = convert(Scalars(array), column.type, Place(notes, "", column))
    rejected = np.unique(np.concatenate([NO_ROWS, *(problem.records for problem in notes.problems)]))
    return Trial(values, rejected, bool(notes.spelling.columns))
