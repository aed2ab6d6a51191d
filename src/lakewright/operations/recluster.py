"""Let a table's own library cluster it, and then hold the rows that it wrote against those that it replaced."""

from __future__ import annotations

from dataclasses import dataclass

from lakewright.contract import Contract
from lakewright.engines.protocol import Engine, Sink
from lakewright.errors import AuditError
from lakewright.layout.digest import digest
from lakewright.layout.model import DataFile, Digest, Layout
from lakewright.layout.read import read_file
from lakewright.tables.protocol import Change, Table
from lakewright.tables.table import LedgeredTable
from lakewright.tables.transact import commit_with_retry


@dataclass(frozen=True)
class Reclustered:
    version: int | None
    old: list[DataFile]
    new: list[DataFile]


def recluster(contract: Contract, table: Table, engine: Engine) -> Reclustered | None:
    """None if the files were clustered already. The library commits by itself, so the check comes after that."""
    assert isinstance(table, LedgeredTable)
    old: list[DataFile] = []
    new: list[DataFile] = []
    for before, after in table.recluster():
        went, came = ({file.path: file for file in snapshot.files} for snapshot in (before, after))
        old += (files_before := [went[path] for path in went.keys() - came])
        new += (files_after := [came[path] for path in came.keys() - went])
        digests = engine.stage([_FileDigest(after.layout, file) for file in files_before + files_after], after.layout)
        count = len(files_before)
        if sum(digests.outcomes[:count], Digest()) != sum(digests.outcomes[count:], Digest()):
            raise AuditError(
                f"{contract.name}: the rows that version {after.version} clustered differ from those that it replaced. "
                f"Run `lakewright rollback {contract.name} --to {before.version}`."
            )
    if not old:
        return None
    # A commit of our own puts this into the history, and so lets vacuum expire the replaced files.
    change = Change("optimize", summary={"files_removed": len(old), "files_added": len(new)}, data_change=False)
    return Reclustered(commit_with_retry(table, table.prepare(), lambda _: change), old, new)


@dataclass(frozen=True)
class _FileDigest:
    layout: Layout
    file: DataFile

    @property
    def size(self) -> int:
        return self.file.size

    def run(self, sink: Sink) -> Digest:
        return sum(map(digest, read_file(self.layout, self.file)), Digest())
