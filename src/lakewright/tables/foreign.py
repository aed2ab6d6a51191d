"""Noticing that another writer took away, changed or brought back loaded rows. Their commits never move our ledger."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from lakewright.contract import SOURCE_FILE
from lakewright.errors import TableError
from lakewright.layout.digest import digest_by_source
from lakewright.layout.model import ColumnStats, DataFile, Digest, Layout
from lakewright.layout.read import read_file
from lakewright.tables.adapter import Format, State
from lakewright.tables.ledger import Ledger


def find_disturbance(format_: Format, state: State, layout: Layout, ledger: Ledger, merges: bool) -> str | None:
    """What parts the rows from the ledger, if anything. Reads no data after mere appends and compactions."""
    ours = ledger.version
    activity = "kept" if state.version == ours else state.activity_since(ours)
    if activity == "kept":
        return None
    if SOURCE_FILE not in layout.schema.names:
        return f"after version {ours}, another writer replaced the table with one that has no {SOURCE_FILE}"
    differing = _compare_files(format_.load(ours), state, layout)
    if differing is None:
        differing = _compare_counts(ledger, state.files, layout, merges and activity != "restored")
    if not differing:
        return None
    deed = "restored an earlier version, with other" if activity == "restored" else "overwrote or deleted"
    others = f" and of {len(differing) - 1} more" if len(differing) > 1 else ""
    return f"after version {ours}, another writer {deed} rows of {differing[0]!r}{others}"


def _compare_files(earlier: State | None, state: State, layout: Layout) -> list[str] | None:
    """The deliveries whose rows differ between the files that went and those that came, if both can be read."""
    if earlier is None:
        return None
    try:
        before, now = ({file.path: file for file in version.files} for version in (earlier, state))
        went = _digests(layout, (before[path] for path in before.keys() - now.keys()))
    except (FileNotFoundError, TableError):
        return None
    return _differing(went, _digests(layout, (now[path] for path in now.keys() - before.keys())))


def _compare_counts(ledger: Ledger, files: Sequence[DataFile], layout: Layout, superseding: bool) -> list[str]:
    """All that is left once the other writer has cleaned up our version: the ledger's row counts."""
    entries = ledger.entries
    loaded = dict(zip(entries["name"].to_pylist(), entries["rows"].to_pylist(), strict=True))
    found = {name: digest.rows for name, digest in _digests(layout, files, [SOURCE_FILE]).items()}
    if superseding and found:
        return sorted(name for name, rows in found.items() if rows > loaded.get(name, 0))
    return _differing({name: rows for name, rows in loaded.items() if rows}, found)


def _digests(layout: Layout, files: Iterable[DataFile], columns: Sequence[str] | None = None) -> dict[str, Digest]:
    """By delivery, without other writers' rows."""
    digests: dict[str, Digest] = {}
    for file in files:
        if file.stats.get((SOURCE_FILE,), ColumnStats()).nulls != file.rows:
            for rows in read_file(layout, file, columns):
                for name, digest in digest_by_source(rows).items():
                    if name is not None:
                        digests[name] = digests.get(name, Digest()) + digest
    return digests


def _differing(before: Mapping[str, object], now: Mapping[str, object]) -> list[str]:
    return sorted(name for name in {*before, *now} if before.get(name) != now.get(name))
