"""Column names: which are allowed, and when two spellings mean the same column."""

import difflib
import re
import unicodedata
from collections.abc import Iterable

_FORBIDDEN = re.compile(r"[\s,;{}()=\x00-\x1f\x7f]")


def loose(name: str) -> str:
    """The name without case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFC", name).casefold()) or name.strip()


def clean(name: str) -> str:
    """The name as a column should be declared: `Body Mass (g)` is `body_mass_g`."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFC", name).lower()).strip("_") or "column"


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
