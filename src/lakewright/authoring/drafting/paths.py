"""What the files' paths say: a glob that finds their successors too, and a delivery date."""

import contextlib
import os
import re
from collections.abc import Sequence
from datetime import date
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from lakewright.conform.constants import path_texts
from lakewright.contract import Column, Contract
from lakewright.contract.types import Primitive
from lakewright.landing.stream import CODECS

_DATE = r"(?<![0-9])(20[0-9]{2})([-/_]?)(0[1-9]|1[0-2])\2(0[1-9]|[12][0-9]|3[01])(?![0-9])"


def landing_paths(files: Sequence[Path], landing: Path) -> tuple[list[str], bool]:
    """Each file's path under the landing folder, and whether the files are there already."""
    for root in (landing, *(parent for parent in files[0].parents if parent.name == "landing")):
        if all(file.is_relative_to(root) for file in files):
            return [file.relative_to(root).as_posix() for file in files], True
    root = Path(os.path.commonpath([file.parent for file in files]))
    while "=" in root.name:
        root = root.parent
    return [file.relative_to(root).as_posix() for file in files], False


def folder_values(path: str) -> dict[str, str | None]:
    """The `key=value` folders of a path."""
    keys = (unquote(folder.partition("=")[0]) for folder in path.split("/")[:-1] if "=" in folder[1:])
    return path_texts(Contract(columns=dict.fromkeys(keys, Column(Primitive("string")))), path)


def glob_of(paths: Sequence[str]) -> str:
    """What the paths have in common, with `*` for what differs or counts."""
    parsed = [PurePosixPath(path) for path in paths]
    parsed = [path.with_suffix("") if path.suffix.lower() in CODECS else path for path in parsed]
    folders = [path.parent.parts for path in parsed]
    parts = [_folder(set(level)) for level in zip(*folders, strict=False)]
    parts += ["**"] * (len({len(each) for each in folders}) > 1)
    stems = [path.name.partition(".")[0] for path in parsed]
    prefix = _steady(_common_start(stems))
    if parts and prefix in stems:
        prefix = ""
    suffixes = sorted({path.suffix.lower() for path in parsed})
    suffix = suffixes[0] if len(suffixes) == 1 else f".{{{','.join(each[1:] for each in suffixes)}}}"
    return "/".join([*parts, f"{prefix}*{'' if '' in suffixes else suffix}"])


def _folder(names: set[str]) -> str:
    common = _common_start(list(names))
    prefix = _steady(common.partition("=")[0] + "=" if "=" in common else common)
    return prefix if names == {prefix} else f"{prefix}*"


def _common_start(names: list[str]) -> str:
    return os.path.commonprefix(names)  # noqa: RUF071 - these are names, not paths


def _steady(name: str) -> str:
    """The name up to its first number or wildcard. A lone digit within a word, as in `co2`, is no number."""
    return re.split(r"(?<![A-Za-z])[0-9]|[0-9]{2}|[0-9]$|[*?\[{]", name)[0]


def window_of(paths: Sequence[str]) -> tuple[str, date] | None:
    """The pattern and the first date, if every path states one."""
    found = []
    for stated in filter(None, (re.search(_DATE, path) for path in paths)):
        with contextlib.suppress(ValueError):
            found.append((date(int(stated[1]), int(stated[3]), int(stated[4])), stated[2]))
    found.sort()
    if len(found) < len(paths) or len({mark for _, mark in found}) > 1:
        return None
    return found[0][1].join(("%Y", "%m", "%d")), found[0][0]
