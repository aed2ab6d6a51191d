import subprocess
import sys

import pytest
from browser import chromium
from projects_on_disk import declare, expect, land

from lakewright.errors import StorageError, UsageError
from lakewright.pages import write_report

MARKUP = "\"'><img src=x onerror=alert(1)>"


@pytest.fixture
def project(tmp_path):
    columns = {"id": "int", "shop": "string"}
    keys = {"partition_by": ["shop"], "sort_by": ["id"], "max_rejected": 1, "description": MARKUP}
    project = declare(tmp_path, columns=columns, **keys)
    shop = '"{}"'.format(MARKUP.replace('"', '""'))
    for name, ids in (("a", [1, 9]), ("b", [5, 6, "x"]), ("c", [20, 21]), (MARKUP, ["y", "z"])):
        land(tmp_path, f"t/{name}.csv", "id,shop", *(f"{id_},{shop}" for id_ in ids))
        project.ingest("t")
    return project


def test_a_browser_shows_the_state_and_pictures_and_users_text_as_text(project, tmp_path):
    write_report(project, ["t"], tmp_path / "report.html")
    with chromium(tmp_path / "profile") as page:
        page.open(
            (tmp_path / "report.html").as_uri(), f"Held: t/{MARKUP}.csv", "1 held", "3 commits", "is not a number"
        )

        def count(selector):
            return page.evaluate(f"[...document.querySelectorAll('{selector}')].filter(e => e.offsetHeight).length")

        assert page.evaluate("document.querySelectorAll('img, script, link, [src]').length") == 0
        assert (count(".ranges i.warn"), count(".ranges i.good"), count(".columns i.bad")) == (2, 1, 1)
        assert page.evaluate("document.querySelector('.ranges span').innerText") == MARKUP


def test_a_broken_or_empty_table_does_not_stop_the_page(project, tmp_path):
    declare(tmp_path, "empty", format="iceberg", columns={"id": "int"})
    declare(tmp_path, "wrong", columns={"id": "integr"})
    report = write_report(project, project.tables, tmp_path / "out/report.html")
    page = (tmp_path / "out/report.html").read_text()
    assert report.needs_attention and [error.split(":")[0] for error in report.errors] == ["wrong"]
    assert "not created" in page and "assets/wrong.yaml, line" in page and "2 files overlapping" in page


def test_a_wrong_call_is_refused(project, tmp_path):
    with pytest.raises(UsageError, match="no contract"):
        write_report(project, ["other"], tmp_path / "report.html")
    with pytest.raises(UsageError, match="no Data Docs"):
        write_report(project, ["t"], tmp_path / "report.html", str(tmp_path / "docs"))
    with pytest.raises(StorageError, match="cannot be written"):
        write_report(project, ["t"], tmp_path)


def test_the_page_needs_no_extra_even_for_expectations(tmp_path):
    declare(tmp_path, columns={"v": "int"}, expectations=[expect("column_values_to_be_null", column="v")])
    script = "import sys; sys.modules.update(great_expectations=None, dagster=None, jinja2=None, pandas=None)"
    subprocess.run(
        [sys.executable, "-c", f"{script}; from lakewright.cli import main; main()", "report"], cwd=tmp_path, check=True
    )
    assert "has seen no load yet" in (tmp_path / "report.html").read_text()


def test_data_docs_show_each_load_and_leave_other_files_alone(tmp_path):
    pytest.importorskip("great_expectations")
    rules = [
        expect("column_values_to_be_between", "warning", column="v", min_value=0),
        expect("column_values_to_not_be_in_set", column="s", value_set=[MARKUP]),
        expect("column_values_to_be_between", column="d", min_value="2026-01-01"),
    ]
    project = declare(tmp_path, columns={"v": "int", "s": "string", "d": "date"}, expectations=rules)
    for value in (1, -1):
        land(tmp_path, f"t/{value}.csv", "v,s,d", f"{value},a,2026-03-01")
        project.ingest("t")
    (tmp_path / "site").mkdir()
    (tmp_path / "site/mine.html").write_text("mine")

    report = write_report(project, ["t"], tmp_path / "report.html", str(tmp_path / "site"))

    pages = [path.read_text() for path in sorted((tmp_path / "site/validations").rglob("*.html"))]
    assert ["1 of 1 files failed" in page for page in pages] == [False, True]
    assert not any("<img src=x" in path.read_text() for path in (tmp_path / "site").rglob("*.html"))
    assert report.data_docs == str(tmp_path / "site/index.html") and (tmp_path / "site/mine.html").exists()
    assert "failed in t/-1.csv" in (tmp_path / "report.html").read_text()
