"""Column names: which are allowed, and when two spellings mean the same column."""

import difflib
import re
import unicodedata
from collections.abc import Iterable

_FORBIDDEN = re.compile(r"[\s,;{}()=\x00-\x1f\x7f]")


def _words(name: str) -> list[str]:
    """Runs of letters and digits, with the marks that many scripts write their vowels with."""
    name = unicodedata.normalize("NFC", name)
    return "".join(each if unicodedata.category(each)[0] in "LMN" else " " for each in name).split()


def loose(name: str) -> str:
    """The name without case, spaces and punctuation."""
    return "".join(_words(name.casefold())) or name.strip()


def clean(name: str) -> str:
    """The name as a column should be declared: `Body Mass (g)` is `body_mass_g`."""
    return "_".join(_words(name.lower())) or "column"


def check_names(names: Iterable[str]) -> None:
    """Refuse names that Spark could not use side by side in a table."""
    seen: dict[str, str] = {}
    for name in names:
        if not name or _FORBIDDEN.search(name):
            raise ValueError(
                f"the name {name!r} is empty, or has a space or one of ,;{{}}()= which Spark cannot write. "
                f"Declare it as `{clean(name)}`; the header in the file still matches"
            )
        if name.lower() in seen:
            raise ValueError(f"`{seen[name.lower()]}` and `{name}` are one name to Spark. Rename one of them")
        seen[name.lower()] = name


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known word, or else all of them."""
    known = list(known)
    if close := difflib.get_close_matches(word.lower(), known, n=1):
        return f"Did you mean `{close[0]}`?"
    return f"Choose from: {', '.join(known[:40])}{', ...' if len(known) > 40 else ''}."
