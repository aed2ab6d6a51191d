"""YAML into frozen dataclasses, with errors that name the file, the line and the nearest valid key.

Scalars are read by the type that the model declares, not by YAML's guesses, so that `no` stays text in a list
of null spellings and `1.10` keeps its digits as a default.
"""

from __future__ import annotations

import dataclasses
import functools
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path
from types import NoneType
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import yaml

from lakewright.contract.names import suggest
from lakewright.contract.partitions import PartitionField, parse_partition
from lakewright.contract.types import DataType, parse_type
from lakewright.contract.units import Allowance, Bytes, parse_allowance, parse_bytes, parse_duration
from lakewright.errors import ContractError

DERIVED = {"derived": True}
MAX_DOCUMENT_BYTES = 4 << 20
_MAX_NODES = 200_000
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

Model = TypeVar("Model")
Keys = tuple[str | int, ...]


@dataclass(frozen=True)
class Verbatim:
    """A value as it was written: a scalar's own text, JSON for a list or mapping, or None for null."""

    text: str | None


@dataclass(frozen=True)
class Origin:
    """The file that a model was read from, and the line of each key."""

    file: str = "contract"
    lines: dict[Keys, int] = field(default_factory=dict)

    def error(self, keys: Keys, problem: str) -> ContractError:
        line = next((self.lines[keys[:n]] for n in range(len(keys), 0, -1) if keys[:n] in self.lines), 1)
        place = ".".join(key for key in keys if isinstance(key, str))
        end = "" if problem.endswith((".", "?")) else "."
        return ContractError(f"{self.file}, line {line}{f', {place}' if place else ''}: {problem}{end}")


