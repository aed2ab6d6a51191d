"""One self-contained HTML page on the lake."""

from lakewright.pages.write import PageReport, write_report

__all__ = ["PageReport", "write_report"]
