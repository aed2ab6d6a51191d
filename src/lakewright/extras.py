"""Optional dependencies, and how to install them."""

import importlib
import json
import re
from types import ModuleType

from lakewright.errors import UsageError


def requirement(extra: str) -> str | None:
    """Lakewright by the place that this copy came from. By bare name, an index could supply a stranger's package."""
    from importlib.metadata import distribution

    origin = json.loads(distribution("lakewright").read_text("direct_url.json") or "{}")
    if "url" not in origin:
        return None
    url = re.sub("^(https?://)[^/]*@", r"\1", origin["url"])
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return f"lakewright[{extra}] @ {url}"


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        wanted = requirement(extra) or f"lakewright[{extra}] @ URL_OF_ITS_WHEEL_OR_REPOSITORY"
        raise UsageError(
            f'This needs the `{extra}` extra, and {error.name} is not installed. Run `pip install "{wanted}"`.'
        ) from error