def _parse_bool(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError(f"expected true or false, found {text!r}")
    return _BOOLEANS[text.lower()]


def _parse_int(text: str) -> int:
    if not re.fullmatch("[0-9]{1,18}", text):
        raise ValueError(f"expected a whole number of 0 or more, found {text!r}")
    return int(text)


def _parse_date(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise ValueError(f"expected a date such as 2026-01-31, found {text!r}") from None


SCALARS: dict[Any, Callable[[str], Any]] = {
    str: str,
    bool: _parse_bool,
    int: _parse_int,
    date: _parse_date,
    bool | str: lambda text: _BOOLEANS.get(text.lower(), text),
    timedelta: parse_duration,
    Bytes: parse_bytes,
    Allowance: parse_allowance,
    DataType: parse_type,
    PartitionField: parse_partition,
}


@functools.cache
def keys_of(model: type) -> dict[str, tuple[Any, bool]]:
    """Each key of a model, with its type and whether it must be given."""
    hints = get_type_hints(model)
    return {
        each.name: (hints[each.name], each.default is each.default_factory is dataclasses.MISSING)
        for each in dataclasses.fields(model)
        if not each.metadata.get("derived")
    }


def read_document(
    path: Path, label: str, model: type[Model], expand: Callable[[str], str] = str
) -> tuple[Model, Origin]:
    """Read a YAML file as `model`. `expand` is applied to the text of each scalar."""
    origin = Origin(label)
    try:
        if path.stat().st_size > MAX_DOCUMENT_BYTES:
            raise origin.error((), "the file is larger than the limit of 4 MB")
        node = yaml.compose(path.read_bytes(), yaml.SafeLoader) or yaml.MappingNode("", [])
        return _Decoder(origin, expand).decode(node, model, ()), origin
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ContractError(
            f"{label}, line {line}: this is not valid YAML ({error.problem}). "
            "Check the indentation, and put quotes around values with * : # % or brackets."
        ) from None
    except yaml.YAMLError:
        raise origin.error((), "the file is not text in UTF-8. Save it as UTF-8") from None
    except RecursionError:
        raise origin.error((), "the YAML nests too deeply") from None
    except OSError as error:
        raise ContractError(f"{label} cannot be read: {error.strerror}.") from None


def _is_null(node: yaml.Node) -> bool:
    return node.tag.endswith(":null")


class _Decoder:
    def __init__(self, origin: Origin, expand: Callable[[str], str]) -> None:
        self.origin = origin
        self.expand = expand
        self.nodes = 0
        self.constructor = yaml.constructor.SafeConstructor()

    def decode(self, node: yaml.Node, hint: Any, keys: Keys) -> Any:
        self.nodes += 1
        if self.nodes > _MAX_NODES:
            raise self.origin.error(keys[:1], f"the YAML expands to more than {_MAX_NODES:,} values")
        try:
            return self.value(node, hint, keys)
        except ValueError as error:
            raise self.origin.error(keys, str(error)) from None

    def value(self, node: yaml.Node, hint: Any, keys: Keys) -> Any:
        options = get_args(hint)
        if NoneType in options:
            if Verbatim in options:
                plain = self.value(node, Verbatim, keys)
                return Verbatim(plain if plain is None or isinstance(plain, str) else json.dumps(plain))
            return None if _is_null(node) else self.value(node, options[0], keys)
        if hint in (Any, Verbatim):
            return self.untyped(node, hint, keys)
        if hint in SCALARS:
            return SCALARS[hint](self.text(node))
        if get_origin(hint) is Literal:
            if (text := self.text(node)) not in options:
                raise ValueError(f"{text!r} is not one of {', '.join(f'`{option}`' for option in options)}")
            return text
        if get_origin(hint) is tuple:
            return tuple(self.items(node, options[0], keys))
        if get_origin(hint) is dict:
            return {key: self.decode(item, options[1], (*keys, key)) for key, item in self.pairs(node, keys).items()}
        return self.model(node, hint, keys)

    def text(self, node: yaml.Node) -> str:
        if not isinstance(node, yaml.ScalarNode):
            raise ValueError("expected one value, found a list or mapping. Put quotes around text with [ ] or { }")
        return self.expand(node.value)

    def untyped(self, node: yaml.Node, hint: Any, keys: Keys) -> Any:
        if isinstance(node, yaml.SequenceNode):
            return self.items(node, hint, keys)
        if isinstance(node, yaml.MappingNode):
            return self.value(node, dict[str, hint], keys)
        if hint is Verbatim:
            return None if _is_null(node) else node.value
        try:
            return self.constructor.construct_object(node)
        except (KeyError, AttributeError):
            raise ValueError(f"{node.value!r} does not fit its tag") from None

    def items(self, node: yaml.Node, hint: Any, keys: Keys) -> list[Any]:
        if isinstance(node, yaml.ScalarNode) and _is_null(node) and not node.value:
            return []
        nodes = node.value if isinstance(node, yaml.SequenceNode) else [node]
        if hint is PartitionField:
            nodes = _rejoin_calls(nodes)
        self.origin.lines.update({(*keys, n): item.start_mark.line + 1 for n, item in enumerate(nodes)})
        return [self.decode(item, hint, (*keys, n)) for n, item in enumerate(nodes)]

    def pairs(self, node: yaml.Node, keys: Keys) -> dict[str, yaml.Node]:
        if not isinstance(node, yaml.MappingNode):
            raise ValueError("expected keys with values, as in `key: value`")
        own: set[str] = set()
        for key, _ in node.value:
            name = self.text(key)
            self.origin.lines[(*keys, name)] = key.start_mark.line + 1
            if name in own:
                raise self.origin.error((*keys, name), "this key is given twice. Keep one")
            own.add(name)
        merged = yaml.MappingNode(node.tag, list(node.value))
        self.constructor.flatten_mapping(merged)
        return {self.text(key): item for key, item in merged.value}

    def model(self, node: yaml.Node, model: type, keys: Keys) -> Any:
        known = keys_of(model)
        if isinstance(node, yaml.ScalarNode) and keys and [needed for _, needed in known.values()].count(True) == 1:
            # `amount: int` is short for `amount: {type: int}`.
            name, (hint, _) = next(iter(known.items()))
            return model(**{name: self.decode(node, hint, keys)})
        values = {}
        for name, item in self.pairs(node, keys).items():
            if name not in known:
                raise self.origin.error((*keys, name), f"`{name}` is not a key here. {suggest(name, known)}")
            values[name] = self.decode(item, known[name][0], (*keys, name))
        if missing := [name for name, (_, needed) in known.items() if needed and name not in values]:
            raise ValueError(f"the key `{missing[0]}` is missing. Add it")
        return model(**values)


def _rejoin_calls(nodes: list[yaml.Node]) -> list[yaml.Node]:
    """YAML cuts `[bucket(16, id)]` at the comma; what was meant is plain."""
    joined: list[yaml.Node] = []
    for node in nodes:
        last = joined[-1] if joined else node
        if joined and isinstance(last.value, str) and last.value.count("(") > last.value.count(")"):
            joined[-1] = yaml.ScalarNode(last.tag, f"{last.value}, {node.value}", last.start_mark)
        else:
            joined.append(node)
    return joined
