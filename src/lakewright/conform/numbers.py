"""Numbers as people write them: `1.234,5`, `1,234.5`, `(12.50)`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakewright.conform.digits import exact_number, quick_number
from lakewright.conform.fast import within
from lakewright.conform.place import Doubts, Place
from lakewright.conform.spelling import MARK
from lakewright.landing.vectors import Mask, is_valid, matches, only, scatter, take, text_bytes

_SPACES = " \u00a0\u202f\u2009'\u2019"
_ONLY_POINT = r"^-?(0?|[0-9]{4,})\.[0-9]|^-?[0-9]+\.([0-9]{1,2}|[0-9]{4,})$"
_NOT_FINITE = r"(?i)^-?(nan|inf|infinity)$"
_PROBE = 1024


def _grammar(mark: str, group: str) -> str:
    grouped = "|".join(rf"[1-9][0-9]{{0,2}}([{each}][0-9]{{3}})+" for each in (group, _SPACES))
    lakh = r"|[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}" if group == "," else ""
    return rf"^-?(([0-9]+|{grouped}{lakh})([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+]?[0-9]+)?$"


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}


def _has(text: pa.Array, mark: str) -> bool:
    return bool((text_bytes(text)[0] == ord(mark)).any())


def quick(text: pa.Array, bare: Mask | None, type_: pa.DataType, place: Place) -> pa.Array:
    """Plain numbers. Those with a point count only once the column is known to have decimal points."""
    values = quick_number(text, type_)
    spelling = place.notes.spelling
    mark = place.notes.source.decimal or spelling.known(place.path)
    if mark == "." or pa.types.is_integer(type_) or (bare is not None and bare.all()) or not _has(text, "."):
        return values
    if mark is None:
        proof = matches(text[:_PROBE], _ONLY_POINT) & is_valid(values[:_PROBE])
        if (proof := proof if bare is None else proof & ~bare[:_PROBE]).any():
            row = int(proof.argmax())
            spelling.prove(place.path, MARK, ".", lambda: place.describe(row, text[row].as_py()))
            return values
    pointless = ~matches(text, r"\.")
    return only(values, pointless if bare is None else pointless | bare)


def careful(doubts: Doubts, bare: bool, type_: pa.DataType, name: str) -> pa.Array:
    text = doubts.text if within(doubts.text, ",", "9").all() and not _has(doubts.text, "-") else _signs_first(doubts)
    plain = _unmark(text, doubts, "." if bare else doubts.place.notes.source.decimal, pa.types.is_integer(type_))
    if pa.types.is_floating(type_) and plain.null_count:
        plain = pc.coalesce(plain, only(text, matches(text, _NOT_FINITE)))
    doubts.fail(~is_valid(plain), "is not a number. If it means null, add it to `source.null_values`")
    values = quick_number(plain, type_)
    if (rest := doubts.ok & ~is_valid(values)).any():
        rows = np.flatnonzero(rest)
        exact = exact_number(only(plain, rest), type_, doubts, rest, name)
        values = scatter(len(values), [(None, values), (rows, take(exact, rows))])
    return values


def _signs_first(doubts: Doubts) -> pa.Array:
    """`(12.50)`, `12.50-` and `-$12.50` as `-12.50`, and `+7` as `7`."""
    text, trim = doubts.text, doubts.place.rules.trim
    if not (odd := matches(text, r"^[(+\x{2212}]|^-[^0-9]|-$")).any():
        return text
    rows = np.flatnonzero(odd)
    padding = "".join(f"\\x{{{ord(each):x}}}" for each in f" {trim if isinstance(trim, str) else ''}")
    body = rf"[{padding}]*([0-9.,](?:.*[0-9.,])?|(?i:inf|infinity|nan))[{padding}]*"
    signed = pc.replace_substring_regex(take(text, rows), rf"^(?:\({body}\)|[-\x{{2212}}]{body}|{body}-)$", r"-\1\2\3")
    return scatter(len(text), [(None, text), (rows, pc.replace_substring_regex(signed, rf"^\+{body}$", r"\1"))])


def _unmark(text: pa.Array, doubts: Doubts, declared: str | None, whole: bool) -> pa.Array:
    """The numbers with a decimal point and no groups; null for what is no number."""
    reads = {mark: matches(text, grammar) for mark, grammar in _GRAMMARS.items()}
    place, spelling = doubts.place, doubts.place.notes.spelling
    if given := declared or spelling.answers.get(place.path):
        other = "," if given == "." else "."
        doubts.fail(
            reads[other] & ~reads[given], f"has {MARK.readings[other]}, and the file has {MARK.readings[given]}"
        )
        reads[other] = np.zeros(len(text), bool)
    else:
        for mark, other in (".,", ",."):
            proof = reads[mark] & ~reads[other]
            if whole and proof.any():
                # `1,5` is a reject in a column of integers, and must not turn its neighbours' `1,000` into 1.
                proof &= ~matches(text, rf"[{mark}][0-9]*[1-9][0-9]*$")
            if proof.any():
                spelling.prove(place.path, MARK, mark, doubts.example(proof))
        both = reads["."] & reads[","]
        open_ = matches(only(text, both), r"[.,]")
        pointed = matches(only(text, open_), r"\.")
        assumable = spelling.delimiter in (",", None) or (spelling.delimiter != ";" and not whole)
        choice = "."
        for mask, lenient in ((pointed, assumable), (open_ & ~pointed, False)):
            if mask.any():
                choice = spelling.choose(place.path, MARK, doubts.example(mask), assumable=lenient)
        reads["," if choice == "." else "."] &= ~both
    parts = []
    for mark, group in (".,", ",."):
        rows = np.flatnonzero(reads[mark])
        part = take(text, rows)
        if not within(part, "+", "e").all():
            part = pc.replace_substring_regex(part, f"[{_SPACES}]", "")
        part = pc.replace_substring(part, group, "") if _has(part, group) else part
        parts.append((rows, pc.replace_substring(part, ",", ".") if mark == "," else part))
    return scatter(len(text), parts)
