"""A folder on a disk or an object store, through Arrow's file systems."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import stat
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.fs as pafs

from lakewright import stores

_LOCAL = pafs.LocalFileSystem()
_FILE_SCHEME = re.compile("^file:(//(?=/))?")


class StoredFile(NamedTuple):
    path: str
    size: int
    mtime_ns: int


@dataclass(frozen=True)
class Folder:
    """Paths are literal, use `/`, and are relative to the folder. Pickles, so that tasks can carry it."""

    url: str
    """An absolute local path, or a URL."""
    options: Mapping[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def at(cls, location: str, options: Mapping[str, str]) -> Folder:
        """From a location as table metadata spells it, perhaps with `file:`."""
        return cls(_FILE_SCHEME.sub("", location).rstrip("/"), options)

    def __truediv__(self, path: str) -> Folder:
        return Folder(f"{self.url}/{path}", self.options)

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def filesystem(self) -> pafs.FileSystem:
        return _LOCAL if self.is_local else stores.filesystem(self.url, self.options)

    def absolute(self, path: str) -> str:
        """The whole path or URL. An absolute path or a URL stands for itself."""
        return path if path.startswith("/") or "://" in path else f"{self.url}/{path}"

    def relative(self, location: str) -> str:
        """The inverse of `absolute`, for any spelling of the scheme. A location elsewhere stays whole."""
        location = _FILE_SCHEME.sub("", location)
        here, there = self.locate(""), self.locate(location)
        return there.removeprefix(here) if there.startswith(here) else location

    def locate(self, path: str) -> str:
        """The path as `filesystem` knows it. An absolute path or a URL stands for itself."""
        full = self.absolute(path)
        return full if full.startswith("/") or "://" not in full else stores.store_path(full)

    def list(self, under: str = "") -> list[StoredFile]:
        """Every file below, at any depth and through symbolic links; none if the folder is missing."""
        top, start = self.locate(under).rstrip("/"), len(self.locate(""))
        if self.is_local:
            return [StoredFile(path[start:], info.st_size, info.st_mtime_ns) for path, info in _walk(top, ())]
        found = self.filesystem.get_file_info(pafs.FileSelector(top, recursive=True, allow_not_found=True))
        return [StoredFile(info.path[start:], info.size, info.mtime_ns) for info in found if info.is_file]

    def stat(self, path: str) -> StoredFile | None:
        info = self.filesystem.get_file_info(self.locate(path))
        return StoredFile(path, info.size, info.mtime_ns) if info.is_file else None

    def open(self, path: str) -> pa.NativeFile:
        """Open for random access. Never decompresses."""
        return self.filesystem.open_input_file(self.locate(path))

    def read(self, path: str) -> bytes:
        with self.open(path) as file:
            data: bytes = file.read()
            return data

    @contextlib.contextmanager
    def create(self, path: str) -> Iterator[pa.NativeFile]:
        """Write a new file. It has reached the disk when the block ends, and is gone if the block fails."""
        target = self.locate(path)
        fresh = [parent for parent in Path(target).parents if not parent.exists()] if self.is_local else []
        if fresh:
            fresh[0].mkdir(parents=True, exist_ok=True)
        try:
            with self.filesystem.open_output_stream(target, compression=None) as file:
                yield file
            if self.is_local:
                for changed in (Path(target), Path(target).parent, *(parent.parent for parent in fresh)):
                    sync(changed)
        except BaseException:
            with contextlib.suppress(OSError):
                self.delete(path)
            raise

    def write(self, path: str, data: bytes | pa.Buffer) -> None:
        with self.create(path) as file:
            file.write(data)

    def replace(self, path: str, data: bytes) -> None:
        """Write a file that may exist, so that a reader sees the old bytes or the new ones."""
        if not self.is_local:
            return self.write(path, data)
        draft = f"{path}.{uuid.uuid4().hex}.tmp"
        self.write(draft, data)
        Path(self.locate(draft)).replace(self.locate(path))
        return None

    def delete(self, path: str) -> None:
        """Remove a file if it is there."""
        with contextlib.suppress(FileNotFoundError):
            self.filesystem.delete_file(self.locate(path))


def _walk(folder: str, above: tuple[tuple[int, int], ...]) -> Iterator[tuple[str, os.stat_result]]:
    """Passes over what vanishes meanwhile, broken links, and links back to a folder above."""
    try:
        here = Path(folder).stat()
        with os.scandir(folder) as scan:
            entries = [*scan]
    except (FileNotFoundError, NotADirectoryError):
        return
    if (identity := (here.st_dev, here.st_ino)) in above:
        return
    for entry in entries:
        try:
            info = entry.stat()
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                continue
            raise
        if stat.S_ISREG(info.st_mode):
            yield f"{folder}/{entry.name}", info
        elif stat.S_ISDIR(info.st_mode):
            yield from _walk(f"{folder}/{entry.name}", (*above, identity))


def sync(path: Path) -> None:
    """Push a local file, or a folder's entries, to the disk."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
