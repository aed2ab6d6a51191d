"""Which paths under the landing folder a glob stands for."""

import re

CODECS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2", ".zip": "zip"}
_PART = re.compile(r"(?<![^/])\*\*/|\*+|\?|\[!?[^]/]+\]|\{[^{}]*,[^{}]*\}|.", re.DOTALL)


def glob_regex(glob: str) -> re.Pattern[str]:
    """Folders and names match in their own case, the extension in any, and a compressed file as its content."""
    parts: list[str] = _PART.findall(glob)
    name = max((at + 1 for at, part in enumerate(parts) if part.endswith("/")), default=0)
    dot = next((at for at in range(name, len(parts)) if parts[at] == "."), len(parts))
    translated = [".*" if part == "**" and at == len(parts) - 1 else _translate(part) for at, part in enumerate(parts)]
    stem, extension, packed = "".join(translated[:dot]), "".join(translated[dot:]), "|".join(map(re.escape, CODECS))
    try:
        return re.compile(f"{stem}(?i:{extension}(?:{packed})?)", re.DOTALL)
    except re.error as error:
        raise ValueError(f"{glob!r} is no glob: {error.msg}") from None


def _translate(part: str) -> str:
    if part[0] == "*":
        return "(?:.*/)?" if part == "**/" else "[^/]*"
    if len(part) == 1:
        return "[^/]" if part == "?" else re.escape(part)
    if part[0] == "[":
        members = re.escape(part[1:-1].removeprefix("!")).replace(r"\-", "-")
        return f"[{'^/' if part[1] == '!' else ''}{members}]"
    return f"(?:{'|'.join(''.join(map(_translate, _PART.findall(each))) for each in part[1:-1].split(','))})"
