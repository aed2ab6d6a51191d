"""Since when each column has been read as it is now, so that older rows are not held to a newer contract."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import xxhash

from lakewright.contract import RESCUED, Column, Contract
from lakewright.contract.types import Array, DataType, Map, Struct
from lakewright.tables.ledger import BEFORE_ADOPTION

DEFINITIONS = "column_definitions"
ALWAYS = datetime.min.replace(tzinfo=UTC)
AT_ADOPTION = BEFORE_ADOPTION + timedelta(microseconds=1)
"""After the adopted rows, and before every load of ours."""


class Lineage(NamedTuple):
    fingerprint: str
    defined: datetime
    """Deliveries from this time on were read under the definition with that fingerprint."""
    added: datetime
    """Deliveries from before this time were loaded without the column, and have not got its default."""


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


def lineages(facts: Mapping[str, Any], contract: Contract, now: datetime) -> dict[str, Lineage]:
    """For each declared column and `_rescued`. What no load has read yet counts from `now`."""
    known = {
        name: Lineage(fingerprint, *map(datetime.fromisoformat, times))
        for name, (fingerprint, *times) in facts.get(DEFINITIONS, {}).items()
    }
    found, start = {}, now if known else ALWAYS
    for name, fingerprint in _fingerprints(contract).items():
        names = (name, *contract.stored_columns[name].aliases)
        earlier = next((known[each] for each in names if each in known), Lineage(fingerprint, start, start))
        found[name] = earlier if earlier.fingerprint == fingerprint else Lineage(fingerprint, now, earlier.added)
    return found


def overtaken(before: Mapping[str, Any], after: Mapping[str, Any], loaded_at: datetime) -> bool:
    """Whether a load that began later has redefined a column meanwhile, so that this one would pass for older rows."""
    earlier = before.get(DEFINITIONS, {})
    changed = (stored for name, stored in after.get(DEFINITIONS, {}).items() if stored != earlier.get(name))
    return any(datetime.fromisoformat(defined) > loaded_at for _, defined, _ in changed)


def adopted_lineages(contract: Contract, stored: Collection[str]) -> dict[str, Lineage]:
    """For another tool's table, which has the `stored` columns and gains the rest."""
    return {
        name: Lineage(fingerprint, ALWAYS, ALWAYS if name in stored else AT_ADOPTION)
        for name, fingerprint in _fingerprints(contract).items()
    }


def as_facts(found: Mapping[str, Lineage]) -> dict[str, Any]:
    stored = {name: [mark, defined.isoformat(), added.isoformat()] for name, (mark, defined, added) in found.items()}
    return {DEFINITIONS: stored}
