"""Column types, written in Spark DDL."""

from __future__ import annotations

import re
from dataclasses import dataclass

from lakewright.contract.names import check_names, suggest

MAX_DEPTH = 32
INTEGERS = ("tinyint", "smallint", "int", "bigint")
FLOATS = ("float", "double")
TIMES = ("date", "timestamp", "timestamp_ntz")
PRIMITIVES = ("boolean", *INTEGERS, *FLOATS, "string", "binary", *TIMES)
_SYNONYMS = {
    "integer": "int",
    "long": "bigint",
    "short": "smallint",
    "byte": "tinyint",
    "real": "float",
    "numeric": "decimal",
    "timestamp_ltz": "timestamp",
}
_TOKEN = re.compile(r"`(?:[^`]|``)*`|[^\s<>(),:`]+|\S")


@dataclass(frozen=True)
class Primitive:
    kind: str

    def __str__(self) -> str:
        return self.kind


@dataclass(frozen=True)
class Decimal:
    precision: int
    scale: int
    kind = "decimal"

    def __str__(self) -> str:
        return f"decimal({self.precision},{self.scale})"


@dataclass(frozen=True)
class Struct:
    fields: tuple[tuple[str, DataType], ...]
    kind = "struct"

    def __str__(self) -> str:
        return f"struct<{','.join(f'{_quoted(name)}:{type_}' for name, type_ in self.fields)}>"


@dataclass(frozen=True)
class Array:
    element: DataType
    kind = "array"

    def __str__(self) -> str:
        return f"array<{self.element}>"


@dataclass(frozen=True)
class Map:
    key: DataType
    value: DataType
    kind = "map"

    def __str__(self) -> str:
        return f"map<{self.key},{self.value}>"


Scalar = Primitive | Decimal
DataType = Scalar | Struct | Array | Map


def leaves(type_: DataType) -> list[Scalar]:
    """The scalar types inside a type, at any depth."""
    match type_:
        case Struct(fields):
            return [leaf for _, field in fields for leaf in leaves(field)]
        case Array(element):
            return leaves(element)
        case Map(key, value):
            return leaves(key) + leaves(value)
    return [type_]


def parse_type(text: str) -> DataType:
    """Read a Spark DDL type. Raises ValueError with the cause."""
    parser = _Parser(text)
    type_ = parser.type(depth=1)
    if parser.tokens:
        raise ValueError(f"the type {text!r} goes on after its end, at {parser.tokens[-1]!r}")
    return type_


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"\w+", name) else "`" + name.replace("`", "``") + "`"


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens: list[str] = _TOKEN.findall(text)[::-1]

    def take(self, expected: str | None = None) -> str:
        if not self.tokens:
            raise ValueError(f"the type {self.text!r} ends too early. Inside {{ }}, put a type with a comma in quotes")
        token = self.tokens.pop()
        if expected not in (None, token):
            raise ValueError(f"the type {self.text!r} has {token!r} where {expected!r} belongs")
        return token

    def skip(self, token: str) -> bool:
        return self.tokens[-1:] == [token] and bool(self.tokens.pop())

    def type(self, depth: int) -> DataType:
        if depth > MAX_DEPTH:
            raise ValueError(f"the type nests deeper than the limit of {MAX_DEPTH} levels")
        word = self.take().lower()
        word = _SYNONYMS.get(word, word)
        if word in PRIMITIVES:
            return Primitive(word)
        if word == "decimal":
            return self.decimal()
        if word not in ("struct", "array", "map"):
            raise ValueError(
                f"`{word}` is not a type. {suggest(word, (*PRIMITIVES, 'decimal', 'struct', 'array', 'map'))}"
            )
        self.take("<")
        nested = self.struct(depth) if word == "struct" else self.collection(word, depth)
        self.take(">")
        return nested

    def decimal(self) -> Decimal:
        if not self.skip("("):
            raise ValueError("a decimal needs its digits and decimal places, such as decimal(12,2)")
        numbers = self.take(), self.take() if self.skip(",") else "0"
        self.take(")")
        if all(re.fullmatch("[0-9]{1,2}", number) for number in numbers):
            precision, scale = map(int, numbers)
            if 1 <= precision <= 38 and scale <= precision:
                return Decimal(precision, scale)
        raise ValueError(f"in {self.text!r}, decimal(p,s) needs p from 1 to 38 and s from 0 to p")

    def struct(self, depth: int) -> Struct:
        fields: list[tuple[str, DataType]] = []
        while not fields or self.skip(","):
            name = self.take()
            if name in "<>(),:`":
                raise ValueError(f"the type {self.text!r} has {name!r} where a field's name belongs")
            self.skip(":")
            fields.append((name[1:-1].replace("``", "`") if name[0] == "`" else name, self.type(depth + 1)))
        check_names(name for name, _ in fields)
        return Struct(tuple(fields))

    def collection(self, word: str, depth: int) -> Array | Map:
        first = self.type(depth + 1)
        if word == "array":
            return Array(first)
        if not isinstance(first, Scalar):
            raise ValueError(f"a map's key cannot be {first}. Use a string, number or date")
        self.take(",")
        return Map(first, self.type(depth + 1))
