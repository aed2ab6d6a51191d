"""Find the array of records in a JSON envelope, from the start of the file alone."""

import json
import re
from collections import Counter

import numpy as np

from lakewright.landing.json_tape import find_backslashes, find_structure

_MOST_TOKENS = 50_000
_USUAL = ("data", "results", "result", "records", "features", "rows", "value", "hits", "entries", "objects", "docs")
_RECORD_KEY = re.compile(r"(?<!request_)(?<!request)(?<!trace_)(?<!batch_)((?<![a-zA-Z])id|Id|ID)$")


def find_records(head: bytes) -> str | None:
    """The dotted path to the longest array of objects, unless the document looks like a record itself."""
    if not head.lstrip().startswith(b"{"):
        return None
    positions = find_structure(np.frombuffer(head, np.uint8), find_backslashes(head))[:_MOST_TOKENS].tolist()
    stack: list[str | None] = []
    counts, top_keys, previous, alone = Counter[tuple[str, ...]](), [], 0, False
    for at in positions:
        token = head[at : at + 1]
        if token == b"{" and stack[-1:] == [None] and None not in stack[:-1]:
            counts[tuple(map(str, stack[:-1]))] += 1
        if token in b"{[":
            stack.append("" if token == b"{" else None)
        elif token == b":" and stack[-1] is not None:
            stack[-1] = _key(head[previous + 1 : at])
            top_keys += stack if len(stack) == 1 else []
        elif token in b"}]" and (stack.pop(), not stack)[1]:
            alone = not head[at + 1 :].strip()
            break
        previous = at
    paths = [path for path, _ in counts.most_common() if all(key and "." not in key for key in path)]
    if not paths:
        return None
    is_record = any(_RECORD_KEY.search(key or "") for key in top_keys)
    usual = paths[0][-1].lower() in _USUAL
    return ".".join(paths[0]) if stack or (alone and (usual or not is_record)) or (usual and not is_record) else None


def _key(text: bytes) -> str:
    try:
        return str(json.loads(text))
    except ValueError:
        return ""
