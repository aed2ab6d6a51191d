"""Let a table's own library cluster it, and then hold the rows that it wrote against those that it replaced."""

from __future__ import annotations

from dataclasses import dataclass

import pyarrow as pa

from lakewright.contract import Contract
from lakewright.engines.digesting import Digested
from lakewright.engines.protocol import Engine
from lakewright.engines.sources import TableFile
from lakewright.errors import AuditError
from lakewright.layout.model import DataFile, Digest
from lakewright.tables.protocol import Change, Table
from lakewright.tables.transact import commit_with_retry


@dataclass(frozen=True)
class Reclustered:
    version: int | None
    old: list[DataFile]
    new: list[DataFile]


def recluster(contract: Contract, table: Table, engine: Engine) -> Reclustered | None:
    """None if the files were clustered already. The library commits by itself, so the check comes after that."""
    old: list[DataFile] = []
    new: list[DataFile] = []
    for before, after in table.recluster():
        went, came = ({file.path: file for file in snapshot.files} for snapshot in (before, after))
        old += (files_before := [went[path] for path in went.keys() - came])
        new += (files_after := [came[path] for path in came.keys() - went])
        sources = [Digested(TableFile(after.layout, file), only=_everything) for file in files_before + files_after]
        digests, count = [part for _, part in engine.stage(sources, after.layout).outcomes], len(files_before)
        if sum(digests[:count], Digest()) != sum(digests[count:], Digest()):
            raise AuditError(
                f"{contract.name}: the rows that version {after.version} clustered differ from those that it replaced. "
                f"Run `lakewright rollback {contract.name} --to {before.version}`."
            )
    if not old:
        return None
    # A commit of our own puts this into the history, and so lets vacuum expire the replaced files.
    change = Change("optimize", summary={"files_removed": len(old), "files_added": len(new)}, data_change=False)
    return Reclustered(commit_with_retry(table, table.prepare(), lambda _: change), old, new)


def _everything(rows: pa.Table) -> pa.Table:
    return rows
