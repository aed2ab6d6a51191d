import pytest

from lakewright import Project
from lakewright.pages import write_report


def dated(trial, pattern="%Y-%m-%d", start="2026-03-01", **keys):
    return trial.declare(source={"path": "*/*.csv", "window": {"pattern": pattern, "start": start}}, **keys)


def files(*folders):
    return {f"{folder}/a.csv": f"id\n{number}\n" for number, folder in enumerate(folders)}


def gaps(trial):
    return [(str(gap), gap.count) for gap in trial.status().missing]


@pytest.mark.parametrize(
    ("pattern", "start", "folders", "expected"),
    [
        ("%Y-%m-%d", "2026-03-01", [], []),
        ("%Y-%m-%d", "2026-03-01", ["2026-02-10", "2026-03-01", "2026-03-02", "undated"], []),
        ("%Y%m%d", "2026-02-27", ["20260302", "20260304"], [("2026-02-27 to 2026-03-01", 3), ("2026-03-03", 1)]),
        ("%Y-%m", "2025-10-15", ["2025-10", "2026-02"], [("2025-11 to 2026-01", 3)]),
        ("%Y%m%d%H", "2026-03-01", ["2026030100", "2026030201"], [("2026-03-01T01 to 2026-03-02T00", 24)]),
        ("%Y-%m-%d", "2026-03-01", ["2026-03-01", "2126-03-02"], [("2026-03-02 to 2126-03-01", 36524)]),
    ],
)
def test_missing_dates_are_named(delta, pattern, start, folders, expected):
    dated(delta, pattern, start).land(files(*folders))
    assert gaps(delta) == expected
    delta.ingest()
    assert gaps(delta) == expected


def test_a_date_is_missing_unless_a_file_is_loaded_or_on_its_way(delta):
    dated(delta).load(files("2026-03-01") | {"2026-03-02/a.csv": "", "2026-03-03/a.csv": "wrong\nfile\n"})
    assert gaps(delta.land({"2026-03-01/a.csv": None})) == []
    delta.dismiss(["2026-03-03"])
    assert gaps(delta) == [("2026-03-03", 1)]
    assert not delta.status().needs_attention
    assert gaps(delta.land(files("2026-03-05"))) == [("2026-03-03 to 2026-03-04", 2)]


def test_a_missing_day_that_came_with_another_extension_is_named(delta):
    dated(delta).load(files("2026-03-01", "2026-03-03") | {"2026-03-01/a.xlsx": "x", "2026-03-02/a.xlsx": "x"})
    assert delta.status().unmatched == ("2026-03-02/a.xlsx",)
    write_report(Project(delta.root), ["t"], delta.root / "report.html")
    assert "No delivery for 1 day: 2026-03-02." in (delta.root / "report.html").read_text()


def test_a_stale_export_is_named_but_empty_days_are_not(delta):
    texts = ["id\n1\n", "id\n1\n", "id\n", "id\n"]
    dated(delta).load({f"2026-03-0{day}/a.csv": text for day, text in enumerate(texts, 1)})
    assert list(map(str, delta.status().repeated)) == ["2026-03-02/a.csv: has the same bytes as 2026-03-01/a.csv"]
    assert delta.declare(on_duplicate="load").status().repeated == ()


def test_rescued_values_of_a_declared_column_ask_for_migrate_until_it_has_run(t):
    assert t.load({"a.csv": "id,Sales Channel,other\n1,web,x\n"}).rows == 1
    assert t.status().unfilled == ()
    t.declare(columns={"id": "int", "sales_channel": "string", "brand_new": "string"})
    assert t.status().unfilled == ("sales_channel",)
    t.load({"b.csv": "id,Sales Channel\n2,app\n"})
    assert t.status().unfilled == ("sales_channel",)
    t.migrate()
    assert t.status().unfilled == ()
