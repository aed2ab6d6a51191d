"""A JSON file as blocks of whole records: lines, an array, objects one after another, or an envelope."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Iterator

import msgspec
import numpy as np

from lakewright.contract import Source
from lakewright.errors import HeldError
from lakewright.landing.json_document import Piece, split_document
from lakewright.landing.json_tape import CLOSE_OBJECT, OBJECT, SPACE, Tape, skip_spaces, split_values
from lakewright.landing.json_values import JsonValues, find_invalid
from lakewright.landing.limits import check_record_size
from lakewright.landing.stream import read_head, whole_lines
from lakewright.landing.values import Batch, Broken, Document, RecordText
from lakewright.landing.vectors import LF, Index, count_lines, cut, line_ends, lines_at, ranges

_SAMPLE_BYTES = 1 << 16
_WHOLE_OBJECT = re.compile(rb"\{.*\}\s*")


def read_json(text: Iterator[bytes], source: Source) -> Document:
    head = read_head(text, lambda head: len(head) > _SAMPLE_BYTES)
    text = itertools.chain([head], text)
    if source.records is None and _is_line_by_line(head):
        apart = RecordText(0, _line_blocks(text), parse_lines)
        blocks = (functools.partial(parse_lines, *block) for block in apart.blocks)
        return Document(blocks, {"format": "json"}, text=apart)
    return Document(_piece_blocks(split_document(text, source.records)), {"format": "json"})


def _is_line_by_line(head: bytes) -> bool:
    """In JSON Lines a broken record ends with its line. In any other layout it breaks the whole file."""
    lines = [line for line in head[:_SAMPLE_BYTES].splitlines() if line.strip()]
    if len(head) > _SAMPLE_BYTES:
        lines = lines[:-1] or head.lstrip().split(b"\n", 1)[:-1]
    if not lines or lines[0].strip() in (b"{", b"["):
        return False
    if re.match(rb'\s*\[\s*[]{["0-9n]', lines[0]):
        return len(lines) > 1 and not lines[0].rstrip().endswith(b",") and all(map(_WHOLE_OBJECT.fullmatch, lines[1:]))
    whole = [number for number, line in enumerate(lines, 1) if _WHOLE_OBJECT.fullmatch(line)]
    if len(head) > _SAMPLE_BYTES and whole:
        lines = lines[: whole[-1]]
    if not whole:
        return False
    try:
        values = len(split_values(b"\n".join(lines)))
    except msgspec.DecodeError:
        return True
    spanning = any(line.lstrip().startswith(b"{") and not line.rstrip().endswith(b"}") for line in lines)
    return not spanning and (values == len(lines) or (len(whole) > 1 and values < 2 * len(lines)))


def _line_blocks(text: Iterator[bytes]) -> Iterator[tuple[bytes, int]]:
    line = 1
    for block in whole_lines(text):
        if not block.endswith((b"\n", b"\r")):
            check_record_size(len(block), line, "Have the sender write one record per line.")
        yield block, line
        line += count_lines(block)


def parse_lines(block: bytes, first_line: int) -> Batch:
    """Records that stand one to a line. A line that is not a JSON object is broken."""
    if (records := _plain_lines(block)) is not None:
        return _batch(records, block, first_line, [])
    fenced = np.frombuffer(b"".join((b"[", block, b"]")), np.uint8)
    breaks = np.flatnonzero(line_ends(block))
    starts = skip_spaces(fenced, np.append(0, breaks + 1) + 1, 1) - 1
    ends = skip_spaces(fenced, np.append(breaks, len(block)), -1)
    numbers = np.flatnonzero(starts < ends)
    starts, ends, data = starts[numbers], ends[numbers], fenced[1:-1]
    bad = (data[starts] != OBJECT) | (data[ends - 1] != CLOSE_OBJECT)
    # An indented object just after a broken line is more likely a part of that record than a record.
    bad[1:] |= bad[:-1] & (starts[1:] > breaks[numbers[1:] - 1] + 1) & (data[ends[:-1] - 1] != CLOSE_OBJECT)
    clean = _blank(block, starts[bad], ends[bad])
    if (invalid := find_invalid(clean, starts[~bad], ends[~bad], one_each=False)).any():
        bad[np.flatnonzero(~bad)[invalid]] = True
        clean = _blank(block, starts[bad], ends[bad])
    tape = Tape(clean)
    broken = Broken(first_line + numbers[bad], cut(data, starts[bad], ends[bad]), "is not a whole, valid JSON object")
    return _batch(JsonValues.after(tape, tape.roots()), block, first_line, [broken] if bad.any() else [])


def _plain_lines(block: bytes) -> JsonValues | None:
    """The records, if the block is valid and a new object starts each of its lines."""
    try:
        count = len(split_values(block))
    except msgspec.DecodeError:
        return None
    tape = Tape(block)
    records = JsonValues.after(tape, tape.roots())
    starts_line = tape.data.take(records.starts[1:] - 1) == LF
    lines = count_lines(block) + (not block.endswith(b"\n"))
    return (
        records
        if count == len(records) == lines and starts_line.all() and (records.first_bytes == OBJECT).all()
        else None
    )


def _blank(block: bytes, starts: Index, ends: Index) -> bytes:
    if not len(starts):
        return block
    data = np.frombuffer(block, np.uint8).copy()
    data[ranges(starts, ends - starts)] = SPACE
    return data.tobytes()


def _piece_blocks(pieces: Iterator[Piece]) -> Iterator[Callable[[], Batch]]:
    number = 1
    for piece in pieces:
        yield functools.partial(_parse_piece, piece, number)
        number += piece.records


def _parse_piece(piece: Piece, number: int) -> Batch:
    try:
        values = split_values(b"[%b]" % piece.text if piece.listed else piece.text)
    except msgspec.DecodeError as error:
        cause, _, place = str(error).removeprefix("JSON is malformed: ").partition(" (byte ")
        line = piece.line + count_lines(piece.text[: int(place[:-1]) - piece.listed if place else None])
        raise HeldError(f"line {line}: the JSON is broken ({cause}). Have the file sent again.") from None
    if not piece.listed and len(values) != piece.records:
        raise HeldError(
            f"line {piece.line} or later: a bare value stands between the records. Have the file sent again."
        )
    tape = Tape(piece.text)
    tokens = tape.children(np.zeros(1, np.int64))[1] if piece.listed else tape.roots()
    batch = _batch(JsonValues.after(tape, tokens), piece.text, piece.line, [])
    return dataclasses.replace(batch, numbers=lambda: np.arange(number, number + len(tokens)))


def _batch(records: JsonValues, block: bytes, first_line: int, broken: list[Broken]) -> Batch:
    lines = functools.cache(lambda: lines_at(block, records.starts - 1, first_line))
    return Batch(records, lines, lambda rows: records.take(rows).json(), broken)
