"""The base package, installed outside the checkout as a user installs it. Set CI=true to run these."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from requirements import require

CHECKOUT = Path(__file__).parent.parent
OUTSIDE = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}


def call(*command, cwd, status=0):
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=OUTSIDE, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr * bool(status)


@pytest.fixture(scope="module")
def uv():
    require(os.environ.get("CI") == "true", "CI=true, since it downloads and installs every dependency")
    return require(shutil.which("uv", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"), "uv")


@pytest.fixture(scope="module")
def repository(uv, tmp_path_factory):
    """The checkout as it is now, committed elsewhere, with the leftovers of a developer's runs."""
    root = tmp_path_factory.mktemp("repository")
    for name in call("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=CHECKOUT).split("\0"):
        if (CHECKOUT / name).is_file():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, root / name)
    for leftover in ("lake/orders/part.parquet", "assets/__pycache__/daily_revenue.pyc"):
        (root / leftover).parent.mkdir(parents=True, exist_ok=True)
        (root / leftover).write_text("left over")
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for step in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Snapshot"]):
        call("git", *step, cwd=root)
    return root


@pytest.fixture(scope="module")
def wheel(uv, repository, tmp_path_factory):
    call(uv, "build", "--out-dir", folder := tmp_path_factory.mktemp("dist"), cwd=repository)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module", params=["wheel", "git"])
def lakewright(request, uv, repository, wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    call(uv, "venv", "--python", sys.executable, "venv", cwd=folder)
    origin = wheel if request.param == "wheel" else f"git+{repository.as_uri()}"
    pins = ["--constraints", path] if (path := repository / "constraints.txt").exists() else []
    call(uv, "pip", "install", "--python", "venv", *pins, origin, cwd=folder)
    yield folder / "venv/bin/lakewright"
    shutil.rmtree(folder)


@pytest.fixture
def project(lakewright, tmp_path):
    call(lakewright, "init", "shop", cwd=tmp_path)
    return tmp_path / "shop"


def test_the_wheel_holds_one_name_the_licence_and_no_leftovers(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {"lakewright"}
    assert any(name.endswith("/licenses/LICENSE") for name in names)
    assert "lakewright/reference/assets/orders.yaml" in names
    assert not [name for name in names if "__pycache__" in name or "/lake/" in name]


def test_the_base_package_loads_verifies_and_queries_both_formats(lakewright, project):
    loaded = json.loads(call(lakewright, "ingest", "--json", cwd=project))
    assert {table["table"] for table in loaded["tables"]} >= {"orders", "events"}
    assert (project / "lake/orders/_delta_log").is_dir()
    assert list((project / "lake").glob("**/*.metadata.json"))
    call(lakewright, "verify", "--deep", "orders", "events", "customers", cwd=project)
    events = sum(len(file.read_text().splitlines()) for file in project.glob("landing/events/*"))
    counted = call(lakewright, "query", "select count(*) as n from events", "--json", cwd=project)
    assert json.loads(counted) == {"rows": [{"n": events}]}


def test_the_base_package_drafts_compares_and_completes(lakewright, project):
    assert "order_id: bigint" in call(lakewright, "infer", "landing/orders", cwd=project)
    assert "cannot" not in call(lakewright, "compare", "landing/events/2026-03-01.jsonl", cwd=project)
    assert "ingest" in call(lakewright, "completion", "bash", cwd=project)


def test_a_new_project_names_lakewright_by_where_it_came_from(project):
    (needed,) = tomllib.loads((project / "pyproject.toml").read_text())["project"]["dependencies"]
    assert needed.startswith(("lakewright[dagster] @ file://", "lakewright[dagster] @ git+file://"))


def test_a_missing_extra_prints_its_install_command(lakewright, project):
    message = call(lakewright, "ingest", "orders", "--engine", "spark", cwd=project, status=2)
    assert "pip install" in message and "[spark]" in message
    with (project / "assets/orders.yaml").open("a") as contract:
        contract.write("\nexpectations: [{type: expect_column_values_to_not_be_null, kwargs: {column: amount}}]\n")
    message = call(lakewright, "ingest", "orders", cwd=project, status=2)
    assert "pip install" in message and "[quality]" in message
    definitions = call(lakewright.with_name("python"), "pipelines/definitions.py", cwd=project, status=1)
    assert "pip install" in definitions and "[dagster]" in definitions
