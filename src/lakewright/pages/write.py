"""Write the page, and on request Great Expectations' Data Docs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from lakewright.errors import LakewrightError, StorageError, UsageError
from lakewright.operations.report import counted
from lakewright.pages.facts import TableFacts, gather
from lakewright.pages.page import render
from lakewright.project import Project


@dataclass(frozen=True)
class PageReport:
    table: str
    """The tables' names, with commas between them."""
    output: str
    data_docs: str | None
    errors: tuple[str, ...]
    """Of the tables that could not be read. The page shows them too."""

    @property
    def needs_attention(self) -> bool:
        return bool(self.errors)

    def lines(self) -> list[str]:
        details = [*([f"Data Docs: {self.data_docs}"] if self.data_docs else []), *self.errors]
        unread = f", with {counted(len(self.errors), 'table')} unread" * bool(self.errors)
        return [f"report: wrote {self.output}{unread}", *(f"  {line}" for line in details)]


def write_report(project: Project, names: Sequence[str], output: Path, data_docs: str | None = None) -> PageReport:
    """A table that cannot be read is shown with its error, and does not stop the others."""
    tables = {name: _facts_or_error(project, name) for name in names}
    page = render(project.root.name, tables, datetime.now(UTC))
    try:
        index = _write_data_docs(list(tables.values()), Path(data_docs)) if data_docs else None
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(page, "utf-8")
    except OSError as error:
        raise StorageError(
            f"{error.filename or output} cannot be written: {error.strerror}. Choose another place."
        ) from None
    errors = tuple(f"{name}: {table}" for name, table in tables.items() if isinstance(table, str))
    return PageReport(", ".join(tables), str(output), index, errors)


def _facts_or_error(project: Project, name: str) -> TableFacts | str:
    try:
        return gather(project, name)
    except LakewrightError as error:
        if name not in project.tables:
            raise
        return str(error)


def _write_data_docs(tables: Sequence[TableFacts | str], folder: Path) -> str:
    gated = [each for each in tables if not isinstance(each, str) and each.contract.expectations]
    if not gated:
        raise UsageError(
            "None of these contracts has `expectations`, so there are no Data Docs. Leave out --data-docs."
        )
    from lakewright.quality.data_docs import Validation, write_data_docs

    validations = [
        Validation(table.contract, load.version, load.time, load.expectations)
        for table in gated
        for load in table.loads
    ]
    return str(write_data_docs([table.contract for table in gated], validations, folder))
