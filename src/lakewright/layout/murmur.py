"""Iceberg's bucket hash, 32-bit Murmur3 with seed 0, of a whole array at once."""

from __future__ import annotations

import mmh3
import numpy as np
import pyarrow as pa

from lakewright.landing.vectors import Index, text_bytes
from lakewright.layout.buffers import halves, integers, is_text

_LONG_TEXT = 256


def murmur3(array: pa.Array) -> Index:
    """Whatever stands under a null is hashed too."""
    if is_text(array.type):
        data, bounds = text_bytes(array)
        return _of_bytes(data, bounds[:-1], np.diff(bounds))
    if pa.types.is_decimal(array.type):
        return _of_decimals(array.cast(pa.decimal128(38, array.type.scale)))
    blocks = integers(array).astype(np.int64).view(np.uint32)
    return _finish(_absorb(_absorb(np.zeros(len(array), np.uint32), blocks[0::2]), blocks[1::2]), 8)


def _of_decimals(array: pa.Array) -> Index:
    """Hashes the fewest big-endian bytes that hold each unscaled value with its sign."""
    data = np.ascontiguousarray(halves(array).view(np.uint8)[:, ::-1])
    only_sign = data[:, :-1].view(np.int8) == data[:, 1:].view(np.int8) >> 7
    skipped = np.logical_and.accumulate(only_sign, axis=1).sum(axis=1)
    return _of_bytes(data.ravel(), 16 * np.arange(len(array)) + skipped, 16 - skipped)


def _of_bytes(data: Index, starts: Index, lengths: Index) -> Index:
    padded = np.concatenate([data, np.zeros(4, np.uint8)])
    block_at = np.ndarray(len(data) + 1, np.uint32, padded.data, strides=(1,))
    state = np.zeros(len(starts), np.uint32)
    rows, done = np.flatnonzero(lengths <= _LONG_TEXT), 0
    while len(rows := rows[lengths[rows] >= done + 4]):
        state[rows] = _absorb(state[rows], block_at[starts[rows] + done])
        done += 4
    tail = block_at[starts + (lengths & ~3)] & ((1 << 8 * (lengths & 3)) - 1).astype(np.uint32)
    hashes = _finish(state ^ _scramble(tail), lengths.astype(np.uint32))
    # One call for each long value is cheaper than one pass for every four of its bytes.
    for row in np.flatnonzero(lengths > _LONG_TEXT):
        hashes[row] = mmh3.hash(data[starts[row] : starts[row] + lengths[row]].tobytes(), signed=False)
    return hashes


def _rotate(values: Index, bits: int) -> Index:
    rotated = values << bits
    rotated |= values >> 32 - bits
    return rotated


def _scramble(block: Index) -> Index:
    scrambled = _rotate(block * 0xCC9E2D51, 15)
    scrambled *= 0x1B873593
    return scrambled


def _absorb(state: Index, block: Index) -> Index:
    state = _rotate(state ^ _scramble(block), 13)
    state *= 5
    state += 0xE6546B64
    return state


def _finish(state: Index, length: Index | int) -> Index:
    state ^= length
    for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        state ^= state >> shift
        state *= multiplier
    state ^= state >> 16
    return state
