"""A project in a temporary folder, for the tests of expectations, Dagster and the report."""

from pathlib import Path

import yaml

from lakewright.project import Project


def declare(root, name="t", **keys):
    """Write a contract, by default over `landing/NAME/`. `source=None` leaves the source out."""
    keys = {"source": {"path": f"{name}/**/*.csv"}, **keys}
    (Path(root) / "assets").mkdir(parents=True, exist_ok=True)
    text = yaml.safe_dump({key: value for key, value in keys.items() if value is not None}, sort_keys=False)
    (Path(root) / "assets" / f"{name}.yaml").write_text(text)
    return Project(root)


def land(root, path, *lines):
    file = Path(root) / "landing" / path
    file.parent.mkdir(parents=True, exist_ok=True)
    unfinished = file.with_name(f"{file.name}.tmp")
    unfinished.write_text("".join(f"{line}\n" for line in lines))
    unfinished.rename(file)


def expect(type_, severity="critical", **kwargs):
    return {"type": f"expect_{type_}", "kwargs": kwargs, "severity": severity}
