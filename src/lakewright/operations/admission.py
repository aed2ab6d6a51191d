"""Checks that need more than one file: duplicates, and columns that look renamed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from lakewright.conform.constants import path_texts
from lakewright.contract import Contract
from lakewright.contract.globs import CODECS
from lakewright.engines.delivery import Reading
from lakewright.errors import HeldError
from lakewright.landing.discovery import window_of
from lakewright.operations.survey import Job, dismiss_command
from lakewright.tables.ledger import Ledger

MET, DELIVERED = "undeclared_fields", "delivered_columns"
_MOST_REMEMBERED = 10_000


@dataclass
class Verdicts:
    """By the job's name."""

    held: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)


def _occasion(contract: Contract, path: str) -> object:
    """The same figures for another day, or from another folder's store, are no duplicate."""
    window = contract.source and contract.source.window
    try:
        return tuple(sorted(path_texts(contract, path).items())), window and window_of(path, window)
    except HeldError:
        return path


def admit(contract: Contract, ledger: Ledger | None, read: Sequence[tuple[Job, Reading]]) -> Verdicts:
    verdicts = Verdicts()
    facts = ledger.facts if ledger else {}
    met, delivered = set(facts.get(MET, ())), set(facts.get(DELIVERED, ()))
    for job, reading in read:
        reason = (
            reading.held or _looks_renamed(contract, reading, met, delivered) or _would_empty(contract, job, reading)
        )
        if reason:
            verdicts.held[job.name] = reason
        else:
            met.update(reading.unknown)
            delivered |= reading.brought
    if contract.mode == "append" and contract.on_duplicate != "load":
        _find_duplicates(contract, ledger, [each for each in read if each[0].name not in verdicts.held], verdicts)
    return verdicts


def readmit(
    contract: Contract, ledger: Ledger | None, read: Sequence[tuple[Job, Reading]], earlier: Verdicts
) -> dict[str, str]:
    """The files that passed or were skipped only thanks to one that has been held since."""
    again = admit(contract, ledger, [each for each in read if each[0].name not in earlier.held])
    disputed = earlier.skipped.keys() ^ again.skipped.keys()
    reasons = earlier.skipped | again.skipped
    held = {name: f"the file {reasons[name]}, and that or its correction is held." for name in disputed} | again.held
    skipped = {name: reason for name, reason in earlier.skipped.items() if name not in held}
    return held and held | readmit(contract, ledger, read, Verdicts(earlier.held | held, skipped))


def remember_columns(facts: Mapping[str, Any], readings: Sequence[Reading]) -> dict[str, Any]:
    met = dict.fromkeys([*facts.get(MET, ()), *(name for reading in readings for name in reading.unknown)])
    delivered = set(facts.get(DELIVERED, ())).union(*(reading.brought for reading in readings))
    return {MET: list(met)[:_MOST_REMEMBERED], DELIVERED: sorted(delivered)}


def _looks_renamed(contract: Contract, reading: Reading, met: set[str], delivered: set[str]) -> str | None:
    def is_expected(name: str) -> bool:
        default = contract.columns[name].default if name in contract.columns else None
        return default is None or (default.text is not None and name in delivered)

    missing = list(filter(is_expected, reading.missing))
    if missing and reading.unknown and not reading.brought:
        return (
            f"the records have none of the declared columns, only {', '.join(list(reading.unknown)[:10])}. If they "
            "stand inside an envelope, set `source.records`; if the names have changed, add `aliases`."
        )
    flattened = any(name not in contract.columns for name in missing)
    strangers = [
        name
        for name in reading.unknown
        if name not in met and name not in delivered and (flattened or name.partition(".")[0] not in reading.brought)
    ]
    if not (missing and strangers):
        return None
    remedy = f"If it is one, add the new name to the column's `aliases`; if not, give `{missing[0]}` `default: null`"
    if missing[0] not in contract.columns:
        remedy = "A struct's field has no `aliases`, so have the name changed back"
    return (
        f"the file lacks {', '.join(missing[:10])} and has the new {', '.join(strangers[:10])}, "
        f"which looks like a rename. {remedy}, or declare the new column."
    )


def _would_empty(contract: Contract, job: Job, reading: Reading) -> str | None:
    if (job.replaces and job.replaces.rows) or contract.mode == "replace":
        if reading.rejected and not reading.rows:
            return f"every record is a reject, so the earlier rows stay. The first is {reading.first_reject}."
        if reading.blank:
            return "the file has no header and no records, so the earlier rows stay. Have it sent again."
    return None


def _find_duplicates(
    contract: Contract, ledger: Ledger | None, read: Sequence[tuple[Job, Reading]], verdicts: Verdicts
) -> None:
    read = [(job, reading) for job, reading in read if reading.rows or reading.rejected]
    # The bytes of a file that is being replaced are about to leave the table, as when a log is rotated.
    replaced = {job.name for job, _ in read if job.replaces}
    same_bytes = ledger.find("hash", [reading.hash for _, reading in read]) if ledger and read else []
    known = sorted((e for e in same_bytes if e.state != "skipped" and e.name not in replaced), key=lambda e: e.state)
    firsts = {(entry.hash, _occasion(contract, entry.path)): (entry.name, entry.state) for entry in known}
    spellings = [stem + suffix for job, _ in read for stem in [_unpacked(job.file.path)] for suffix in ("", *CODECS)]
    own = {job.file.path for job, _ in read}
    packed_otherwise = [e for e in ledger.find("path", list(set(spellings) - own)) if e.rows] if ledger and read else []
    twins = {(_unpacked(e.path), e.records): e.name for e in (packed_otherwise)}
    for job, reading in sorted(read, key=lambda each: (not each[0].replaces, not each[0].earlier)):
        first, state = firsts.setdefault((reading.hash, _occasion(contract, job.file.path)), (job.name, "loaded"))
        twin = twins.setdefault((_unpacked(job.file.path), reading.rows + reading.rejected), job.name)
        if job.replaces or job.delivery > 1 or first == twin == job.name:
            continue
        likeness = f"has the same bytes as {first}" if first != job.name else f"looks like {twin}, packed otherwise"
        can_skip = first != job.name and state == "loaded"
        if contract.on_duplicate == "skip" and can_skip:
            verdicts.skipped[job.name] = likeness
        else:
            verdicts.held[job.name] = (
                f"the file {likeness}{', which was dismissed' * (state == 'dismissed')}. If it was sent twice, run "
                f"{dismiss_command(contract, job.file.path)}{' or set `on_duplicate: skip`' * can_skip}; "
                "if its rows belong in the table, set `on_duplicate: load`."
            )


def _unpacked(path: str) -> str:
    stem, dot, suffix = path.rpartition(".")
    return stem if dot + suffix in CODECS else path
