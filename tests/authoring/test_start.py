"""`init`, `schema` and `completion`."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import jsonschema
import pytest
import yaml

from lakewright import Project, UsageError
from lakewright.authoring.infer import infer
from lakewright.authoring.scaffold import init
from lakewright.cli import run
from lakewright.contract.json_schema import contract_schema

CHECKOUT = Path(__file__).parents[2]


def test_a_new_project_is_the_reference_project_with_an_empty_lake(tmp_path, capsys):
    assert run(["init", str(root := tmp_path / "My Lake")]) == 0
    assert capsys.readouterr().out.endswith(f"  cd '{root}'\n  lakewright ingest\n")
    assert Project(root).tables == Project(CHECKOUT).tables
    assert [path.name for path in (root / "lake").iterdir()] == [".gitkeep"]
    assert tomllib.loads((root / "pyproject.toml").read_text())["project"]["name"] == "my-lake"
    assert run(["ingest", "orders", "--project", str(root)]) == 0


def test_an_empty_project_has_no_samples(tmp_path):
    init(tmp_path, empty=True)
    assert [path.name for part in ("assets", "landing") for path in (tmp_path / part).iterdir()] == [".gitkeep"] * 2
    assert (tmp_path / "pipelines/definitions.py").exists()


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "pyproject.toml").write_text("mine")
    (tmp_path / ".gitignore").symlink_to("elsewhere")
    assert init(tmp_path).kept == (".gitignore", "pyproject.toml")
    assert (tmp_path / "pyproject.toml").read_text() == "mine" and not (tmp_path / "elsewhere").exists()
    assert init(tmp_path).created == ()


def test_a_file_in_the_way_stops_init_before_it_writes(tmp_path):
    (tmp_path / "landing").write_text("mine")
    with pytest.raises(UsageError, match="landing is in the way"):
        init(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["landing"]


def test_editors_are_pointed_at_the_schema_that_the_command_prints(tmp_path, capsys):
    init(tmp_path)
    (file,) = json.loads((tmp_path / ".vscode/settings.json").read_text())["yaml.schemas"]
    assert run(["schema"]) == 0
    assert (tmp_path / file).read_text() == capsys.readouterr().out


def validate(text):
    as_json = json.loads(json.dumps(yaml.safe_load(text), default=str))
    jsonschema.validate(as_json, contract_schema())


@pytest.mark.parametrize("contract", sorted(CHECKOUT.glob("assets/*.yaml")), ids=lambda path: path.name)
def test_the_reference_contracts_fit_the_schema(contract):
    validate(contract.read_text())


def test_a_draft_fits_the_schema():
    validate(infer([CHECKOUT / "landing/events"]).yaml)


@pytest.mark.parametrize(
    "wrong", ["{}", "{columns: {a: int}, mode: upsert}", "{columns: {a: {type: int, requierd: true}}}"]
)
def test_the_schema_refuses_what_a_load_refuses(wrong):
    with pytest.raises(jsonschema.ValidationError):
        validate(wrong)


@pytest.mark.parametrize(
    ("typed", "offered"), [("ing", "ingest"), ("ingest --rel", "--reload"), ("completion z", "zsh")]
)
def test_bash_completes_commands_options_and_choices(typed, offered, capsys):
    assert run(["completion", "bash"]) == 0
    ask = f"COMP_WORDS=(lakewright {typed}); COMP_CWORD={len(typed.split())}; _shtab_lakewright; echo ${{COMPREPLY[@]}}"
    done = subprocess.run(["bash", "-c", f"{capsys.readouterr().out}\n{ask}"], capture_output=True, text=True)
    assert done.stdout.split() == [offered]


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_every_command(shell, capsys):
    assert run(["completion", shell]) == 0
    script = capsys.readouterr().out
    assert all(word in script for word in ("ingest", "infer", "dry-run"))


def test_init_imports_no_heavy_library(tmp_path):
    code = "import sys; from lakewright.cli import run; run(['init', '.']); sys.exit('pyarrow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True).returncode == 0
