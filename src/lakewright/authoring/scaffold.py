"""Lay down a new project from the reference project."""

from __future__ import annotations

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from lakewright.contract.json_schema import contract_schema
from lakewright.errors import StorageError, UsageError
from lakewright.extras import requirement

SCHEMA_FILE = "contract.schema.json"
_PARTS = ("assets", "pipelines", "landing", "workspace.yaml", "dagster.yaml")
_PACKAGE = Path(__file__).resolve().parents[1]
_IGNORED = ".venv/\n__pycache__/\n.dagster/\n.tmp_dagster*/\nreport.html\n/lake/*\n!/lake/.gitkeep\n"
_PYPROJECT = """\
[project]
name = "{name}"
version = "0.1.0"
requires-python = ">=3.11"
{dependencies}

[tool.setuptools]
packages = []
"""


@dataclass(frozen=True)
class NewProject:
    root: Path
    created: tuple[str, ...]
    kept: tuple[str, ...]
    """Files that were there already, and are as they were."""


def init(folder: str | os.PathLike[str], *, empty: bool = False) -> NewProject:
    """Make a project in `folder`, with sample tables unless `empty`. A file that exists is never touched."""
    root = Path(folder)
    files = _reference_files(empty) | {name: text.encode() for name, text in _own_files(root).items()}
    for place in {parent for name in files for parent in (root / name).parents}:
        if os.path.lexists(place) and not place.is_dir():
            raise UsageError(f"{place} is in the way: it is not a folder. Move it, or choose another folder.")
    kept = sorted(name for name in files if os.path.lexists(root / name))
    created = sorted(files.keys() - set(kept))
    try:
        for name in created:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            with (root / name).open("xb") as file:
                file.write(files[name])
    except OSError as error:
        raise StorageError(f"{error.filename} cannot be written: {error.strerror}. Mend that and run again.") from None
    return NewProject(root, tuple(created), tuple(kept))


def _reference_files(empty: bool) -> dict[str, bytes]:
    """A wheel carries the reference project inside the package; a checkout has it at its top."""
    top = _PACKAGE / "reference" if (_PACKAGE / "reference").is_dir() else _PACKAGE.parents[1]
    found = (path for part in _PARTS for path in (top / part, *(top / part).rglob("*")) if path.is_file())
    files = {path.relative_to(top).as_posix(): path for path in found}
    return {
        name: path.read_bytes()
        for name, path in files.items()
        if not re.search(r"(^|/)(\.|__pycache__/)", name)
        if not (empty and name.startswith(("assets/", "landing/")) and name != "assets/__init__.py")
    }


def _own_files(root: Path) -> dict[str, str]:
    name = re.sub("[^a-z0-9]+", "-", root.resolve().name.lower()).strip("-")
    editor = {"yaml.schemas": {f"./{SCHEMA_FILE}": ["assets/*.yaml", "assets/*.yml"]}}
    return {
        "pyproject.toml": _PYPROJECT.format(
            name=name if name not in ("", "lakewright") else "lakehouse", dependencies=_dependencies()
        ),
        ".gitignore": _IGNORED,
        SCHEMA_FILE: json.dumps(contract_schema(), indent=2) + "\n",
        ".vscode/settings.json": json.dumps(editor, indent=2) + "\n",
        **dict.fromkeys(("assets/.gitkeep", "landing/.gitkeep", "lake/.gitkeep"), ""),
    }


def _dependencies() -> str:
    if (wanted := requirement("dagster")) is None:
        return '# Name Lakewright by its wheel or git URL, as in "lakewright[dagster] @ URL".\ndependencies = []'
    return f"dependencies = [{json.dumps(wanted)}]"
