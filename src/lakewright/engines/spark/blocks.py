"""Rows on their way between tasks: Arrow IPC blocks, each with its place in the order of arrival."""

from __future__ import annotations

import pyarrow as pa

from lakewright.layout.align import arrays_of
from lakewright.layout.packing import tighten

_BLOCK_BITS = 24
_POSITION_BYTES = 8


def position_of(source: int, block: int) -> int:
    return source << _BLOCK_BITS | block


def source_at(position: int) -> int:
    return position >> _BLOCK_BITS


def encode(position: int, rows: pa.Table) -> pa.Buffer:
    rows = pa.Table.from_arrays([tighten(array) for array in arrays_of(rows)], rows.column_names)

    def write(sink: pa.NativeFile) -> int:
        sink.write(position.to_bytes(_POSITION_BYTES))
        with pa.ipc.new_stream(sink, rows.schema) as stream:
            stream.write_table(rows)
        return int(sink.tell())

    # Measuring first copies nothing, and saves a buffer that grows by copying.
    block = pa.allocate_buffer(write(pa.MockOutputStream()))
    write(pa.FixedSizeBufferWriter(block))
    return block


def decode(block: bytes) -> tuple[int, pa.Table]:
    rows = pa.ipc.open_stream(pa.py_buffer(block).slice(_POSITION_BYTES)).read_all()
    return int.from_bytes(block[:_POSITION_BYTES]), rows
