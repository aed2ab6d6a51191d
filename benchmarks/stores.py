"""Lineitem into a lake on a loopback S3 server, which shares the cores with both contenders."""

import dataclasses
import os
import sys
from pathlib import Path

import inputs
import yaml
from harness import PEERS, each_way, main, ours, race, run
from load import LINEITEM

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from servers import s3_server


def s3():
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    with s3_server() as server:
        root, script = LINEITEM.project("s3"), LINEITEM.peer("DuckDB into delta-rs")

        def new_lake():
            settings = {
                "landing": str(inputs.lineitem()),
                "lake": server.new_bucket(),
                "storage_options": server.options,
            }
            (root / "lakewright.yaml").write_text(yaml.safe_dump(settings))

        def new_output():
            command[command.index(PEERS / "duckdb_delta.py") + 1] = f"{server.new_bucket()}/t"

        variables = [f"{name.upper()}={value}" for name, value in server.options.items()]
        command = ["env", *variables, "AWS_ALLOW_HTTP=true", *script.command]
        lakewright = ours("Lakewright", root, prepare=new_lake)
        # A fresh SeaweedFS stalls one of its first writes for about 13 s, whoever makes it.
        run(lakewright)
        script = dataclasses.replace(script, command=command, prepare=new_output, output=None)
        race("lineitem into S3", *each_way(lakewright), script)


if __name__ == "__main__":
    main({"s3": s3})
