"""Clean names for a file's fields, and what a name suggests about its values."""

import re
from collections.abc import Sequence

from lakewright.contract.names import clean
from lakewright.contract.types import DataType
from lakewright.landing.matching import Matcher

MONEY = re.compile(
    r"(price|amount|cost|revenue|salary|balance|subtotal|discount|(^|_)(fee|tax|vat|amt|usd|eur|gbp|preis|betrag))s?$"
)
CODE = re.compile(r"(^|_)(zip|zipcode|(zip|post|postal)_?code|plz|phone|phone_number|fax|sku|isbn|ean|upc|version)$")
TIME = re.compile(r"(^|_)(date|day|dt|time|timestamp|ts|at|on|created|updated|modified|epoch)(_m?s|_us)?$|date$")
IDENTITY = re.compile(r"(^|_)id$|key$")


def snake_case(name: str) -> str:
    """`orderID` is `order_id`. A leading digit gets `_`, so that SQL needs no quotes."""
    name = clean(re.sub("(?<=[a-z])(?=[A-Z])", "_", name))
    return f"_{name}" if name[0].isdigit() else name


def unique_names(spellings: Sequence[Sequence[str]]) -> list[str]:
    """A name for each field. None is another field's spelling, which would match exactly."""
    owners = {spelling: number for number, field in enumerate(spellings) for spelling in field}
    names: dict[str, None] = {}
    for number, field in enumerate(spellings):
        name = base = snake_case(field[0])
        suffix = 1
        while name in names or owners.get(name, number) != number:
            name = f"{base}_{(suffix := suffix + 1)}"
        names[name] = None
    return list(names)


def aliases_for(
    names: Sequence[str], types: Sequence[DataType], spellings: Sequence[Sequence[str]]
) -> list[tuple[str, ...]]:
    """The spellings that a load would not match to their names unaided."""
    aliases: list[tuple[str, ...]] = [() for _ in names]
    while True:
        matcher = Matcher(zip(names, types, aliases, strict=True))
        missed = [
            tuple(spelling for spelling in field if (matcher.match(spelling) or [None])[0] != name)
            for name, field in zip(names, spellings, strict=True)
        ]
        if not any(missed):
            return aliases
        aliases = [known + more for known, more in zip(aliases, missed, strict=True)]
