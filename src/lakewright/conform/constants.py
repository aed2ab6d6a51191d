"""Values that no record brings: defaults, parts of the path, and the time of the load."""

import dataclasses
import re
from datetime import UTC, datetime
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from lakewright.conform.nested import convert
from lakewright.conform.place import Notes, Place
from lakewright.conform.spelling import Spelling
from lakewright.contract import Column, Contract, Source
from lakewright.errors import HeldError
from lakewright.landing.arrow_values import ArrowValues
from lakewright.landing.matching import Matcher

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def convert_text(contract: Contract, name: str, texts: list[str | None]) -> pa.Array:
    """Values of a column that stand outside any file, in its `formats` or as a clean file would spell them.

    Raises ValueError with the cause.
    """
    column, cause = contract.columns[name], ""
    for formats in dict.fromkeys([column.formats, ()]):
        notes = Notes(contract, Source(""), Spelling(), lambda: np.zeros(len(texts), np.int64))
        place = Place(notes, name, dataclasses.replace(column, formats=formats))
        try:
            array, rescued = convert(ArrowValues(pa.array(texts, pa.string())), column.type, place)
            notes.spelling.settle()
        except HeldError as error:
            cause = cause or str(error).removeprefix(f"line 0, {name}: ")
            continue
        if not notes.problems and rescued is None:
            return array
        first = notes.problems[0] if notes.problems else None
        cause = cause or (f"{texts[first.records[0]]!r} {first.cause}" if first else "it has undeclared fields")
    raise ValueError(cause)


def declared_defaults(contract: Contract) -> dict[str, pa.Array]:
    """Each column's default as an array of one. Raises ContractError for one that its type cannot hold."""
    defaults = {}
    for name, column in contract.columns.items():
        if column.default:
            try:
                defaults[name] = convert_text(contract, name, [column.default.text])
            except ValueError as error:
                raise contract.origin.error(("columns", name, "default"), str(error)) from None
    return defaults


def delete_markers(contract: Contract) -> pa.Array | None:
    if contract.delete_when is None:
        return None
    try:
        return convert_text(contract, contract.delete_when.column, list(contract.delete_when.values))
    except ValueError as error:
        raise contract.origin.error(("delete_when", "values"), str(error)) from None


def file_columns(contract: Contract) -> dict[str, Column]:
    """The columns that records can bring."""
    return {name: column for name, column in contract.columns.items() if not (column.from_path or column.load_time)}


def path_texts(contract: Contract, path: str) -> dict[str, str | None]:
    """What a landing path says of the declared columns, through `key=value` folders and `from_path`."""
    texts: dict[str, str | None] = {}
    if "=" in path:
        matcher = Matcher.of(file_columns(contract))
        for folder in path.split("/")[:-1]:
            key, equals, value = folder.partition("=")
            if equals and (match := matcher.match(unquote(key))):
                texts[match[0]] = None if value in ("", _HIVE_NULL) else unquote(value)
    for name, column in contract.columns.items():
        if column.from_path and (found := re.search(column.from_path, path)):
            texts[name] = found[1]
        elif column.from_path and not column.default:
            raise HeldError(
                f"the path does not match `from_path` of `{name}` ({column.from_path}). "
                "Rename the file, change the pattern, or give the column a `default`."
            )
    return texts


def delivery_constants(contract: Contract, texts: dict[str, str | None], loaded_at: datetime) -> dict[str, pa.Array]:
    utc = loaded_at.astimezone(UTC).replace(tzinfo=None)
    times = {"date": utc.date().isoformat(), "timestamp": f"{utc.isoformat()}Z", "timestamp_ntz": utc.isoformat()}
    now = {name: times[column.type.kind] for name, column in contract.columns.items() if column.load_time}
    constants = {}
    for name, text in (texts | now).items():
        try:
            constants[name] = convert_text(contract, name, [text])
        except ValueError as error:
            raise HeldError(f"the path gives `{name}` a bad value: {str(error).rstrip('.')}, or rename it.") from None
    return constants
