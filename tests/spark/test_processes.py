"""The Spark that Lakewright starts for itself, in processes of their own."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from requirements import require

SECRET = "made-up-secret"

# Kills one of its own two executors when the rows are read and judged.
LOSING_AN_EXECUTOR = """
import json, os, signal, sys, time
from pathlib import Path
from lakewright import Project
from lakewright.spark_session import running_context

def descendants(pid):
    children = [int(each) for file in Path(f"/proc/{pid}/task").glob("*/children") for each in file.read_text().split()]
    return children + [below for child in children for below in descendants(child)]

def command(pid):
    return Path(f"/proc/{pid}/cmdline").read_text()

class Killer:
    def start(self, task, total):
        context = running_context()
        deadline = time.time() + 120
        while context._jsc.sc().getExecutorIds().size() < 2 and task == "reading" and time.time() < deadline:
            time.sleep(0.1)
        if task == "writing":
            executors = [pid for pid in descendants(os.getpid()) if "ExecutorBackend" in command(pid)]
            print(json.dumps({"executors": len(executors), "driver": command(context._gateway.proc.pid)}))
            os.kill(executors[0], signal.SIGKILL)
    advance = note = lambda *_: None

Project(sys.argv[1], progress=Killer()).ingest("t")
running_context().stop()
"""


@pytest.fixture(autouse=True)
def spark_installed():
    require(shutil.which("java"), "Java 17 or later")
    require(importlib.util.find_spec("pyspark"), "the `spark` extra")


def python(*arguments, **variables):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PYSPARK_")}
    environment |= {"SPARK_LOCAL_IP": "127.0.0.1", **variables}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=300)


def ingest(trial, **variables):
    return python("-m", "lakewright", "ingest", "--engine", "spark", "--json", "--project", trial.root, **variables)


def test_the_command_starts_spark_only_for_work_and_prints_only_its_report(delta):
    done = ingest(delta.land({"a.csv": "id\n1\n"}))
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout)["tables"][0]["rows"] == 1
    assert ingest(delta, JAVA_HOME=str(delta.root)).returncode == 0


def test_a_missing_java_names_the_remedy(delta):
    done = ingest(delta.land({"a.csv": "id\n1\n"}), JAVA_HOME=str(delta.root))
    assert done.returncode == 2
    assert "Spark needs Java 17 or later" in done.stdout


def test_a_missing_extra_names_the_remedy(delta):
    script = "import sys; sys.modules['pyspark'] = None; from lakewright.cli import main; main()"
    done = python("-c", script, "ingest", "--engine", "spark", "--project", delta.land({"a.csv": "id\n1\n"}).root)
    assert done.returncode == 2
    assert 'pip install "lakewright[spark] @ ' in done.stderr


def test_a_missing_jar_names_the_remedy(delta):
    ivy = delta.root / "ivy.xml"
    ivy.write_text(
        '<ivysettings><settings defaultResolver="empty"/><resolvers>'
        f'<ibiblio name="empty" m2compatible="true" root="file://{delta.root}/empty"/></resolvers></ivysettings>'
    )
    settings = {"spark.jars.ivySettings": str(ivy), "spark.jars.ivy": str(delta.root / "ivy")}
    (delta.root / "lakewright.yaml").write_text(json.dumps({"spark": settings}))
    done = ingest(delta.declare(cluster_by=["id"]).land({"a.csv": "id\n1\n"}))
    assert done.returncode == 2
    assert "delta-spark" in done.stdout
    assert "`spark.jars` to copies of the jars" in done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="finds its executors through /proc")
def test_an_executor_that_dies_in_the_middle_of_a_load_doubles_and_loses_nothing(delta, tmp_path):
    import pyspark

    settings = {
        "spark.master": "local-cluster[2,1,1024]",
        "spark.default.parallelism": "2",
        "spark.eventLog.enabled": "true",
        "spark.eventLog.compress": "false",
        "spark.eventLog.dir": str(tmp_path),
        "spark.hadoop.fs.azure.account.key": SECRET,
    }
    storage = {"aws_secret_access_key": SECRET}
    (tmp_path / "lakewright.yaml").write_text(
        json.dumps({"engine": "spark", "spark": settings, "storage_options": storage})
    )
    delta.declare(columns={"id": "int", "pad": "string"}, partition_by=["bucket(3, id)"], max_rejected=1)
    for number in range(4):
        lines = (f"{id_},{'p' * 1000}\n" for id_ in range(number * 5000, (number + 1) * 5000))
        delta.land({f"{number}.csv": "id,pad\nx,\n" + "".join(lines)})
    # A worker keeps its executors' folders under SPARK_HOME.
    (home := tmp_path / "home").mkdir()
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(Path(pyspark.__file__).parent / name)
    (home / "RELEASE").touch()
    done = python("-c", LOSING_AN_EXECUTOR, tmp_path, SPARK_HOME=str(home), SPARK_SCALA_VERSION="2.13")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["executors"] == 2
    assert delta.ids() == list(range(20_000))
    assert sorted(reject.file for reject in delta.rejects().rejects) == [f"{number}.csv" for number in range(4)]
    delta.sound()
    assert any("rejects" in path for path in delta.strays()), "no file was read a second time"
    events = "".join(path.read_text() for path in tmp_path.glob("eventlog*/events*"))
    assert "SparkListenerExecutorRemoved" in events
    logs = "".join(path.read_text() for path in home.glob("work/*/*/std*"))
    assert SECRET not in events + logs + done.stdout + done.stderr
