"""The contract's JSON Schema, for completion and checks in editors. Keys, types and defaults come from the model."""

import dataclasses
from datetime import date, timedelta
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from lakewright.contract.document import Verbatim, keys_of
from lakewright.contract.model import Column, Contract, DeleteWhen, Expectation, Source, Window
from lakewright.contract.partitions import PartitionField
from lakewright.contract.types import PRIMITIVES, DataType
from lakewright.contract.units import Allowance, Bytes

Schema = dict[str, Any]

_TYPES = [*PRIMITIVES, "decimal(18,2)", "array<string>", "map<string,string>", "struct<name:string>"]
_SCALARS: dict[Any, Schema] = {
    # An editor's YAML takes `404` for a number, where the contract reads the text.
    str: {"type": ["string", "number", "boolean"]},
    bool: {"type": "boolean"},
    int: {"type": "integer", "minimum": 0},
    date: {"type": "string", "format": "date"},
    bool | str: {"type": ["boolean", "string"]},
    timedelta: {"type": "string", "examples": ["30s", "10m", "12h", "7d"]},
    Bytes: {"type": ["string", "integer"], "examples": ["128MB", "1GB"]},
    Allowance: {"type": ["string", "integer"], "examples": ["1%", 0]},
    DataType: {"type": "string", "examples": _TYPES},
    PartitionField: {"type": ["string", "number"], "examples": ["day(column)", "month(column)", "bucket(16, column)"]},
    Any: {},
    Verbatim: {},
}
_DESCRIPTIONS: dict[type, dict[str, str]] = {
    Contract: {
        "format": "The table format.",
        "source": "Which landing files feed the table, and how they are written.",
        "columns": "Each column's name, with its type in Spark DDL or a mapping with `type` and its rules.",
        "partition_by": "A column, or year, month, day or hour(column), bucket(n, column) or truncate(n, column).",
        "sort_by": "The order of the rows in each file. Filters on the first column skip most data.",
        "zorder_by": "Interleave the order of several columns, so that filters on each of them skip data.",
        "cluster_by": "Delta liquid clustering, written by Spark.",
        "bloom_filters": "Columns that get a Parquet bloom filter, for looking up single values.",
        "mode": "append adds rows; merge keeps one row for each key; replace keeps exactly the files that match now.",
        "key": "In a merge, the columns that identify a row.",
        "sequence_by": "In a merge, the greatest value wins; then the later path, then the later line.",
        "delete_when": "In a merge, the records that delete their key.",
        "max_rejected": "A count or a share of a file's records. Above it the whole file is held.",
        "on_unknown": "Undeclared fields go to `_rescued` as JSON, hold the file, or are ignored.",
        "on_change": "When a loaded path has other bytes: hold it, replace its rows, or append it as a new delivery.",
        "on_duplicate": "When a new path has the bytes of a loaded file: hold, skip or load it.",
        "target_file_size": "The size that data files aim for.",
        "compression_level": "The zstd level, from 1 to 22.",
        "retention": "How long `vacuum` keeps earlier versions.",
        "iceberg_metadata": "Let Iceberg clients read this Delta table too, from the same Parquet files.",
        "expectations": "Great Expectations that a load must meet before it is committed.",
        "schedule": "A cron expression on which Dagster loads the table.",
        "freshness": "How long the table may go without a delivery.",
        "description": "What the table holds.",
        "owners": "Who answers for the table, as Dagster shows it.",
    },
    Source: {
        "path": "A glob under landing/. It also matches the same files with .gz, .zst, .bz2 or .zip.",
        "format": "The files' format, where their extension does not say.",
        "delimiter": "What stands between CSV fields. By default, whichever yields the declared names.",
        "quote": "The CSV quote, or '' if quotes are plain text.",
        "escape": "What escapes a quote inside quotes. By default it is doubled.",
        "header": "Whether CSV files name their columns. If not, columns go by position.",
        "skip_rows": "Lines to leave out at the top of each CSV file.",
        "skip_footer": "Records to leave out at the bottom of each CSV file.",
        "encoding": "The text encoding. By default UTF-8, or what a byte-order mark says.",
        "decimal": "The decimal mark. By default it is settled for each file.",
        "null_values": "Further spellings of null.",
        "records": "The dotted path to the array of records in a JSON envelope.",
        "window": "Where a path states its delivery date. It gives backfills their unit.",
        "ready_marker": "A file waits for this marker, such as _SUCCESS or {name}.done.",
        "min_age": "A file waits until it has been still this long.",
        "latest": "Only the last matching file by path counts. It needs `mode: replace`.",
    },
    Column: {
        "type": "The type, in Spark DDL.",
        "required": "Null is a reject, and a file without the column is held.",
        "default": "The value where a file or record lacks the field. An explicit null stays null.",
        "aliases": "Other or earlier names of the field.",
        "formats": "strptime patterns, or epoch_s, epoch_ms, epoch_us or excel.",
        "trim": "true for spaces, or the characters to take off both ends.",
        "from_path": "A regular expression whose one group finds the value in the file's path.",
        "load_time": "The value is the time of the load.",
        "timezone": "The zone of a timestamp that is written without an offset.",
        "round": "Allow dropping digits: decimals half-up, timestamps cut to microseconds.",
        "description": "What the column holds.",
    },
    Window: {"pattern": "The date in a path, such as dt=%Y-%m-%d.", "start": "The date of the first delivery."},
    DeleteWhen: {"column": "The column that marks a deletion.", "values": "Its values that do."},
    Expectation: {
        "type": "The expectation's name, such as expect_column_values_to_be_between.",
        "kwargs": "Its arguments.",
        "severity": "Only a critical failure stops the load.",
    },
}


def contract_schema() -> Schema:
    """The JSON Schema of `assets/NAME.yaml`. Rules between keys are checked only when a contract is loaded."""
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Lakewright contract", **_object(Contract)}


def _object(model: type) -> Schema:
    keys = keys_of(model)
    defaults = {field.name: field.default for field in dataclasses.fields(model)}
    properties = {
        name: {"description": _DESCRIPTIONS[model][name], **_schema(hint)}
        | ({"default": defaults[name]} if type(defaults[name]) in (str, bool, int) else {})
        for name, (hint, _) in keys.items()
    }
    required = [name for name, (_, needed) in keys.items() if needed]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _schema(hint: Any) -> Schema:
    options = get_args(hint)
    if NoneType in options:
        return {"anyOf": [_schema(options[0]), {"type": "null"}]}
    if hint in _SCALARS:
        return _SCALARS[hint]
    if get_origin(hint) is Literal:
        return {"enum": list(options)}
    if get_origin(hint) is tuple:
        item = {"anyOf": [_schema(options[0]), {"type": "null"}]} if options[0] is str else _schema(options[0])
        return {"anyOf": [{"type": "array", "items": item}, item]}
    if get_origin(hint) is dict:
        return {"type": "object", "additionalProperties": _schema(options[1])}
    whole = _object(hint)
    if len(whole["required"]) == 1:
        return {"anyOf": [whole, _schema(keys_of(hint)[whole["required"][0]][0])]}
    return whole
