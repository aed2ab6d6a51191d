"""What Dagster and Great Expectations add to the command."""

import shutil
import sys
from datetime import date, timedelta
from pathlib import Path

import duckdb
import inputs
from harness import Contender, empty, kept, main, ours, project, race, run
from load import LINEITEM

DAGSTER = Path(sys.executable).with_name("dagster")
FIRST_DAY = date(2025, 1, 1)
WINDOWED = {"path": "**/*.csv", "window": {"pattern": "dt=%Y-%m-%d", "start": FIRST_DAY}}
COLUMNS = {"id": "bigint", "seen_at": "timestamp", "site": "string", "amount": "decimal(12,2)"}
IMPORTS = "import dagster as dg\nfrom lakewright.orchestration import build_definitions\n"


def python(name, script):
    return Contender(name, [sys.executable, "-c", script])


def definitions():
    root = project("definitions", "landing", source=WINDOWED, columns=inputs.LINEITEM, sort_by=["l_partkey"])
    for number in range(199):
        shutil.copy(root / "assets/t.yaml", root / f"assets/t{number}.yaml")
    load = "dg.Definitions.validate_loadable({})".format
    race(
        "Definitions for 200 contracts of 16 columns",
        python("an empty Dagster project", f"import dagster as dg; {load('dg.Definitions()')}"),
        python("200 contracts", IMPORTS + load(f"build_definitions('{root}')")),
    )


def sensor():
    def make(folder):
        for number in range(100_000):
            day = folder / f"dt={FIRST_DAY + timedelta(number // 500)}"
            day.mkdir(exist_ok=True)
            (day / f"{number}.csv").write_text(f"id\n{number}\n")

    def load(root):
        shutil.copytree(project("sensor", landing, source=WINDOWED, columns={"id": "bigint"}), root, dirs_exist_ok=True)
        run(ours("the first load", root))

    landing = inputs.made("hundred_thousand", make)
    root = inputs.made("hundred_thousand_loaded", load)
    start = IMPORTS + f"defs = build_definitions('{root}'); sensor = defs.resolve_sensor_def('t_landing')\n"
    start += "context = dg.build_sensor_context(dg.DagsterInstance.ephemeral(), definitions=defs)\n"
    race(
        "An idle sensor tick over 100,000 loaded files",
        python("Dagster's start, no tick", start),
        python(
            "with its first tick", start + "assert sensor.evaluate_tick(context).skip_message == 'No file is ready.'"
        ),
    )


def backfill():
    def make(folder):
        duckdb.sql(f"""
            copy (select date '{FIRST_DAY}' + (i // 10000)::int as dt, i as id,
                    dt + to_seconds(hash(i) % 86400) as seen_at,
                    'site' || hash(i, 1) % 20 as site, (hash(i, 2) % 50000 / 100)::decimal(12,2) as amount
                  from range(3650000) t(i))
            to '{folder}' (format csv, partition_by (dt), overwrite)""")

    layout = {"columns": COLUMNS, "partition_by": ["day(seen_at)"], "sort_by": ["site"], "on_unknown": "ignore"}
    root, last_day = (
        project("backfill", inputs.made("year", make), source=WINDOWED, **layout),
        FIRST_DAY + timedelta(364),
    )
    days = f"partitions_def=dg.DailyPartitionsDefinition('{FIRST_DAY}'), backfill_policy=dg.BackfillPolicy.single_run()"

    # Dagster makes its databases on first use, which a deployment has behind it.
    (empty(root / "home") / "dagster.yaml").write_text("telemetry: {enabled: false}")
    run(python("Dagster's set-up", f"import dagster; dagster.DagsterInstance.from_config('{root}/home')"))
    reset_home = kept(root / "home")

    def prepare():
        empty(root / "lake")
        reset_home()

    def dagster(name, file, script, *options):
        (root / file).write_text(script)
        command = ["env", f"DAGSTER_HOME={root}/home", DAGSTER, "asset", "materialize", "-f", root / file]
        return Contender(name, [*command, "--select", "t", *options], prepare, root / "lake")

    year = ("--partition-range", f"{FIRST_DAY}...{last_day}")
    idle = "import dagster as dg\n@dg.asset({})\ndef t() -> None: pass\n".format
    race(
        "A backfill of 365 daily files, 3.65 million rows",
        ours("the command", root, "ingest", "--from", FIRST_DAY, "--to", last_day),
        dagster("through Dagster", "ours.py", IMPORTS + f"defs = build_definitions('{root}')", *year),
        dagster("Dagster's start: an asset that does nothing", "idle.py", idle("")),
        dagster("the same, over 365 partitions", "idle_year.py", idle(days), *year),
    )


def expectations():
    def expect(name, **kwargs):
        return {"type": f"expect_column_{name}", "kwargs": kwargs}

    five = [
        expect("values_to_not_be_null", column="l_orderkey"),
        expect("values_to_be_between", column="l_discount", min_value=0, max_value=0.1),
        expect("values_to_be_in_set", column="l_returnflag", value_set=["A", "N", "R"]),
        expect("values_to_match_regex", column="l_shipmode", regex="^[A-Z ]+$"),
        expect("pair_values_a_to_be_greater_than_b", column_A="l_receiptdate", column_B="l_shipdate"),
    ]
    race(
        "lineitem with five row expectations",
        ours("without", LINEITEM.project("plain")),
        ours("with", LINEITEM.project("gated", expectations=five)),
    )


if __name__ == "__main__":
    main({section.__name__: section for section in (definitions, sensor, backfill, expectations)})
