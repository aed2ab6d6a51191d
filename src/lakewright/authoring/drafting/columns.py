"""From what was seen to the columns of a contract, each with what had to be guessed."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from lakewright.authoring.drafting import naming
from lakewright.authoring.drafting.leaf import BOOLEAN, STRING, SURE_NULLS, Leaf
from lakewright.authoring.drafting.numbers import Numbers
from lakewright.authoring.drafting.shape import Node
from lakewright.authoring.drafting.times import Order, Times
from lakewright.authoring.drafting.trial import Mark
from lakewright.contract import Column
from lakewright.contract.types import TIMES, Array, DataType, Map, Primitive, Scalar, Struct

_EPOCHS = {"epoch_s": 1, "epoch_ms": 10**3, "epoch_us": 10**6}
_YEAR_1990, _YEAR_2100 = 631_152_000, 4_102_444_800


@dataclass(frozen=True)
class Choice:
    column: Column
    guesses: tuple[str, ...] = ()
    days: int = 0
    """For a date or timestamp, how many days its values span."""


@dataclass(frozen=True)
class Spelled:
    """What holds for a whole source."""

    mark: Mark = "."
    nulls: frozenset[str] = frozenset()
    from_csv: bool = True
    order: Order | None = None
    """Of day and month, where some column settles it."""
    delivered: int | None = None
    """The date that the paths state, in days since 1970."""


def choose_mark(leaves: Sequence[Leaf], delimiter: str | None) -> tuple[Mark, bool]:
    """The decimal mark under which most columns are numbers, and whether the values prove it."""
    points, commas = (sum(leaf.quoted and mark in leaf.numbers for leaf in leaves) for mark in ".,")
    if points != commas:
        return "." if points > commas else ",", True
    return "," if delimiter == ";" else ".", False


def choose_order(leaves: Sequence[Leaf]) -> Order | None:
    """A sender writes all its dates one way, so a column that settles the order speaks for those that do not."""
    settled = {leaf.times[0].order for leaf in leaves if len(leaf.times) == 1} - {None}
    return settled.pop() if len(settled) == 1 else None


def choose_nulls(nodes: Sequence[Node], mark: Mark, from_csv: bool) -> frozenset[str]:
    """The spellings that stand among numbers, dates and the like, or that no one means as text."""
    hopeful = Spelled(mark, frozenset(spelling for node in nodes for spelling in node.leaf.nulls), from_csv)
    nulls, codes = set[str](), set[str]()
    for node in (node for node in nodes if node.leaf.nulls and node.kind != "mixed"):
        leaf = node.leaf
        if (from_csv and not leaf.count) or choose(node, hopeful).column.type != STRING:
            nulls |= leaf.nulls
        elif from_csv:
            nulls |= leaf.nulls & set(SURE_NULLS)
        if leaf.longest == 2 and not leaf.numbers:
            codes |= leaf.nulls & {"NA", "na"}  # Namibia, or North America.
    return frozenset(nulls - codes)


def choose_columns(fields: Sequence[Node], spelled: Spelled) -> dict[str, Choice]:
    spellings, choices = [node.spellings for node in fields], [choose(node, spelled) for node in fields]
    names = naming.unique_names(spellings)
    aliases = naming.aliases_for(names, [choice.column.type for choice in choices], spellings)
    return {
        name: dataclasses.replace(choice, column=dataclasses.replace(choice.column, aliases=own))
        for name, choice, own in zip(names, choices, aliases, strict=True)
    }


def choose(node: Node, spelled: Spelled) -> Choice:
    """A column has one list of `formats` for all the times inside it; where they differ, they stay as written."""
    found: list[tuple[Node, Choice]] = []
    type_ = _type_of(node, spelled, found, formats=True)
    if node.kind == "leaf":
        return found[0][1]
    if len({choice.column.formats for _, choice in found if choice.column.type.kind in TIMES}) > 1:
        type_ = _type_of(node, spelled, found := [], formats=False)
    formats = max((choice.column.formats for _, choice in found), default=())
    guesses = [
        f"{'.'.join(name or '[]' for name in inner.path[1:])}: {guess}".removeprefix(": ")
        for inner, choice in found
        for guess in choice.guesses
    ]
    return Choice(Column(type_, formats=formats, round=any(choice.column.round for _, choice in found)), (*guesses,))


def _type_of(node: Node, spelled: Spelled, found: list[tuple[Node, Choice]], formats: bool) -> DataType:
    def settle(choice: Choice) -> DataType:
        found.append((node, choice))
        return choice.column.type

    def inside(inner: Node | None) -> DataType:
        return _type_of(inner, spelled, found, formats) if inner else STRING

    if node.kind == "leaf":
        return settle(_typed(node) if node.typed else _from_text(node, spelled, formats))
    if node.kind == "mixed" or not node.leaf.nulls <= spelled.nulls:
        return settle(Choice(Column(STRING), ("the values have no one shape, so they are kept as JSON text",)))
    if node.kind == "array":
        return Array(inside(node.inner))
    if node.kind == "map":
        key = inside(node.key)
        guesses = () if node.key else ("a map, since its keys vary",)
        return settle(Choice(Column(Map(key if isinstance(key, Scalar) else STRING, inside(node.inner))), guesses))
    if not node.fields:
        return settle(Choice(Column(Map(STRING, STRING)), ("every object is empty",)))
    spellings, before = [field.spellings for field in node.fields], len(found)
    names, types = naming.unique_names(spellings), [inside(field) for field in node.fields]
    if any(naming.aliases_for(names, types, spellings)):
        del found[before:]
        return settle(Choice(Column(Map(STRING, STRING)), ("a map, since its keys cannot be a struct's names",)))
    return Struct(tuple(zip(names, types, strict=True)))


def _typed(node: Node) -> Choice:
    leaf = node.typed_leaf
    column = leaf.column or Column(STRING)
    guesses = ("the files' own type differs between them, or does not hold every value",) * leaf.changed
    return Choice(column, guesses + _rounding(column), leaf.last_day - leaf.first_day + 1)


def _from_text(node: Node, spelled: Spelled, formats: bool) -> Choice:
    leaf, name = node.leaf, naming.snake_case(next((name for name in reversed(node.path) if name), ""))
    numbers = leaf.numbers.get(spelled.mark)
    if not leaf.count:
        return Choice(Column(STRING), () if leaf.nulls - spelled.nulls else ("no file has a value here",))
    if kept := sorted(leaf.nulls - spelled.nulls):
        doubt = f"text, because of {kept[0]!r}, which another column may mean as a value"
        return Choice(Column(STRING), (doubt,) * bool(numbers or leaf.times))
    if leaf.times and (formats or not leaf.times[0].order) and (not numbers or naming.TIME.search(name)):
        return _time(leaf.times, spelled)
    if numbers:
        timed = _epoch(numbers) if formats and naming.TIME.search(name) else None
        return timed or _number(numbers, leaf, name, spelled.from_csv, nested=len(node.path) > 1)
    if leaf.booleans and (len(leaf.booleans) == 2 or leaf.longest > 2):
        return Choice(Column(BOOLEAN))
    return Choice(Column(STRING), ("numbers with the other decimal mark, kept as text",) * bool(leaf.numbers))


def _time(readings: list[Times], spelled: Spelled) -> Choice:
    times = min(readings, key=lambda each: _oddness(each, spelled))
    guesses = _rounding(times.column)
    if len({each.column.formats for each in readings}) > 1:
        guesses += (f"no value says whether the day or the month comes first; this reads the {times.order} first",)
    if any("%y" in form for form in times.column.formats):
        guesses += ("years of two digits are read as 1969 to 2068",)
    if times.column.type.kind == "timestamp_ntz":
        guesses += ("no zone is given; for instants, declare `timestamp` with a `timezone`",)
    return Choice(times.column, guesses, times.last_day - times.first_day + 1)


def _oddness(times: Times, spelled: Spelled) -> tuple[int, ...]:
    """Where both orders fit: as the other columns, near the delivery date, over few days, and as the clock suggests."""
    return (
        times.order != spelled.order,
        0 if spelled.delivered is None else abs(times.first_day - spelled.delivered),
        times.last_day - times.first_day,
        (times.order == "month") != any("%p" in form for form in times.column.formats),
    )


def _rounding(column: Column) -> tuple[str, ...]:
    return ("`round` drops the digits below a microsecond; a string would keep them",) * column.round


def _epoch(numbers: Numbers) -> Choice | None:
    for form, per_second in _EPOCHS.items():
        if numbers.whole and _YEAR_1990 <= numbers.low / per_second <= numbers.high / per_second < _YEAR_2100:
            days = int((numbers.high - numbers.low) / per_second / 86_400) + 1
            return Choice(Column(Primitive("timestamp"), formats=(form,)), ("a time, by its name and size",), days)
    return None


def _number(numbers: Numbers, leaf: Leaf, name: str, from_csv: bool, nested: bool) -> Choice:
    money = bool(numbers.currency or naming.MONEY.search(name))
    if numbers.coded or (nested and numbers.currency) or (leaf.quoted and (nested or not from_csv) and not money):
        return Choice(Column(STRING))
    if leaf.quoted and naming.CODE.search(name):
        return Choice(Column(STRING), ("a code, by its name",))
    if (type_ := numbers.type(money, leaf.count)) is None:
        return Choice(Column(STRING), ("numbers too long for a numeric type",))
    guesses = ("money, by its name",) * (money and numbers.whole and not numbers.currency)
    return Choice(Column(type_, trim=numbers.currency or False), guesses)
