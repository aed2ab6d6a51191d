import csv
import io
import json
import os
import pty
import subprocess
import sys

import pytest

from lakewright.cli import run

HOSTILE = "a'\"; drop table t; --\x1b[31m<b>%2F"


@pytest.fixture
def call(delta, capfd):
    def call(*arguments):
        status = run([*arguments, "--project", str(delta.root)])
        out, err = capfd.readouterr()
        return status, json.loads(out) if "--json" in arguments else out + err

    return call


def test_exit_statuses(delta, call):
    delta.declare(max_rejected=1).land({"a.csv": "id\n1\nx\n"})
    assert [call(*each.split())[0] for each in ("ingest", "ingest", "status", "verify", "rejects")] == [3, 0, 0, 0, 0]
    wrong = ["ingets", "ingest u", "ingest --from x", "ingest --from 2026-01-01", "rollback t --to 9", "query nonsense"]
    assert [call(*each.split())[0] for each in wrong] == [2] * len(wrong)
    for ledger in delta.folder.glob("_lakewright/ledger/*"):
        ledger.unlink()
    assert (call("ingest")[0], call("verify")[0]) == (1, 3)


def test_one_bad_table_stops_no_other(delta, call):
    (delta.root / "assets/broken.yaml").write_text("colums: {}")
    delta.land({"a.csv": "id\n1\n"})
    status, document = call("ingest", "--json")
    assert (status, document["errors"][0]["table"], document["tables"][0]["rows"]) == (2, "broken", 1)


@pytest.mark.parametrize(
    "command",
    ["ingest", "replay", "status", "history", "verify --deep", "optimize", "vacuum", "migrate", "inspect t", "adopt t"],
)
def test_each_command_prints_lines_or_one_document(delta, call, command):
    delta.load({"a.csv": "id\n1\n"})
    assert call(*command.split())[1].startswith("t")
    assert call(*command.split(), "--json")[1]["tables"][0]["table"] == "t"


def test_rejects_as_json(delta, call):
    delta.declare(max_rejected=1).load({"a.csv": "id\n\nx\n"})
    [reject] = call("rejects", "t", "--json")[1]["rejects"]
    assert reject | {"reason": ""} == {"file": "a.csv", "line": 3, "column": "id", "reason": "", "raw": "x"}


def test_query_keeps_digits_nulls_and_empty_text(delta, call):
    delta.declare(columns={"d": "decimal(38,10)", "s": "string", "m": "map<string,int>"})
    delta.load({"a.jsonl": '{"d":12345678901234567890.0000000001,"s":"","m":{"k":1}}\n{"d":0}'})
    sql = "select d, s, m from t order by d desc"
    assert call("query", sql, "--format", "csv")[1].splitlines()[1:] == [
        '"12345678901234567890.0000000001","","{""k"":1}"',
        '"0.0000000000",,',
    ]
    assert call("query", sql, "--json")[1]["rows"][1] == {"d": 0, "s": None, "m": None}
    assert call("query", "select [{a: null::int}] as c", "--json")[1]["rows"] == [{"c": [{"a": None}]}]
    assert "12345678901234567890.0000000001" in call("query", sql, "--format", "json")[1]
    assert call("query", sql)[1].splitlines()[3].split() == ["0.0000000000", "NULL", "NULL"]


def test_users_text_stays_text(t, capfd):
    column = "x'\"<b>--"
    t.declare(columns={"id": "int", column: "string"}, partition_by=[column], max_rejected=1, on_change="replace")
    csv.writer(text := io.StringIO()).writerows(
        [["id", column, HOSTILE], [1, f"../../{HOSTILE}", 1], [HOSTILE, "", ""]]
    )
    t.land({f"{HOSTILE}/{HOSTILE}.csv": text.getvalue()})
    for command in (
        ["ingest"],
        ["ingest", "--reload"],
        ["rejects"],
        ["history"],
        ["inspect", "t"],
        ["query", "from t"],
    ):
        assert run([*command, "--project", str(t.root)]) in (0, 3)
    assert "\x1b" not in "".join(capfd.readouterr())
    assert t.read(columns=[column]).to_pylist() == [{column: f"../../{HOSTILE}"}]
    assert {path.name for path in t.root.iterdir()} == {"assets", "landing", "lake"}
    assert all(path.is_relative_to(t.folder) for path in t.root.rglob("*.parquet"))
    t.sound()


def test_a_file_name_that_is_not_text_stops_no_other(delta, call):
    delta.land({"a.csv": "id\n1\n", os.fsdecode(b"caf\xe9.csv"): "id\n2\n"})
    status, output = call("ingest")
    assert (status, delta.ids(), "Rename" in output) == (3, [1], True)


def imports(root, *arguments):
    script = "import sys; from lakewright.cli import main\ntry: main()\nfinally: print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, *arguments], cwd=root, capture_output=True, text=True)
    return set(done.stdout.split())


def test_libraries_are_imported_only_by_the_work_that_needs_them(delta):
    delta.land({"a.csv": "id\n1\n"})
    assert not imports(delta.root, "--help") & {"pyarrow", "numpy"}
    loading = imports(delta.root, "ingest")
    assert loading & {"deltalake", "pyiceberg", "pandas", "polars", "duckdb", "dagster", "pyspark"} == {"deltalake"}
    delta.declare(colums={})
    assert not imports(delta.root, "ingest") & {"pyarrow", "numpy"}


def test_a_terminal_gets_a_bar_and_colour(delta):
    delta.land({"a.csv": "id\n1\n"})
    script = "import lakewright.cli.progress as p; p._INTERVAL = 0.001; from lakewright.cli import main; main()"
    ours, theirs = pty.openpty()
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    command = [sys.executable, "-c", script, "ingest"]
    with subprocess.Popen(command, cwd=delta.root, stdout=theirs, stderr=theirs, env=environment):
        shown = b""
        while b"loaded" not in shown and b"rror" not in shown:
            shown += os.read(ours, 1 << 16)
    assert b"\r\x1b[Kt: working" in shown
    assert b"\x1b[1;32mt\x1b[0m: loaded 1 row" in shown
