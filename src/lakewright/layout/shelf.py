"""Where rows wait to be written: in memory while there is room, and then on disk."""

from __future__ import annotations

import mmap
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from lakewright.errors import StorageError

_SPILL_FILE_BYTES = 256 << 20
_BYTES_PER_ARRAY = 600


class _SpillFile:
    """Arrow IPC streams end to end. The file has no name, so not even a killed process leaves it behind."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="lakewright-")  # noqa: SIM115 - lives as long as its blocks
        self.close = weakref.finalize(self, self._file.raw.close)
        self.size = 0

    def append(self, table: pa.Table) -> int:
        start = self.size
        with pa.ipc.new_stream(self._file, table.schema) as stream:
            stream.write_table(table)
        self._file.flush()
        self.size = self._file.tell()
        return start

    def map(self, start: int) -> pa.Table:
        mapped = pa.py_buffer(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ))
        return pa.ipc.open_stream(mapped.slice(start)).read_all()


class Block:
    """Rows on a shelf. Their room is free again as soon as nothing refers to the block."""

    def __init__(self, table: pa.Table) -> None:
        self.place: pa.Table | tuple[_SpillFile, int] = table

    def read(self, start: int, stop: int, columns: Sequence[str] | None = None) -> pa.Table:
        place = self.place
        table = place[0].map(place[1]) if isinstance(place, tuple) else place
        table = (table if columns is None else table.select(columns)).slice(start, stop - start)
        # Mapped pages count as the process's memory, and a slice would keep more of them than its own.
        return copy(table) if isinstance(place, tuple) else table


class Piece(NamedTuple):
    block: Block
    start: int
    stop: int
    weight: int
    """The memory that it takes to sort these rows."""

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        return self.block.read(self.start, self.stop, columns)


class Shelf:
    """Safe to use from many threads."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.spilled = False
        self.peak = 0
        self._held = 0
        self._freed: deque[int] = deque()
        self._lock = threading.Lock()
        self._in_memory: weakref.WeakKeyDictionary[Block, weakref.finalize[[int], Block]] = weakref.WeakKeyDictionary()
        self._files: weakref.WeakSet[_SpillFile] = weakref.WeakSet()
        self._idle_files: list[_SpillFile] = []

    @property
    def held(self) -> int:
        with self._lock:
            while self._freed:
                self._held -= self._freed.pop()
            return self._held

    @property
    def is_roomy(self) -> bool:
        return self.held < self.limit // 4

    def put(self, table: pa.Table) -> Block:
        """`table` must be in one chunk, and own its buffers."""
        block, size = Block(table), table.get_total_buffer_size() + _BYTES_PER_ARRAY * table.num_columns
        self.peak = max(self.peak, self.held + size)
        if self.held + size > self.limit:
            self._spill(block)
            return block
        with self._lock:
            self._held += size
            self._in_memory[block] = weakref.finalize(block, self._freed.append, size)
        return block

    def shrink(self, limit: int) -> None:
        """Lower the limit, and spill down to it. Not while other threads use the shelf."""
        self.limit = limit
        for block in list(self._in_memory):
            if self.held > limit:
                self._spill(block)
                self._in_memory.pop(block)()

    def close(self) -> None:
        for file in list(self._files):
            file.close()

    def _spill(self, block: Block) -> None:
        self.spilled = True
        try:
            with self._lock:
                file = self._idle_files.pop() if self._idle_files else _SpillFile()
                self._files.add(file)
            block.place = file, file.append(block.place)
        except OSError as error:
            raise StorageError(
                f"Rows beyond `memory_limit` could not be set aside in {tempfile.gettempdir()}: {error}. "
                "Free some space there, point TMPDIR at a larger disk, or raise `memory_limit`."
            ) from error
        if file.size < _SPILL_FILE_BYTES:
            self._idle_files.append(file)


def copy(table: pa.Table) -> pa.Table:
    """The same rows in buffers of their own."""
    copied = pa.concat_batches(table.to_batches())
    for number, type_ in enumerate(table.schema.types):
        if isinstance(type_, pa.DictionaryType):
            # Joining shares a dictionary instead of copying it.
            array = copied.column(number)
            own = pa.DictionaryArray.from_arrays(array.indices, pa.concat_arrays([array.dictionary]), safe=False)
            copied = copied.set_column(number, table.field(number), own)
    return pa.Table.from_batches([copied])
