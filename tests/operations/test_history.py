from datetime import timedelta

from lakewright import Project
from lakewright.pages.facts import gather


def test_history_tells_schema_changes_and_files_that_were_replaced(t):
    t.declare(on_change="replace").load({"a.csv": "id\n1\n", "b.csv": "id\n2\n"})
    t.load({"a.csv": "id\n3\n"})
    t.declare(columns={"id": "bigint"}).migrate()
    assert [line.strip() for line in t.history().lines() if line.startswith(" " * 8)] == [
        "widen `id` from int to bigint",
        "a.csv: 1 row",
        "b.csv: 1 row",
        "1 file since replaced or rolled back",
    ]


def test_files_stay_in_history_and_report_after_their_versions_expire(t):
    t.load({"a.csv": "id\n1\n"})
    t.load({"b.csv": "id\n2\n3\n"})
    t.optimize()
    t.vacuum(retention=timedelta(0))
    assert [line.strip() for line in t.history().lines() if ".csv" in line] == ["b.csv: 2 rows", "a.csv: 1 row"]
    assert [load.rows for load in gather(Project(t.root), "t").loads] == [1, 2]
