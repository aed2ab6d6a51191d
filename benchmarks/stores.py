"""Lineitem into a lake on a loopback S3 server, which shares the cores with both contenders."""

import dataclasses
import sys
from pathlib import Path

import inputs
import yaml
from harness import main, ours, race
from load import LINEITEM

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import s3_server


def s3():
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
            command[command.index(script.command[1]) + 1] = f"{server.new_bucket()}/t"

        variables = [f"{name.upper()}={value}" for name, value in server.options.items()]
        command = ["env", *variables, "AWS_ALLOW_HTTP=true", "AWS_EC2_METADATA_DISABLED=true", *script.command]
        lakewright = ours("Lakewright", root, prepare=new_lake)
        race(
            "lineitem into S3",
            dataclasses.replace(lakewright, command=["env", "AWS_EC2_METADATA_DISABLED=true", *lakewright.command]),
            dataclasses.replace(script, command=command, prepare=new_output, output=None),
        )


if __name__ == "__main__":
    main({"s3": s3})
