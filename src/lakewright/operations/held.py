"""A note of the files that the last runs held, for `status` and for sensors.

It is advice, not state: a held file commits nothing and is tried again by every run, whatever the note says.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Sequence

import msgspec
import xxhash

from lakewright.contract import Contract
from lakewright.operations.survey import FileNote
from lakewright.storage import Folder, StoredFile
from lakewright.tables.ledger import FOLDER

_PATH = f"{FOLDER}/held.json"


class Hold(msgspec.Struct, frozen=True):
    size: int
    mtime_ns: int
    contract: str
    reason: str


def fingerprint(contract: Contract) -> str:
    return xxhash.xxh3_64_hexdigest(repr(contract).encode())


def _read(folder: Folder) -> dict[str, Hold]:
    with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode(folder.read(_PATH), type=dict[str, Hold])
    return {}


def still_held(contract: Contract, folder: Folder, files: Sequence[StoredFile]) -> list[FileNote]:
    """Those of the files that a run held, with neither they nor the contract changed since."""
    holds, today = _read(folder) if files else {}, fingerprint(contract)
    return [
        FileNote(file.path, hold.reason)
        for file in files
        if (hold := holds.get(file.path)) and (hold.size, hold.mtime_ns, hold.contract) == (*file[1:], today)
    ]


def note_held(contract: Contract, folder: Folder, tried: Collection[StoredFile], held: Sequence[FileNote]) -> None:
    if not tried:
        return
    before, files, today = _read(folder), {file.path: file for file in tried}, fingerprint(contract)
    holds = {path: hold for path, hold in before.items() if path not in files and hold.contract == today}
    holds |= {note.path: Hold(*files[note.path][1:], today, note.reason) for note in held if note.path in files}
    if holds and holds != before:
        folder.replace(_PATH, msgspec.json.encode(holds))
    elif before and not holds:
        folder.delete(_PATH)
