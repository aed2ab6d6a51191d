"""A command's work on the table `t`, as a Dagster run in this process: the asset with its checks, or the upkeep job."""

import sys

from lakewright.orchestration import build_definitions

root, command, *options = sys.argv[1:]
definitions = build_definitions(root)
if command == "ingest":
    job, step = definitions.resolve_implicit_global_asset_job_def(), {"load_t": {"config": {"reload": bool(options)}}}
else:
    job, step = definitions.resolve_job_def("lakewright_upkeep"), {"optimize_and_vacuum": {"config": {"table": "t"}}}
job.execute_in_process({"ops": step})
