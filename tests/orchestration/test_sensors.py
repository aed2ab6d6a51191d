import time

import pytest
from dagsters import Deployment, dg, failed_checks, materialized
from projects_on_disk import declare, land

from lakewright.orchestration import triggers

COLUMNS = {"id": "bigint"}


def windowed(pattern):
    return {"path": "t/*.csv", "window": {"pattern": pattern, "start": "2025-01-15"}}


def test_a_sensor_loads_once_and_does_not_loop_on_a_held_file(tmp_path):
    project, lake = declare(tmp_path, columns=COLUMNS), Deployment(tmp_path)
    assert lake.follow("t") == []
    land(tmp_path, "t/a.csv", "id", 1)
    land(tmp_path, "t/b.csv", "id", "x")
    [run] = lake.follow("t")
    assert failed_checks(run) == {"no_rejects_or_held_files": "ERROR"}
    assert lake.tick("t_landing").skip_message == "No file is ready. 1 file held."
    land(tmp_path, "t/b.csv", "id", 22)
    assert len(lake.follow("t")) == 1 and project.status("t").rows == 2 and lake.follow("t") == []


def test_a_held_file_in_replace_mode_does_not_loop_on_the_others(tmp_path, monkeypatch):
    monkeypatch.setattr(triggers, "INTERVAL_SECONDS", 0)
    declare(tmp_path, columns=COLUMNS, mode="replace")
    land(tmp_path, "t/a.csv", "id", 1)
    land(tmp_path, "t/b.csv", "id", "x")
    lake = Deployment(tmp_path)
    assert [len(lake.follow("t")) for _ in range(3)] == [1, 0, 0]
    (tmp_path / "landing/t/b.csv").unlink()
    assert [len(lake.follow("t")) for _ in range(2)] == [1, 0]


def test_a_sensor_tries_again_after_a_failed_run_with_a_pause(tmp_path, monkeypatch):
    land(tmp_path, "t/a.csv", "id", 1)
    declare(tmp_path, columns={"id": "int"}).ingest("t")
    project, lake = declare(tmp_path, columns=COLUMNS), Deployment(tmp_path)
    land(tmp_path, "t/b.csv", "id", 2)
    assert [run.success for run in lake.follow("t")] == [False] and lake.follow("t") == []
    project.migrate("t")
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + triggers.INTERVAL_SECONDS)
    assert [run.success for run in lake.follow("t")] == [True] and project.status("t").rows == 2


def test_a_sensor_waits_for_its_own_run(tmp_path):
    declare(tmp_path, columns=COLUMNS)
    land(tmp_path, "t/a.csv", "id", 1)
    lake = Deployment(tmp_path)
    [request] = lake.tick("t_landing").run_requests
    lake.instance.add_run(dg.DagsterRun("job", tags=request.tags))
    land(tmp_path, "t/b.csv", "id", 2)
    assert "is under way" in lake.tick("t_landing").skip_message


@pytest.mark.parametrize(
    ("pattern", "names", "partitions"),
    [
        (
            "%Y-%m-%d",
            ["2025-03-01", "2025-03-03", "2025-09-01"],
            [["2025-03-01", "2025-03-02", "2025-03-03"], ["2025-09-01"]],
        ),
        ("%Y%m%dT%H", ["20250301T05", "20250301T06"], [["2025-03-01-05:00", "2025-03-01-06:00"]]),
        ("%Y-%m", ["2025-01", "2025-02"], [["2025-01-01", "2025-02-01"]]),
        ("%Y-%m-%d", ["2020-01-01", "2999-01-01"], [["2025-01-15"], [time.strftime("%Y-%m-%d", time.gmtime())]]),
    ],
)
def test_late_and_early_files_load_under_their_partitions(tmp_path, pattern, names, partitions):
    project, lake = declare(tmp_path, source=windowed(pattern), columns=COLUMNS), Deployment(tmp_path)
    for name in names:
        land(tmp_path, f"t/{name}.csv", "id", 1)
    assert [sorted(each.partition for each in materialized(run)) for run in lake.follow("t")] == partitions
    assert project.status("t").rows == len(names) and lake.follow("t") == []


@pytest.mark.parametrize("days", [[1], [1, 2]])
def test_a_schedule_takes_the_sensors_place(tmp_path, days):
    project = declare(tmp_path, source=windowed("%Y-%m-%d"), columns=COLUMNS, schedule="0 6 * * *")
    for day in days:
        land(tmp_path, f"t/2025-03-0{day}.csv", "id", day)
    lake = Deployment(tmp_path)
    with dg.DagsterInstance.local_temp(str(tmp_path), {"telemetry": {"enabled": False}}) as instance:
        context = dg.build_schedule_context(instance, repository_def=lake.defs.get_repository_def())
        [request] = lake.defs.resolve_schedule_def("t_schedule").evaluate_tick(context).run_requests
    assert lake.defs.resolve_job_def("t_job").execute_in_process(tags=request.tags).success
    assert project.status("t").rows == len(days)
    assert lake.defs.resolve_sensor_def("t_landing").default_status == dg.DefaultSensorStatus.STOPPED


def upkeep(lake):
    job = lake.defs.resolve_job_def("lakewright_upkeep")
    requests = lake.tick("lakewright_health").run_requests
    return [job.execute_in_process(each.run_config, lake.instance, tags=each.tags).success for each in requests]


def test_upkeep_runs_when_small_files_add_up_and_then_rests(tmp_path):
    project, lake = declare(tmp_path, columns=COLUMNS, sort_by=["id"]), Deployment(tmp_path)
    for number in range(10):
        assert upkeep(lake) == []
        land(tmp_path, f"t/{number}.csv", "id", number)
        project.ingest("t")
    assert upkeep(lake) == [True] and project.status("t").data_files == 1 and upkeep(lake) == []


def test_upkeep_vacuums_what_the_retention_has_let_go(tmp_path):
    project, lake = declare(tmp_path, columns=COLUMNS, on_change="replace", retention="0s"), Deployment(tmp_path)
    for value in (1, 22):
        land(tmp_path, "t/a.csv", "id", value)
        project.ingest("t")
    assert project.vacuum("t", dry_run=True).deleted
    assert upkeep(lake) == [True] and not project.vacuum("t", dry_run=True).deleted


def test_an_overdue_feed_and_a_changed_file_are_reported_once_without_a_run(tmp_path):
    project, lake = declare(tmp_path, columns=COLUMNS, freshness="1h"), Deployment(tmp_path)

    def reported():
        return {each.check_name: each.passed for each in lake.tick("lakewright_health").asset_events}

    assert [reported(), reported()] == [{"is_fresh": False}, {}]
    land(tmp_path, "t/a.csv", "id", 1)
    project.ingest("t")
    land(tmp_path, "t/a.csv", "id", 22)
    assert lake.follow("t") == [] and reported() == {"is_fresh": True, "no_rejects_or_held_files": False}


def test_a_damaged_table_fails_its_checks_and_the_round_goes_on(tmp_path):
    land(tmp_path, "a/a.csv", "id", 1)
    declare(tmp_path, "a", columns=COLUMNS).ingest("a")
    declare(tmp_path, "b", columns=COLUMNS, freshness="1h")
    for path in (tmp_path / "lake/a/_lakewright/ledger").iterdir():
        path.write_text("damaged")
    events = Deployment(tmp_path).tick("lakewright_health").asset_events
    assert {each.asset_key.to_user_string() for each in events if not each.passed} == {"a", "b"}
