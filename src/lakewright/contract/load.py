"""Read a contract, and refuse keys that contradict each other or would have no effect."""

import dataclasses
import re
import zoneinfo
from collections.abc import Iterator
from pathlib import Path

from lakewright.contract.document import Keys, read_document
from lakewright.contract.globs import glob_regex
from lakewright.contract.model import RESCUED, SOURCE_FILE, SOURCE_LINE, Column, Contract, Source
from lakewright.contract.names import check_names, suggest
from lakewright.contract.partitions import ACCEPTED_KINDS
from lakewright.contract.patterns import EPOCHS, time_regex, window_regex
from lakewright.contract.types import FLOATS, TIMES, Scalar, leaves

MAX_COLUMNS = 10_000

Problems = Iterator[tuple[Keys, str]]


def load_contract(path: Path) -> Contract:
    """Read `NAME.yaml`. Raises ContractError with the file, the line and the remedy."""
    contract, origin = read_document(path, f"{path.parent.name}/{path.name}", Contract)
    contract = dataclasses.replace(contract, name=path.stem, origin=origin)
    for check in (_check_table, _check_source, _check_columns, _check_layout, _check_mode):
        for keys, problem in check(contract):
            raise origin.error(keys, problem)
    return contract


def _check_table(contract: Contract) -> Problems:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", contract.name):
        yield (), "the file's name is the table's name, so use only letters, digits, _ and -. Rename the file"
    if contract.compression_level is not None and not 1 <= contract.compression_level <= 22:
        yield ("compression_level",), "zstd levels run from 1 to 22"
    if contract.target_file_size < 1024:
        yield ("target_file_size",), "this is below 1KB. Give a unit, such as 128MB"
    if contract.iceberg_metadata and (contract.format != "delta" or contract.cluster_by):
        yield ("iceberg_metadata",), "this is for Delta tables without `cluster_by`. Remove it"


def _check_source(contract: Contract) -> Problems:
    if (source := contract.source) is None:
        return
    for key in ("path", "ready_marker"):
        path = getattr(source, key)
        if path is not None and (not path or path.startswith("/") or ".." in path.split("/") or "://" in path):
            yield ("source", key), "give a path under landing/, without a leading / or any `..`"
    yield from _check_dialect(source)
    try:
        glob_regex(source.path)
    except ValueError as error:
        yield ("source", "path"), str(error)
    for key in ("delimiter", "quote", "escape", "header", "skip_rows", "skip_footer", "records"):
        own = "json" if key == "records" else "csv"
        if source.format not in (None, own) and getattr(source, key) != getattr(Source, key):
            yield ("source", key), f"this is for {own} files, and `source.format` is {source.format}. Remove it"
    if source.window:
        try:
            window_regex(source.window.pattern)
        except ValueError as error:
            yield ("source", "window", "pattern"), str(error)
    if source.latest and contract.mode != "replace":
        yield ("source", "latest"), "this needs `mode: replace`"


def _check_dialect(source: Source) -> Problems:
    for key in ("delimiter", "quote", "escape"):
        mark = getattr(source, key)
        several = key == "delimiter"
        if mark is not None and (re.search("[\r\n]", mark) or (not mark if several else len(mark.encode()) > 1)):
            yield (
                ("source", key),
                f"give {'some characters' if several else 'one ASCII character'} other than a line end",
            )
    if source.delimiter == "\\t":
        yield ("source", "delimiter"), 'for a tab, write "\\t" in double quotes'
    if source.delimiter and any(mark and mark in source.delimiter for mark in (source.quote, source.escape)):
        yield ("source", "delimiter"), "the delimiter must differ from the quote and the escape"
    try:
        "".encode(source.encoding or "utf-8")
    except (LookupError, ValueError):
        yield ("source", "encoding"), f"{source.encoding!r} is not an encoding. Try utf-8, cp1252, latin-1 or utf-16"


def _check_columns(contract: Contract) -> Problems:
    if not 0 < len(contract.columns) <= MAX_COLUMNS:
        yield ("columns",), f"declare from 1 to {MAX_COLUMNS:,} columns"
    owners = {name: name for name in contract.columns}
    lowered: dict[str, str] = {}
    for name, column in contract.columns.items():
        if name.lower() in (SOURCE_FILE, SOURCE_LINE, RESCUED):
            yield ("columns", name), "Lakewright adds this column itself. Choose another name"
        try:
            check_names(dict.fromkeys([lowered.setdefault(name.lower(), name), name]))
        except ValueError as error:
            yield ("columns", name), str(error)
        for alias in column.aliases:
            if owners.setdefault(alias, name) != name:
                yield ("columns", name, "aliases"), f"`{alias}` already names the column `{owners[alias]}`"
        for key, problem in _check_column(column):
            yield ("columns", name, key), problem


