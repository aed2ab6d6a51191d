"""A write task: sort, write and audit the rows that Spark brings."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from lakewright.engines.spark.blocks import decode
from lakewright.layout.arrange import Arranger
from lakewright.layout.model import DataFile, Layout
from lakewright.layout.names import Batch, batch_of
from lakewright.storage import Folder


def write(
    layout: Layout, batch: Batch, memory_limit: int, task: int, attempt: int, blocks: Iterable[bytes]
) -> list[DataFile]:
    """No two attempts share a file name, and only the files of the one whose result Spark takes are committed."""
    folder = _AttemptFolder(layout.folder.url, layout.folder.options, batch=batch, mark=f"1{task:06}{attempt:012}")
    with Arranger(dataclasses.replace(layout, folder=folder), memory_limit, 1) as arranger:
        for block in blocks:
            position, rows = decode(block)
            arranger.add(rows, position)
        with ThreadPoolExecutor(1) as pool:
            return [dataclasses.replace(file, path=folder.rename(file.path)) for file in arranger.write(pool)]


def delete_batch(layout: Layout, batch: Batch) -> None:
    """What stays behind, such as the file of a task that is slow to stop, is in no commit, and vacuum finds it."""
    with contextlib.suppress(OSError):
        for file in layout.folder.list(layout.data_prefix):
            if batch_of(file.path) == batch:
                layout.folder.delete(file.path)


@dataclass(frozen=True, kw_only=True)
class _AttemptFolder(Folder):
    """Puts each task's files into one batch, which is how `optimize` knows that they were ordered together."""

    batch: Batch
    mark: str

    def rename(self, path: str) -> str:
        folder, _, name = path.rpartition("part-")
        number = name.rpartition("-")[2].partition(".")[0]
        return folder + self.batch.file_name(int(self.mark + number))

    def locate(self, path: str) -> str:
        return super().locate(self.rename(path) if batch_of(path) else path)
