"""Delta and Iceberg tables behind one protocol, each with its ledger."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lakewright.contract import Contract, Settings
    from lakewright.tables.protocol import Table


def open_table(contract: Contract, settings: Settings) -> Table:
    """The contract's table, which need not exist. Reads nothing, and imports only its own format's library."""
    from lakewright.tables.table import LedgeredTable

    if contract.format == "iceberg":
        from lakewright.tables.iceberg.format import IcebergFormat

        return LedgeredTable(contract, settings, IcebergFormat(contract.name, settings))
    from lakewright.tables.delta.format import DeltaFormat

    return LedgeredTable(contract, settings, DeltaFormat(contract, settings))
