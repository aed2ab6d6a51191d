"""What Dagster loads: assets, checks, jobs, sensors and schedules for the contracts in assets/, and assets/*.py.

Add definitions of your own with `dagster.Definitions.merge(defs, yours)`.
"""

from pathlib import Path

from lakewright.orchestration import build_definitions

defs = build_definitions(Path(__file__).parent.parent)
