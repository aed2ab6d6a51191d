"""What a user declares: one contract per table, and the project's settings. Light to import."""

from lakewright.contract.load import load_contract
from lakewright.contract.model import (
    RESCUED,
    SOURCE_FILE,
    SOURCE_LINE,
    Column,
    Contract,
    Expectation,
    Source,
    Window,
)
from lakewright.contract.partitions import PartitionField
from lakewright.contract.settings import Settings, load_settings

__all__ = [
    "RESCUED",
    "SOURCE_FILE",
    "SOURCE_LINE",
    "Column",
    "Contract",
    "Expectation",
    "PartitionField",
    "Settings",
    "Source",
    "Window",
    "load_contract",
    "load_settings",
]
