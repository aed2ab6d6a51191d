"""Draft a contract from landing files."""

from __future__ import annotations

import dataclasses
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa

from lakewright.authoring.drafting import paths, settings
from lakewright.authoring.drafting.columns import (
    Choice,
    Spelled,
    choose_columns,
    choose_mark,
    choose_nulls,
    choose_order,
)
from lakewright.authoring.drafting.render import Setting, guess, render
from lakewright.authoring.drafting.shape import Node
from lakewright.authoring.drafting.survey import Sample, Survey, UnreadableError, find_format, opened, survey
from lakewright.contract import Contract, Source
from lakewright.contract.names import loose
from lakewright.errors import UsageError
from lakewright.landing.discovery import discover, path_order
from lakewright.landing.values import Scalars
from lakewright.operations.report import counted
from lakewright.storage import Folder


@dataclass(frozen=True)
class Draft:
    yaml: str
    """The contract, to save as `assets/NAME.yaml`."""
    records: int
    guesses: int
    """How many comments in it start with `guess:`."""
    warnings: tuple[str, ...]
    """What will be rejected under any contract, such as records that cannot be split into fields."""


@dataclass(frozen=True)
class Findings:
    found: Survey
    columns: dict[str, Choice]
    source: list[Setting]

    @property
    def contract(self) -> Contract:
        keys: dict[str, Any] = {setting.key: setting.value for setting in self.source if setting.key}
        return Contract(source=Source("", **keys), columns={name: each.column for name, each in self.columns.items()})


def infer(
    files: Sequence[str | os.PathLike[str]],
    *,
    landing: str | os.PathLike[str] = "landing",
    delimiter: str | None = None,
    encoding: str | None = None,
    records: str | None = None,
) -> Draft:
    """Read the files, or those in a folder, whole, and draft a contract that loads them.

    `source.path` is drafted relative to `landing`. The other options take the place of a guess; `records=""` says
    that each JSON document is one record. Raises UsageError for files that no contract could read.
    """
    findings = examine(files, Source("", delimiter=delimiter, encoding=encoding, records=records))
    samples = findings.found.samples
    names, in_place = paths.landing_paths([_absolute(sample.file) for sample in samples], _absolute(Path(landing)))
    columns = _with_folder_columns(findings.columns, names)
    count, warnings = sum(sample.records for sample in samples), tuple(_warnings(findings.found))
    heading = f"Drafted from {counted(count, 'record')} in {counted(len(samples), 'file')}. Check each guess."
    source = [*_where(names, in_place), *findings.source]
    layout = list(settings.layout(columns, sum(sample.file.stat().st_size for sample in samples)))
    rest = [*layout, *_duplicates(samples, names)]
    guesses = sum(len(choice.guesses) for choice in columns.values()) + sum(each.guessed for each in (*source, *rest))
    return Draft(render([heading, *warnings], source, columns, rest), count, guesses, warnings)


def examine(named: Sequence[str | os.PathLike[str]], given: Source, most_blocks: int | None = None) -> Findings:
    """How the files are written and which columns they have, wherever they lie."""
    _check_options(given)
    try:
        files, source, by_extension = _of_one_format(_list_files(named), given)
        found = survey([Sample(file, most_blocks) for file in files], source)
    except UnreadableError as error:
        raise UsageError(str(error)) from None
    if not found.root.fields:
        cause = next((sample.first_broken for sample in found.samples if sample.broken), "there is no field in it")
        raise UsageError(f"{files[0]}: {cause}, so there is nothing to draft from. Name a file with records.")
    nodes, layout = found.root.walk()[1:], found.samples[0].layout
    mark, proven = choose_mark([node.leaf for node in nodes], layout.delimiter if layout else None)
    window = paths.window_of(["/".join(file.parts[-4:]) for file in files])
    spelled = Spelled(
        mark,
        choose_nulls(nodes, mark, from_csv=bool(layout)),
        from_csv=bool(layout),
        order=choose_order([node.leaf for node in nodes]),
        delivered=(window[1] - date(1970, 1, 1)).days if window else None,
    )
    columns = choose_columns(found.root.fields, spelled)
    keys = [] if by_extension else [Setting("format", source.format, guess("the extension names no format"))]
    keys += settings.dialect(found, given, {name: choice.column for name, choice in columns.items()})
    return Findings(found, columns, [*keys, *settings.spelling(nodes, columns, spelled, proven)])


