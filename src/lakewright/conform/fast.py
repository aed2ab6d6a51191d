"""The fast path: Arrow's own casts, on the values for which they are exact. The rest come back null."""

import contextlib

import numpy as np
import pyarrow as pa

from lakewright.landing.vectors import Index, Mask, matches, only, owners, text_bytes

_PROBE = 16


def try_cast(text: pa.Array, type_: pa.DataType, pattern: str) -> pa.Array:
    """Cast all the text, or failing that, the values that match the pattern."""
    with contextlib.suppress(pa.ArrowInvalid):
        # Arrow goes on after an error, and errors are slow: look at a few values before the whole.
        if len(text) > 512 * _PROBE:
            text[:_PROBE].cast(type_)
        return text.cast(type_)
    with contextlib.suppress(pa.ArrowInvalid):
        return only(text, matches(text, pattern)).cast(type_)
    return pa.nulls(len(text), type_)


def within(text: pa.Array, lowest: str, highest: str) -> Mask:
    """The values that have no character outside a range."""
    data, offsets = text_bytes(text)
    inside = np.ones(len(text), bool)
    if len(data) and (data.min() < ord(lowest) or data.max() > ord(highest)):
        inside[owners(offsets, np.flatnonzero((data < ord(lowest)) | (data > ord(highest))))] = False
    return inside


def lengths(text: pa.Array) -> Index:
    return np.diff(text_bytes(text)[1])