def _check_column(column: Column) -> Iterator[tuple[str, str]]:
    kinds = {leaf.kind for leaf in leaves(column.type)}
    if column.formats and not kinds & set(TIMES):
        yield "formats", "this is for dates and timestamps. Remove it"
    for pattern in column.formats:
        try:
            if pattern not in EPOCHS:
                time_regex(pattern)
        except ValueError as error:
            yield "formats", str(error)
    if column.timezone != "UTC":
        if "timestamp" not in kinds:
            yield "timezone", "this is for the type `timestamp`. Remove it"
        if column.timezone not in (zones := zoneinfo.available_timezones() - {"localtime", "Factory"}):
            yield "timezone", f"{column.timezone!r} is not a time zone. {suggest(column.timezone, sorted(zones))}"
    if column.load_time and (column.type.kind not in TIMES or column.from_path):
        yield "load_time", "this is for a date or timestamp column without `from_path`"
    if column.required and column.default and column.default.text is None:
        yield "default", "a required column cannot default to null"
    if column.from_path is not None:
        try:
            if re.compile(column.from_path).groups != 1:
                yield "from_path", "put exactly one group in ( ) around the value"
        except re.error as error:
            yield "from_path", f"this is not a regular expression: {error}"


def _check_names(contract: Contract, key: str, names: tuple[str, ...]) -> Problems:
    for number, name in enumerate(names):
        if name not in contract.columns:
            yield (key, number), f"`{name}` is not a declared column. {suggest(name, contract.columns)}"
        elif not isinstance(contract.columns[name].type, Scalar):
            yield (key, number), f"`{name}` is nested. Choose a column with single values"
        elif name in names[:number] and key != "partition_by":
            yield (key, number), f"`{name}` is listed twice. Keep one"


def _check_layout(contract: Contract) -> Problems:
    for key in ("sort_by", "zorder_by", "cluster_by", "bloom_filters"):
        yield from _check_names(contract, key, getattr(contract, key))
    yield from _check_names(contract, "partition_by", tuple(field.column for field in contract.partition_by))
    taken = {name.lower() for name in contract.columns}
    for number, field in enumerate(contract.partition_by):
        place = ("partition_by", number)
        if (kind := contract.columns[field.column].type.kind) not in ACCEPTED_KINDS[field.transform]:
            yield place, f"{field} needs one of {', '.join(ACCEPTED_KINDS[field.transform])}; the column is {kind}"
        if field.transform != "identity" and field.name.lower() in taken:
            yield place, f"{field} is stored as `{field.name}`, and that name is taken. Rename the column"
        for earlier in contract.partition_by[:number]:
            both_times = {earlier.transform, field.transform} <= {"year", "month", "day", "hour"}
            if earlier.name == field.name or (earlier.column == field.column and both_times):
                yield place, f"{field} repeats {earlier}. Keep the finer one"
    orders = [key for key in ("sort_by", "zorder_by", "cluster_by") if getattr(contract, key)]
    if len(orders) > 1:
        yield (orders[1],), f"rows can have one order only. Keep `{orders[0]}` or `{orders[1]}`"
    if contract.cluster_by and (contract.format != "delta" or contract.partition_by or contract.mode != "append"):
        yield ("cluster_by",), "liquid clustering needs `format: delta`, `mode: append` and no `partition_by`"
    for name in contract.bloom_filters:
        if contract.columns[name].type.kind == "boolean":
            yield ("bloom_filters",), f"Parquet has no bloom filter for the boolean `{name}`. Remove it"


def _check_mode(contract: Contract) -> Problems:
    if contract.mode != "merge":
        for key in ("key", "sequence_by", "delete_when"):
            if getattr(contract, key):
                yield (key,), "this needs `mode: merge`"
    elif not contract.key:
        yield ("mode",), "a merge needs `key`: the columns that identify a row"
    yield from _check_names(contract, "key", contract.key)
    yield from _check_names(contract, "sequence_by", contract.sequence_by)
    if contract.delete_when:
        yield from _check_names(contract, "delete_when", (contract.delete_when.column,))
    for name in contract.key:
        if contract.columns[name].type.kind in FLOATS:
            yield ("key",), f"`{name}` is a floating-point number, which cannot identify a row. Use a decimal"
    if contract.mode == "replace" and contract.change_rule == "append":
        yield ("on_change",), "in replace mode the table is the files as they are now. Use `replace` or `hold`"
