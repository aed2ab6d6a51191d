"""A landing file's bytes: hashed as they are read, unpacked, and decoded to UTF-8."""

from __future__ import annotations

import codecs
import io
import itertools
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa
import xxhash

from lakewright.contract.globs import CODECS as CODECS
from lakewright.errors import HeldError
from lakewright.landing import limits
from lakewright.landing.vectors import count_lines
from lakewright.storage import Folder

_PACKINGS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"PK\x03\x04": "a zip or a spreadsheet"}
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)


class HashedFile(io.RawIOBase):
    """The first `size` bytes of a file, so that what is appended during the read waits for the next run."""

    def __init__(self, file: pa.NativeFile, size: int) -> None:
        self.file = file
        self.size = size
        self.position = 0
        self.hasher = xxhash.xxh3_128()
        self.failure: OSError | None = None

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1, /) -> bytes:
        left = self.size - self.position
        try:
            data: bytes = self.file.read_at(left if size < 0 else min(size, left), self.position) if left else b""
        except OSError as error:
            self.failure = error
            raise
        self.position += len(data)
        self.hasher.update(data)
        return data

    def digest(self) -> str:
        """The hash of the whole, reading what is left."""
        while self.read(limits.BLOCK_BYTES):
            pass
        return self.hasher.hexdigest()


def hash_file(folder: Folder, path: str, size: int) -> str:
    """The hash of a file's first `size` bytes."""
    with folder.open(path) as file:
        return HashedFile(file, size).digest()


def unpack(file: HashedFile, name: str) -> tuple[str, Iterator[bytes]]:
    """The name of what is inside the file, and its bytes in blocks."""
    path = PurePosixPath(name)
    codec = CODECS.get(path.suffix.lower())
    if codec is None:
        return name, iter(lambda: file.read(limits.BLOCK_BYTES), b"")
    if codec != "zip":
        return path.stem, _inflate(pa.CompressedInputStream(pa.PythonFile(file, "r"), codec), file, codec)
    try:
        archive = zipfile.ZipFile(file.file)
        inside = [
            member
            for member in archive.infolist()
            if not member.is_dir()
            and not any(part[0] == "." or part == "__MACOSX" for part in PurePosixPath(member.filename).parts)
        ]
        if len(inside) != 1:
            raise HeldError(f"the zip holds {len(inside)} files, not one. Unpack it into the landing folder.")
        return inside[0].filename, _inflate(archive.open(inside[0]), file, codec)
    except (zipfile.BadZipFile, RuntimeError, TypeError, ValueError) as error:
        raise _damaged(codec, error) from None


def _damaged(codec: str, error: Exception) -> HeldError:
    return HeldError(f"the {codec} data is cut short or damaged ({error}). Have the file sent again.")


def _inflate(stream: Any, file: HashedFile, codec: str) -> Iterator[bytes]:
    total = 0
    try:
        while block := stream.read(limits.BLOCK_BYTES):
            total += len(block)
            limits.check_expansion(file.size, total)
            yield block
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, pa.ArrowInvalid) as error:
        raise file.failure or _damaged(codec, error) from None


def read_head(text: Iterator[bytes], enough: Callable[[bytes], bool]) -> bytes:
    """The first blocks as one, until there is enough of them, or more than any record may have."""
    head = next(text, b"")
    while not enough(head) and len(head) <= limits.MAX_RECORD_BYTES and (more := next(text, b"")):
        head += more
    return head


def whole_lines(text: Iterator[bytes]) -> Iterator[bytes]:
    """The text in blocks that end with a line, but for the last one and one that is longer than any record may be."""
    carried = b""
    for more in text:
        last_line_feed = more.rfind(b"\n")
        if size := max(last_line_feed, more.rfind(b"\r", last_line_feed + 1)) + 1:
            yield b"".join((carried, memoryview(more)[:size]))
            carried = b""
        carried += more[size:]
        if len(carried) > limits.MAX_RECORD_BYTES:
            yield carried
            carried = b""
    if carried:
        yield carried


def to_utf8(blocks: Iterator[bytes], encoding: str | None) -> Iterator[bytes]:
    """Blocks of valid UTF-8 without a byte-order mark. None is empty, and none ends inside a CRLF."""
    first = next(blocks, b"")
    mark, encoding = next((each for each in _MARKS if first.startswith(each[0])), (b"", encoding or "utf-8"))
    if packing := next((name for magic, name in _PACKINGS.items() if first.startswith(magic)), None):
        raise HeldError(
            f"the file is {packing}, not text. Give it its true extension, or have it saved as CSV or JSON."
        )
    decoder = codecs.getincrementaldecoder(encoding)()
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    before, pending = 0, b""
    for block in itertools.chain(filter(None, [first[len(mark) :]]), blocks, [b""]):
        last = not block
        if not (is_utf8 and block.isascii() and not decoder.getstate()[0]):
            try:
                block = decoder.decode(block, final=last).encode()
            except UnicodeError as error:
                raise _undecodable(error, encoding, before) from None
        block, pending = pending + block, b""
        if block.endswith(b"\r") and not last:
            block, pending = block[:-1], b"\r"
        if block:
            yield block
            before += len(block)


def _undecodable(error: UnicodeError, encoding: str, before: int) -> HeldError:
    """Past the first block the place is given by its text, since counting lines would slow every file."""
    found = "the file is"
    if isinstance(error, UnicodeDecodeError):
        read = error.object[: error.start].decode(error.encoding, "replace")
        place = f"line {1 + count_lines(read.encode())}"
        if before:
            place = f"at {(before + error.start) / 1e6:.1f} MB, after {read[-60:]!r}"
        found = f"{place}: the byte 0x{error.object[error.start]:02X} is"
    return HeldError(
        f"{found} not {encoding} text. Have the file saved as UTF-8 with a byte-order mark (Excel's CSV UTF-8). Only "
        "if every file of this feed is written this way, set `source.encoding` (Excel on Windows saves cp1252; "
        "utf-16-le needs no byte-order mark): it would garble the files that are UTF-8."
    )
