"""The shape of the records: which fields there are at each depth, and which objects are really maps."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from lakewright.authoring.drafting.leaf import Leaf, TypedLeaf
from lakewright.contract.names import loose
from lakewright.contract.types import MAX_DEPTH
from lakewright.errors import HeldError
from lakewright.landing.arrow_values import ArrowValues
from lakewright.landing.json_tape import ARRAY, OBJECT
from lakewright.landing.json_values import JsonValues, parse_cells
from lakewright.landing.values import Member, Values
from lakewright.landing.vectors import text_bytes

Path = tuple[str | None, ...]
"""Field names; None stands for the elements of an array or the values of a map."""

_MOST_FIELDS = 300
_DATA_AS_KEY = re.compile(r"[0-9]|.*[0-9]{3}|.*[/@]|[0-9a-f]{8}-")
_BAGS = ("attributes", "attrs", "labels", "tags", "headers", "params", "parameters", "metadata", "props", "extra")


@dataclass
class Node:
    """All that was seen at one place in the records."""

    path: Path
    maps: set[Path]
    """The places to read as maps. Shared by all nodes; when it grows, the files must be read again."""
    typed: bool
    spellings: list[str] = field(default_factory=list)
    seen: int = 0
    objects: int = 0
    arrays: int = 0
    repeats: int = 0
    """Objects that have one key twice."""
    leaf: Leaf = field(default_factory=Leaf)
    typed_leaf: TypedLeaf = field(default_factory=TypedLeaf)
    fields: list[Node] = field(default_factory=list)
    inner: Node | None = None
    key: Node | None = None
    """Only for a typed map."""
    _by_spelling: dict[str, Node] = field(default_factory=dict)
    _by_loose_name: dict[str, Node] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        """`mixed` where no one nested type holds all the values."""
        kinds = [
            *(["map" if self.path in self.maps or self.key else "struct"] if self.objects else []),
            *(["array"] if self.arrays else []),
            *(["leaf"] if self.leaf.count or self.typed_leaf.column else []),
        ]
        too_deep = len(self.path) >= MAX_DEPTH and kinds != ["leaf"]
        return "mixed" if len(kinds) > 1 or self.repeats or too_deep else kinds[0] if kinds else "leaf"

    def observe(self, values: Values) -> None:
        self.seen += len(values)
        if self.path and self.kind == "mixed" and not self.typed:
            return
        if isinstance(values, JsonValues):
            self._observe_json(values)
        elif isinstance(values, ArrowValues) and self.typed:
            self._observe_typed(values)
        else:
            self._observe_cells(values.scalars().array)

    def _observe_json(self, values: JsonValues) -> None:
        objects, arrays = values.first_bytes == OBJECT, values.first_bytes == ARRAY
        if objects.any():
            self._observe_objects(values, int(objects.sum()))
        if arrays.any():
            self.arrays += int(arrays.sum())
            self._inner().observe(values.items().items)
        if (single := ~objects & ~arrays).any():
            self.leaf.observe((values if single.all() else values.take(np.flatnonzero(single))).scalars())

    def _observe_cells(self, cells: pa.Array) -> None:
        """A CSV cell may hold JSON."""
        data, offsets = text_bytes(cells)
        if not self.leaf.count and len(data) and np.isin(data.take(offsets[:-1], mode="clip"), (OBJECT, ARRAY)).any():
            rows, parsed = parse_cells(cells)
            self._observe_json(parsed)
            cells = cells.take(np.delete(np.arange(len(cells)), rows))
        self.leaf.observe(ArrowValues(cells).scalars())

    def _observe_typed(self, values: ArrowValues) -> None:
        if pa.types.is_struct(values.array.type):
            self.objects += 1
            self.observe_members(values.members()[1])
        elif pa.types.is_map(values.array.type):
            self.objects += 1
            _, _, items, keys = values.entries()
            self.key = self.key or Node((*self.path, None), self.maps, typed=True)
            self.key.observe(keys or ArrowValues(pa.nulls(0)))
            self._inner().observe(items)
        elif pa.types.is_nested(values.array.type):
            self.arrays += 1
            self._inner().observe(values.items().items)
        else:
            self.typed_leaf.observe(values.array)

    def _observe_objects(self, values: JsonValues, count: int) -> None:
        self.objects += count
        if self.path in self.maps:
            return self._inner().observe(values.entries().items)
        try:
            members = values.members()[1]
        except HeldError:
            return self.maps.add(self.path)
        if len(self._by_spelling.keys() | {member.name for member in members}) > _MOST_FIELDS:
            return self.maps.add(self.path)
        return self.observe_members(members)

    def observe_members(self, members: Sequence[Member]) -> None:
        taken: dict[int, Member] = {}
        for member in sorted(members, key=lambda member: member.name not in self._by_spelling):
            if member.rows is not None:
                self.repeats += int((member.rows[1:] == member.rows[:-1]).sum())
            node = self._by_spelling.get(member.name) or self._field_for(member, taken)
            taken[id(node)] = member
            node.observe(member.values)

    def _field_for(self, member: Member, taken: dict[int, Member]) -> Node:
        """`Order ID` and `order_id` are one field, unless a record has both."""
        node = self._by_loose_name.get(loose(member.name))
        if node and (rival := taken.get(id(node))):
            apart = rival.rows is not None and member.rows is not None and not np.isin(member.rows, rival.rows).any()
            node = node if apart else None
        if node is None:
            self.fields.append(node := Node((*self.path, member.name), self.maps, self.typed))
            self._by_loose_name.setdefault(loose(member.name), node)
        node.spellings.append(member.name)
        self._by_spelling[member.name] = node
        return node

    def _inner(self) -> Node:
        self.inner = self.inner or Node((*self.path, None), self.maps, self.typed)
        return self.inner

    def walk(self) -> list[Node]:
        """This node, and those below it that get a type of their own, each with all its values tried."""
        self.leaf.settle()
        below = self.fields if self.kind == "struct" or not self.path else [self.inner] if self.inner else []
        if self.path and self.kind == "mixed":
            below = []
        return [self, *(node for child in below for node in child.walk())]

    def mark_maps(self) -> None:
        """Note the objects whose keys are data rather than names."""
        for node in self.walk():
            if node.path and not node.typed and node.kind == "struct" and node.fields and node._keys_vary():
                self.maps.add(node.path)

    def _keys_vary(self) -> bool:
        if len({node.kind for node in self.fields}) > 1:
            return False
        filled = sum(node.seen for node in self.fields) / (self.objects * len(self.fields))
        as_data = sum(bool(_DATA_AS_KEY.match(node.spellings[0])) for node in self.fields) > len(self.fields) / 2
        named_so = loose(self.path[-1] or "").endswith(_BAGS)
        return as_data or (named_so and filled < 1) or (len(self.fields) >= 4 and filled <= 0.5)
