"""strptime patterns as regular expressions, so that whole columns and paths can be matched strictly."""

import functools
import re

EPOCHS = {"epoch_s": 6, "epoch_ms": 3, "epoch_us": 0, "excel": None}
"""The formats that are numbers, with the powers of ten between their unit and a microsecond."""

ZONE = r"(?:Z|UTC|GMT)?(?:[+-][0-9]{1,2}(?::?[0-9]{2})?)?"
_NUMBERS = {
    "m": ("month", 2),
    "d": ("day", 2),
    "e": ("day", 2),
    "j": ("yearday", 3),
    "H": ("hour", 2),
    "I": ("hour", 2),
    "M": ("minute", 2),
    "S": ("second", 2),
}
_OTHERS = {
    "Y": ("year", "[0-9]{4}"),
    "y": ("year", "[0-9]{2}"),
    "f": ("fraction", "[0-9]+"),
    "b": ("month", "[A-Za-z]{3,9}"),
    "B": ("month", "[A-Za-z]{3,9}"),
    "a": ("weekday", "[A-Za-z]{3,9}"),
    "A": ("weekday", "[A-Za-z]{3,9}"),
    "p": ("half", "[AaPp][Mm]"),
    "z": ("zone", "Z|[+-][0-9]{2}(?::?[0-9]{2})?"),
    "Z": ("zone", "Z|UTC|GMT"),
}
_SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%R": "%H:%M", "%D": "%m/%d/%y", "%:z": "%z"}


def _translate(pattern: str, full_width: bool) -> tuple[str, list[str]]:
    pattern = re.sub("%:z|%-?.", lambda code: _SHORTHANDS.get(code[0], code[0].replace("%-", "%")), pattern)
    parts: list[str] = re.findall("%.?|[^%]", pattern, re.DOTALL)
    digits = [part[1:] in (*_NUMBERS, "Y", "y", "f") for part in parts]
    regex, groups = "", []
    for at, part in enumerate(parts):
        code = part[1:]
        if part[0] != "%" or code == "%":
            regex += " +" if part == " " else re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", part[0])
            continue
        if code in _NUMBERS:
            name, width = _NUMBERS[code]
            crowded = full_width or any(digits[max(at - 1, 0) : at] + digits[at + 1 : at + 2])
            body = f"[0-9]{{{width if crowded else 1},{width}}}"
        elif code in _OTHERS:
            name, body = _OTHERS[code]
        else:
            known = " ".join(f"%{code}" for code in (*_NUMBERS, *_OTHERS))
            raise ValueError(f"{pattern!r} has the unknown code {part}. Use {known}")
        regex += f"(?:{body})" if name in groups and full_width else f"(?P<{name}>{body})"
        groups.append(name)
    return regex, groups


def time_regex(pattern: str) -> str:
    """A regular expression for a column's format, with a named group for each field."""
    regex, groups = _translate(pattern, full_width=False)
    if "year" not in groups:
        raise ValueError(f"{pattern!r} has no year. Write a pattern such as %d/%m/%Y, or one of {', '.join(EPOCHS)}")
    if len(set(groups)) < len(groups) or ("yearday" in groups and {"month", "day"} & set(groups)):
        raise ValueError(f"{pattern!r} gives one field twice. %m is the month and %M the minute")
    if ("%I" in pattern.replace("%-", "%")) != ("half" in groups):
        raise ValueError(f"in {pattern!r}, %I and %p belong together. For a 24-hour clock use %H")
    if ("minute" in groups and "hour" not in groups) or ("day" in groups and "month" not in groups):
        raise ValueError(f"{pattern!r} has a minute without an hour, or a day without a month (%m)")
    return f"^{regex}$"


@functools.cache
def window_regex(pattern: str) -> re.Pattern[str]:
    """A regular expression that finds the delivery date in a path."""
    codes = set(re.findall("%(.)", pattern)) - {"%"}
    if codes not in ({"Y", "m"}, {"Y", "m", "d"}, {"Y", "m", "d", "H"}):
        raise ValueError(f"{pattern!r} needs %Y and %m, then %d for daily and %H too for hourly deliveries")
    return re.compile("(?<![0-9])" + _translate(pattern, full_width=True)[0])
