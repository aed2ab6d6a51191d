"""Data file names. They tell, with no file opened, which files were ordered together and by what."""

from __future__ import annotations

import re
import secrets
import time
from typing import NamedTuple

import xxhash

from lakewright.layout.model import Layout

_NAME = re.compile(r"(?:^|/)part-([0-9a-f]{28})-([0-9a-f]{8})-[0-9]+\.zstd\.parquet$")


class Batch(NamedTuple):
    """The files of one write."""

    id: str
    """Unique; later batches sort after earlier ones."""
    order: str
    """The `order_mark` of the layout that they were written under."""

    def file_name(self, number: int) -> str:
        return f"part-{self.id}-{self.order}-{number:06}.zstd.parquet"


def new_batch(layout: Layout) -> Batch:
    return Batch(f"{time.time_ns():016x}{secrets.token_hex(6)}", order_mark(layout))


def batch_of(path: str) -> Batch | None:
    """None for another writer's file."""
    return Batch(*match.groups()) if (match := _NAME.search(path)) else None


def order_mark(layout: Layout) -> str:
    return xxhash.xxh32_hexdigest(f"{','.join(layout.sort_by)};{','.join(layout.zorder_by)}".encode())
