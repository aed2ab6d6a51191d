"""HTML in which every string is text, unless `tag` made it."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class Markup:
    html: str


Content: TypeAlias = "Markup | str | Iterable[Content] | None"


def tag(selector: str, *content: Content, **attributes: str | float) -> Markup:
    """`selector` is the element's name and its classes, as in `span.badge.good`."""
    name, *classes = selector.split(".")
    pairs = ({"class": " ".join(classes)} if classes else {}) | attributes
    values = {key: f"{value:.2f}" if isinstance(value, float) else str(value) for key, value in pairs.items()}
    listed = "".join(f' {key.replace("_", "-")}="{_escaped(value)}"' for key, value in values.items())
    return Markup(f"<{name}{listed}>" + ("" if name == "meta" else f"{_joined(content)}</{name}>"))


def _joined(content: Content) -> str:
    if isinstance(content, Markup):
        return content.html
    return _escaped(content) if isinstance(content, str) else "".join(map(_joined, content or ()))


def _escaped(text: str) -> str:
    return html.escape(_UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text))
