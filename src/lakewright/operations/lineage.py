"""When each column was declared, and since when as it is now, so that older rows are not held to a newer contract.

Time is counted in table versions, since the clocks of the machines that load need not agree.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import xxhash

from lakewright.contract import RESCUED, Column, Contract
from lakewright.contract.types import Array, DataType, Map, Struct
from lakewright.tables.ledger import Entry, Ledger

LINEAGES = "column_lineages"
ALWAYS = -1
AT_ADOPTION = 0
"""After the adopted rows, and before every load of ours."""

Span = tuple[int, int | None]
"""From one version up to, but without, another. None leaves it open."""


class Lineage(NamedTuple):
    fingerprint: str
    defined: int
    """Deliveries from this version on were read under the definition with that fingerprint."""
    declared: tuple[Span, ...]
    """Deliveries outside these were loaded without the column, and have not got its default."""

    def covers(self, version: int) -> bool:
        return any(start <= version and (end is None or version < end) for start, end in self.declared)

    @property
    def is_declared(self) -> bool:
        return any(end is None for _, end in self.declared)


def loaded_in(entry: Entry) -> int:
    return ALWAYS if entry.is_adopted else entry.version


def next_version(ledger: Ledger) -> int:
    """Later than every delivery in the ledger, and no later than any that is still to be recorded."""
    return ledger.version + 1


def _shape(type_: DataType) -> object:
    match type_:
        case Struct(fields):
            return sorted((name, str(_shape(field))) for name, field in fields)
        case Array(inner) | Map(_, inner):
            return [_shape(inner)]
    return None


def _fingerprints(contract: Contract) -> dict[str, str]:
    def fingerprint(*parts: object) -> str:
        return xxhash.xxh3_64_hexdigest(repr(parts).encode())

    def definition(column: Column) -> str:
        return fingerprint(_shape(column.type), column.default and column.default.text, column.from_path)

    declared = {name: definition(column) for name, column in contract.columns.items()}
    return declared | {RESCUED: fingerprint(sorted(declared.items()), contract.on_unknown)}


def _recorded(ledger: Ledger) -> dict[str, Lineage]:
    return {
        name: Lineage(fingerprint, defined, tuple((start, end) for start, end in spans))
        for name, (fingerprint, defined, spans) in ledger.facts.get(LINEAGES, {}).items()
    }


def lineages(ledger: Ledger, contract: Contract) -> dict[str, Lineage]:
    """For each declared column and `_rescued`. What no load has read yet counts from the next version."""
    known, now, found = _recorded(ledger), next_version(ledger), {}
    for name, fingerprint in _fingerprints(contract).items():
        earlier = [known[each] for each in (name, *contract.stored_columns[name].aliases) if each in known]
        spans = dict.fromkeys(span for each in earlier for span in each.declared)
        current = next((each for each in earlier if each.is_declared), None)
        start = now if known else ALWAYS
        defined = current.defined if current and current.fingerprint == fingerprint else start
        found[name] = Lineage(fingerprint, defined, tuple(spans) if current else (*spans, (start, None)))
    return found


def adopted_lineages(contract: Contract, stored: Collection[str]) -> dict[str, Lineage]:
    """For another tool's table, which has the `stored` columns and gains the rest."""
    return {
        name: Lineage(fingerprint, ALWAYS, ((ALWAYS if name in stored else AT_ADOPTION, None),))
        for name, fingerprint in _fingerprints(contract).items()
    }


def as_facts(ledger: Ledger, found: Mapping[str, Lineage]) -> dict[str, Any]:
    """A column that has left the contract is remembered, since it may come back."""
    now = next_version(ledger)
    left = {
        name: each._replace(declared=tuple((start, now if end is None else end) for start, end in each.declared))
        for name, each in _recorded(ledger).items()
    }
    return {LINEAGES: left | dict(found)}
