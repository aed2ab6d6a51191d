"""Which nulls stand for a column that their rows were stored without, and so are for `migrate` to fill."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Mapping

import pyarrow as pa

from lakewright.conform.constants import convert_text, file_columns, path_texts
from lakewright.contract import RESCUED, SOURCE_FILE, Contract
from lakewright.errors import HeldError
from lakewright.landing.csv_header import header_matcher
from lakewright.layout.model import ColumnStats, DataFile
from lakewright.layout.names import batch_of
from lakewright.layout.read import open_parquet, stored_fields
from lakewright.operations.lineage import AT_ADOPTION, lineages, loaded_in
from lakewright.tables.ledger import Entry
from lakewright.tables.protocol import Snapshot


def may_have_rescued(file: DataFile) -> bool:
    return file.stats.get((RESCUED,), ColumnStats()).nulls != file.rows


class Unfilled:
    """Of one version of a table."""

    def __init__(self, contract: Contract, snapshot: Snapshot, added: Collection[str] = ()) -> None:
        """`added` are the columns that the table does not have yet."""
        self._contract, self._snapshot, self._added = contract, snapshot, added
        self._lineages = lineages(snapshot.ledger, contract)
        self._defaults = {name: each.default.text for name, each in contract.columns.items() if each.default}
        self._matcher = header_matcher(file_columns(contract))
        self._lacking = functools.cache(self._find_lacking)

    def columns(self, entry: Entry) -> frozenset[str]:
        """Those in which a null of this delivery's means that the record lacked the field, unless it is rescued."""
        return self._lacking(loaded_in(entry), entry.undeclared)

    def _find_lacking(self, version: int, undeclared: tuple[str, ...]) -> frozenset[str]:
        declared = self._contract.columns
        matched = (match[0] for field in undeclared if (match := self._matcher.match(field)))
        had = {name if name in declared else name.partition(".")[0] for name in matched}
        new = {name for name in declared if name in self._added or not self._lineages[name].covers(version)}
        return frozenset(new - had)

    def _texts(self, name: str, entries: Iterable[Entry]) -> dict[str | None, str]:
        """For each delivery: the column's value in its path, or the default."""
        default = self._defaults.get(name)
        texts = {each.name: path_texts(self._contract, each.path).get(name, default) for each in entries}
        return {delivery: text for delivery, text in texts.items() if text is not None}

    def values(self, foreign: Collection[str]) -> dict[str, tuple[pa.Array, pa.Array]]:
        """As `Migration.unfilled`. Other writers' rows get the default of the `foreign` columns and the added ones."""
        lacking = [(entry, names) for entry in self._snapshot.ledger.loaded() if (names := self.columns(entry))]
        values = {}
        for name in self._contract.columns:
            try:
                texts = self._texts(name, (entry for entry, names in lacking if name in names))
                if (default := self._defaults.get(name)) is not None and (name in foreign or name in self._added):
                    texts[None] = default
                if texts:
                    values[name] = (
                        pa.array(list(texts), pa.string()),
                        convert_text(self._contract, name, [*texts.values()]),
                    )
            except (HeldError, ValueError) as error:
                problem = f"for a file that is loaded already, {error}"
                raise self._contract.origin.error(("columns", name), problem) from None
        return values

    def foreign_columns(self, file: DataFile, renames: Mapping[str, str]) -> frozenset[str]:
        """The columns with a default that the other writers' rows in this file were written without."""
        if not self._defaults or file.stats.get((SOURCE_FILE,), ColumnStats()).nulls == 0:
            return frozenset()
        if batch_of(file.path):
            # Our rewrite gave the rows every column, so only the ledger still knows which ones they lacked.
            return frozenset(name for name in self._defaults if self._lineages[name].declared[0][0] == AT_ADOPTION)
        with open_parquet(self._snapshot.layout, file.path) as (_, parquet):
            stored = [*(field.name for field in stored_fields(self._snapshot.layout, parquet)), *file.partition]
        return frozenset(self._defaults) - {renames.get(name, name) for name in stored}
