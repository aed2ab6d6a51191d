"""A folder on a disk or an object store, through Arrow's file systems."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.fs as pafs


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

    def __truediv__(self, path: str) -> Folder:
        return Folder(f"{self.url}/{path}", self.options)

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @cached_property
    def filesystem(self) -> pafs.FileSystem:
        return pafs.LocalFileSystem()

    def locate(self, path: str) -> str:
        """The path as `filesystem` knows it. An absolute path or a URL stands for itself."""
        full = path if path.startswith("/") or "://" in path else f"{self.url}/{path}"
        return full.split("://", 1)[-1]

    def list(self, under: str = "") -> list[StoredFile]:
        """Every file below, at any depth; none if the folder is missing."""
        selector = pafs.FileSelector(self.locate(under).rstrip("/"), recursive=True, allow_not_found=True)
        start = len(self.locate(""))
        found = self.filesystem.get_file_info(selector)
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

    def delete(self, path: str) -> None:
        """Remove a file if it is there."""
        with contextlib.suppress(FileNotFoundError):
            self.filesystem.delete_file(self.locate(path))


def sync(path: Path) -> None:
    """Push a local file, or a folder's entries, to the disk."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
