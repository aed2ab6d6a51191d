"""`lakewright.yaml`: where a project's files and tables are, and what it may use."""

from __future__ import annotations

import dataclasses
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from lakewright.contract.document import DERIVED, read_document
from lakewright.contract.units import Bytes
from lakewright.errors import ContractError

MIN_MEMORY = 64 << 20
_SECRET_KEY = re.compile("secret|password|token|credential|key|sas", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^\s]+)@")


@dataclass(frozen=True)
class Settings:
    """Once loaded, `landing` and `lake` are absolute paths or URLs."""

    landing: str = "landing"
    lake: str = "lake"
    storage_options: dict[str, str] = field(default_factory=dict, repr=False)
    catalog: dict[str, str] = field(default_factory=dict, repr=False)
    namespace: str = "default"
    engine: Literal["local", "spark"] = "local"
    spark: dict[str, str] = field(default_factory=dict, repr=False)
    memory_limit: Bytes = Bytes(1 << 30)  # noqa: RUF009 - an int

    root: Path = field(default=Path(), metadata=DERIVED)

    def redact(self, text: str) -> str:
        """The text without any secret of these settings. Libraries quote them in their errors."""
        options = [*self.storage_options.items(), *self.catalog.items(), *self.spark.items()]
        secrets = {value for key, value in options if _SECRET_KEY.search(key) and len(value) > 3}
        for value in (self.landing, self.lake, *(value for _, value in options)):
            secrets.update(_URL_PASSWORD.findall(value))
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return text


def load_settings(root: Path) -> Settings:
    """Read the settings of the project at `root`; without `lakewright.yaml`, the defaults."""
    root = root.resolve()
    settings = Settings()
    if (root / "lakewright.yml").exists():
        raise ContractError("lakewright.yml would be ignored. Rename it to lakewright.yaml.")
    if (path := root / "lakewright.yaml").exists():
        settings, origin = read_document(path, path.name, Settings, _expand)
        if settings.memory_limit < MIN_MEMORY:
            raise origin.error(("memory_limit",), "give at least 64MB")
    landing, lake = (
        place.rstrip("/") if "://" in place else os.path.normpath(root / Path(place).expanduser())
        for place in (settings.landing.removeprefix("file://"), settings.lake.removeprefix("file://"))
    )
    return dataclasses.replace(settings, root=root, landing=landing, lake=lake)


def _expand(text: str) -> str:
    def lookup(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise ValueError(f"the environment variable {match[1]} is not set. Set it, or write the value here")
        return os.environ[match[1]]

    return re.sub(r"\$\{(\w+)\}", lookup, text)
