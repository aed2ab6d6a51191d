"""A draft as YAML with comments. Whatever came from a file stays text in it."""

import dataclasses
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import yaml

from lakewright.authoring.drafting.columns import Choice
from lakewright.contract import Column

_PLAIN = re.compile(r"[^\W\d][\w.-]*")
_PLAIN_TYPE = re.compile(r"\w[\w<>(),:]*")
_NOT_TEXT = ("null", "true", "false", "yes", "no", "on", "off", "y", "n")
_WIDTH = 118


@dataclass(frozen=True)
class Setting:
    key: str
    value: object
    """None leaves only the remark."""
    remark: str = ""

    @property
    def guessed(self) -> bool:
        return self.remark.startswith(guess(""))


def guess(reason: str) -> str:
    return f"guess: {reason}"


def render(
    heading: Sequence[str], source: Sequence[Setting], columns: dict[str, Choice], rest: Sequence[Setting]
) -> str:
    lines = [line for text in heading for line in _comment(text, "")]
    lines += ["format: delta  # or iceberg", "source:", *_settings(source, "  "), "columns:"]
    for name, choice in columns.items():
        lines += _entry(f"{_value(name)}: {_column(choice.column)}", [guess(each) for each in choice.guesses], "  ")
    return "\n".join([*lines, *_settings(rest, ""), ""])


def _settings(settings: Sequence[Setting], indent: str) -> Iterator[str]:
    for key, value, remark in map(dataclasses.astuple, settings):
        if value is None:
            yield from _comment(remark, indent)
        else:
            yield from _entry(f"{key}: {_value(value)}", [remark] if remark else [], indent)


def _entry(text: str, remarks: list[str], indent: str) -> list[str]:
    if len(remarks) == 1 and len(line := f"{indent}{text}  # {_one_line(remarks[0])}") <= _WIDTH:
        return [line]
    return [*(line for remark in remarks for line in _comment(remark, indent)), indent + text]


def _comment(text: str, indent: str) -> list[str]:
    return textwrap.wrap(_one_line(text), _WIDTH, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# ")


def _one_line(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _column(column: Column) -> str:
    usual, type_ = Column(column.type), str(column.type)
    keys = {key: value for key, value in vars(column).items() if value != getattr(usual, key)}
    if not keys:
        return type_ if _PLAIN_TYPE.fullmatch(type_) else _value(type_)
    return "{" + ", ".join(f"{key}: {_value(value)}" for key, value in ({"type": type_} | keys).items()) + "}"


def _value(value: object) -> str:
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_value, value))}]"
    if not isinstance(value, str):
        return str(value).lower()
    if (_PLAIN.fullmatch(value) and value.lower() not in _NOT_TEXT) or re.fullmatch(r"[a-z]+\(\w+\)", value):
        return value
    return yaml.dump(value, default_style='"', allow_unicode=value.isprintable(), width=1 << 30).strip()