def _absolute(path: Path) -> Path:
    """Links are not followed: a load knows a file by the path under which it finds it."""
    return Path(os.path.normpath(path.absolute()))


def _check_options(given: Source) -> None:
    if given.delimiter is not None and (not given.delimiter or set(given.delimiter) & set('"\r\n')):
        raise UsageError("The delimiter must be some characters other than a quote or a line end.")
    try:
        "".encode(given.encoding or "utf-8")
    except (LookupError, ValueError):
        raise UsageError(f"{given.encoding!r} is not an encoding. Try utf-8, cp1252, latin-1 or utf-16.") from None


def _list_files(named: Sequence[str | os.PathLike[str]]) -> list[Path]:
    files = []
    for path in map(Path, [named] if isinstance(named, str | os.PathLike) else named):
        if path.is_dir():
            found = discover(Folder(str(path.absolute())), Source("**")).ready
            files += [path / name for name in sorted((file.path for file in found), key=path_order)]
        elif path.is_file():
            files.append(path)
        else:
            raise UsageError(f"{path} is not a file or a folder on this machine. Check the path, or copy it here.")
    return list(dict.fromkeys(files))


def _of_one_format(files: list[Path], given: Source) -> tuple[list[Path], Source, bool]:
    """The files that are not blank, their source, and whether their extensions name its format."""
    formats = {file: found for file in files if (found := find_format(file))[0]}
    if not formats:
        raise UsageError(f"{files[0] if files else 'The folder'} is empty. Name a file with records.")
    (first, (kind, _)), *others = formats.items()
    for file, (other, _) in others:
        if other != kind:
            raise UsageError(f"{first} is {kind} and {file} is {other}. Name the files of one table, in one format.")
    return list(formats), dataclasses.replace(given, format=kind), all(named for _, named in formats.values())


def _with_folder_columns(columns: dict[str, Choice], names: list[str]) -> dict[str, Choice]:
    """A `key=value` folder is a column too, unless the records have it."""
    known, nodes = {loose(name) for name in columns}, dict[str, Node]()
    for name in names:
        for key, value in paths.folder_values(name).items():
            if loose(key) not in known:
                node = nodes.setdefault(loose(key), Node((key,), set(), typed=False, spellings=[key]))
                node.leaf.observe(Scalars(pa.array([value], pa.string())))
    return columns | choose_columns([each for node in nodes.values() for each in node.walk()], Spelled())


def _where(names: list[str], in_place: bool) -> Iterator[Setting]:
    remark = "" if in_place else "under landing/, where the files must be put"
    yield Setting("path", paths.glob_of(names), remark)
    if window := paths.window_of(names):
        yield Setting("", None, f'window: {{pattern: "{window[0]}", start: {window[1]}}}  # to backfill by date')


def _duplicates(samples: list[Sample], names: list[str]) -> Iterator[Setting]:
    """A load would hold the second of two files with the same bytes and folder values."""
    sizes, seen = Counter(sample.file.stat().st_size for sample in samples), dict[object, str]()
    for sample, name in zip(samples, names, strict=True):
        if sample.records and sizes[sample.file.stat().st_size] > 1:
            with opened(sample.file) as file:
                first = seen.setdefault((file.digest(), *paths.folder_values(name).items()), name)
            if first != name:
                yield Setting("on_duplicate", "skip", guess(f"{name} has the bytes of {first}; `load` takes both"))
                return


def _warnings(found: Survey) -> Iterator[str]:
    for node in found.root.walk():
        if unfit := node.typed_leaf.unfit:
            name = ".".join(filter(None, node.path))
            yield f"{name} has {counted(unfit, 'value')} that no type holds. Expect rejects."
    fewest = min(sample.footer for sample in found.samples)
    for sample in found.samples:
        if sample.broken:
            yield (
                f"{sample.file}: {counted(sample.broken, 'record')} will be rejected under any contract "
                f"({sample.first_broken}). Above `max_rejected`, the file is held."
            )
        if sample.footer > fewest:
            yield f"{sample.file} seems to end with {counted(sample.footer, 'line')} of notes, unlike other files."
