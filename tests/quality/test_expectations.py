import random
import subprocess
import sys
from datetime import date, datetime

import pytest
from projects_on_disk import declare, expect, land

from lakewright.errors import ContractError

pytest.importorskip("great_expectations")

from lakewright.quality import library, staged

BETWEEN, IN_SET = "column_values_to_be_between", "column_values_to_be_in_set"
BIG = 2**62
BERLIN = {"type": "timestamp", "timezone": "Europe/Berlin"}

# The column's type, the expectation, the values of a file that meets it, and those of one that does not.
ONE_COLUMN = [
    ("decimal(12,2)", BETWEEN, {"min_value": 0.1, "max_value": 0.3}, ["0.10", "0.30", ""], ["0.31"]),
    ("decimal(38,2)", BETWEEN, {"max_value": 10**20}, [f"{10**20}.00"], [f"{10**20}.01"]),
    ("decimal(12,2)", BETWEEN, {"min_value": 0.3, "strict_min": True}, ["0.31"], ["0.30"]),
    ("decimal(12,2)", IN_SET, {"value_set": [0.1, 2]}, ["0.10", "2.00", ""], ["0.11"]),
    ("decimal(12,2)", "column_values_to_not_be_in_set", {"value_set": [0.1]}, ["0.11"], ["0.10"]),
    ("bigint", BETWEEN, {"max_value": BIG + 1}, [BIG + 1, ""], [BIG + 2, ""]),
    ("bigint", IN_SET, {"value_set": [BIG + 1]}, [BIG + 1, ""], [BIG, ""]),
    ("int", BETWEEN, {"min_value": 0.5}, [1], [0]),
    ("float", BETWEEN, {"max_value": 0.1}, ["0.1"], ["0.11"]),
    ("double", BETWEEN, {"min_value": 0}, ["1", ""], ["1", "NaN"]),
    ("double", "column_values_to_not_be_null", {}, ["NaN"], ["1", ""]),
    ("date", BETWEEN, {"min_value": "2026-03-01"}, ["2026-03-01", "9999-12-31"], ["2026-02-28"]),
    ("date", IN_SET, {"value_set": [date(2026, 3, 1)]}, ["2026-03-01"], ["2026-03-02"]),
    ("date", "column_values_to_not_be_in_set", {"value_set": ["2026-03-01"]}, ["2026-03-02"], ["2026-03-01"]),
    (BERLIN, BETWEEN, {"min_value": date(2026, 3, 1)}, ["2026-02-28T23:00:00Z"], ["2026-02-28 23:59:59"]),
    (
        "timestamp",
        BETWEEN,
        {"max_value": "2026-03-01T12:30:00+01:00"},
        ["2026-03-01 11:30:00"],
        ["9999-03-01 11:31:00"],
    ),
    ("timestamp", IN_SET, {"value_set": ["2026-03-01 10:00"]}, ["2026-03-01 10:00:00"], ["2026-03-01 10:00:01"]),
    ("timestamp_ntz", BETWEEN, {"max_value": datetime(2026, 3, 1, 9)}, ["2026-03-01 09:00"], ["2026-03-01 09:01"]),
    ("boolean", IN_SET, {"value_set": [True]}, ["true", ""], ["false"]),
    ("string", IN_SET, {"value_set": ["a", "NO"]}, ["a", "NO", ""], ["a", "b"]),
    ("string", "column_values_to_be_null", {}, [""], ["a", ""]),
    ("string", "column_values_to_match_regex", {"regex": r"^(?!x)\w+$"}, ["ab", "é", ""], ["ab", "xy"]),
    ("string", "column_values_to_not_match_regex_list", {"regex_list": ["x", "y"]}, ["a"], ["ay"]),
    ("string", "column_value_lengths_to_be_between", {"max_value": 2}, ["éé", ""], ["abc"]),
    ("string", "column_value_lengths_to_equal", {"value": 2}, ["ab", ""], ["a"]),
    ("string", "column_values_to_match_strftime_format", {"strftime_format": "%Y"}, ["2026"], ["x"]),
    ("string", "column_values_to_be_json_parseable", {}, ["[1]"], ["[1"]),
    ("array<int>", "column_values_to_not_be_null", {}, ["[]"], ["[1]", ""]),
    ("int", "column_values_to_be_unique", {}, [1, 2, "", ""], [1, 3, 3]),
    ("string", "column_distinct_values_to_be_in_set", {"value_set": ["a", "b"]}, ["a", ""], ["c"]),
    ("date", "column_distinct_values_to_contain_set", {"value_set": ["2026-03-01"]}, ["2026-03-01"], ["2026-03-02"]),
    ("decimal(5,2)", "column_distinct_values_to_equal_set", {"value_set": [0.1]}, ["0.10"], ["0.10", "0.20"]),
    ("decimal(12,2)", "column_sum_to_be_between", {"max_value": 0.3}, ["0.10", "0.20"], ["0.11", "0.20"]),
    ("bigint", "column_sum_to_be_between", {"min_value": 0}, [BIG, BIG, BIG], [-BIG, -BIG, -BIG]),
    ("decimal(12,2)", "column_mean_to_be_between", {"max_value": 0.2}, ["0.10", "0.20", "0.30"], ["0.20", "0.21"]),
    ("decimal(12,2)", "column_min_to_be_between", {"min_value": 0.1}, ["0.10"], ["0.09", "1.00"]),
    ("date", "column_max_to_be_between", {"max_value": "2026-03-01"}, ["2026-03-01"], ["2026-03-02"]),
    (BERLIN, "column_max_to_be_between", {"max_value": "2026-03-01"}, ["2026-03-01 00:00"], ["2026-03-01 00:01"]),
    ("int", "column_median_to_be_between", {"max_value": 2}, [1, 2, 9, ""], [1, 3, 9]),
    ("int", "column_stdev_to_be_between", {"max_value": 1}, [1, 2], [1, 9]),
    (
        "decimal(5,2)",
        "column_quantile_values_to_be_between",
        {"quantile_ranges": {"quantiles": [0.5], "value_ranges": [[0, 2]]}},
        [1, 2, 9],
        [1, 3, 9],
    ),
    ("int", "column_value_z_scores_to_be_less_than", {"threshold": 1.5, "double_sided": True}, [1, 2], [1] * 5 + [9]),
    ("int", "column_values_to_not_be_outliers", {}, [1, 2, 3], [1, 2, 3, 2, 99]),
    (
        "string",
        "column_kl_divergence_to_be_less_than",
        {"partition_object": {"values": ["a", "b"], "weights": [0.5, 0.5]}, "threshold": 0.1},
        "ab",
        "aaaaab",
    ),
    ("string", "column_most_common_value_to_be_in_set", {"value_set": ["a"]}, ["a", "a", "b"], ["b"]),
    ("string", "column_unique_value_count_to_be_between", {"max_value": 1}, ["a", "a", ""], ["a", "b"]),
    ("int", "column_proportion_of_non_null_values_to_be_between", {"min_value": 0.5}, [1, ""], [1, "", ""]),
]
PAIR = {"column_A": "a", "column_B": "b"}
PAID = {"type": "comparison", "column": "b", "operator": "==", "parameter": 0.1}
TWO_COLUMNS = [
    ("column_pair_values_a_to_be_greater_than_b", PAIR, ["0.2,0.1", ","], ["0.1,0.1"]),
    ("column_pair_values_a_to_be_greater_than_b", PAIR, ["0.2,0.1"], ["0.1,"]),
    ("column_pair_values_to_be_equal", PAIR | {"ignore_row_if": "either_value_is_missing"}, ["1,1", "1,"], ["1,2"]),
    ("column_pair_values_to_be_equal", PAIR, ["1,1"], ["1,"]),
    ("column_pair_values_to_be_in_set", PAIR | {"value_pairs_set": [[0.1, 2]]}, [",", "0.1,2"], [",", "2,0.1"]),
    ("multicolumn_sum_to_equal", {"column_list": ["a", "b"], "sum_total": 0.3}, ["0.1,0.2"], ["0.1,0.21"]),
    ("compound_columns_to_be_unique", {"column_list": ["a", "b"]}, ["1,1", "1,2"], ["1,1", "1,1"]),
    ("select_column_values_to_be_unique_within_record", {"column_list": ["a", "b"]}, ["1,2"], ["1,1"]),
    ("column_values_to_not_be_null", {"column": "a", "row_condition": PAID}, ["1,0.1", ",0.2", ","], [",0.1"]),
    ("table_row_count_to_be_between", {"min_value": 1}, ["1,1"], []),
    ("table_row_count_to_equal", {"value": 1, "row_condition": PAID}, ["1,0.1", "1,1"], ["1,1"]),
]


def held(root, columns, expectations, **files):
    project = declare(root, columns={"n": "int", **columns}, expectations=expectations, max_rejected=0)
    for name, values in files.items():
        land(root, f"t/{name}.csv", ",".join(["n", *columns]), *(f"{n},{value}" for n, value in enumerate(values)))
    return {note.path[2:-4]: note.reason for note in project.ingest("t", dry_run=True).held}


def assert_only_bad_is_held(found):
    assert list(found) == ["bad"], found
    assert " failed: " in found["bad"] and "could not be evaluated" not in found["bad"]


@pytest.mark.parametrize(("type_", "name", "kwargs", "good", "bad"), ONE_COLUMN)
def test_values_compare_exactly_in_their_own_type(tmp_path, type_, name, kwargs, good, bad):
    assert_only_bad_is_held(held(tmp_path, {"v": type_}, [expect(name, column="v", **kwargs)], good=good, bad=bad))


@pytest.mark.parametrize(("name", "kwargs", "good", "bad"), TWO_COLUMNS)
def test_expectations_over_several_columns_judge_each_file(tmp_path, name, kwargs, good, bad):
    columns = dict.fromkeys("ab", "decimal(9,2)")
    assert_only_bad_is_held(held(tmp_path, columns, [expect(name, **kwargs)], good=good, bad=bad))


def test_a_struct_field_is_named_with_a_dot(tmp_path):
    rule = [expect(IN_SET, column="c.os", value_set=["ios"])]
    found = held(tmp_path, {"c": "struct<os:string>"}, rule, good=['"{""os"":""ios""}"', ""], bad=['"{""os"":""x""}"'])
    assert_only_bad_is_held(found)


def test_column_names_are_the_declared_ones(tmp_path):
    rules = [
        expect("table_columns_to_match_ordered_list", column_list=["n", "v"]),
        expect("column_to_exist", column="v"),
    ]
    assert not held(tmp_path, {"v": "int"}, rules, a=[1])
    assert held(tmp_path, {"v": "int"}, [expect("table_column_count_to_equal", value=3)], a=[1])


@pytest.mark.parametrize("window", [1, 1 << 20])
def test_mostly_is_counted_per_file_whatever_the_batches(tmp_path, monkeypatch, window):
    monkeypatch.setattr(staged, "_WINDOW_BYTES", window)
    rng = random.Random(1)
    files = {f"t/{n}.csv": [rng.choice([1, 2, 3, 4, -1, None]) for _ in range(10 + n)] for n in range(30)}
    rule = expect(BETWEEN, column="v", min_value=0, mostly=0.8)
    project = declare(tmp_path, columns={"p": "int", "v": "int"}, partition_by=["p"], expectations=[rule])
    for path, values in files.items():
        land(tmp_path, path, "p,v", *(f"{n % 4},{v or ''}" for n, v in enumerate(values)))
    failing = {path for path, vs in files.items() if 5 * vs.count(-1) > len(vs) - vs.count(None)}

    report = project.ingest("t")

    assert 0 < len(failing) < len(files) and {note.path for note in report.held} == failing
    assert report.expectations[0].unexpected == sum(values.count(-1) for values in files.values())
    assert project.verify("t").rows == sum(len(values) for path, values in files.items() if path not in failing)


def test_a_column_without_repeats_is_judged_row_by_row(tmp_path):
    rule = [expect("column_values_to_not_be_in_set", column="v", value_set=[-5])]
    found = held(tmp_path, {"v": "int"}, rule, good=range(20_000), bad=[*range(20_000, 40_000), "", -5])
    assert list(found) == ["bad"] and "1 of 20,001 rows unexpected, such as -5" in found["bad"]


def test_an_exception_holds_only_the_file_that_raises_it(tmp_path):
    rule = [expect("column_values_to_match_json_schema", column="v", json_schema={"type": "integer"})]
    found = held(tmp_path, {"v": "string"}, rule, good=["1"], bad=["{"])
    assert list(found) == ["bad"] and "could not be evaluated" in found["bad"]


def test_many_small_files_share_their_validations(tmp_path, monkeypatch):
    engines, real = [], library._engine
    monkeypatch.setattr(library, "_engine", lambda rows: engines.append(rows) or real(rows))
    rules = [
        expect("column_values_to_not_be_in_set", column="v", value_set=[7]),
        expect("column_values_to_be_unique", column="v"),
        expect("table_row_count_to_equal", value=1),
    ]
    assert list(held(tmp_path, {"v": "int"}, rules, **{f"f{n}": [n] for n in range(50)})) == ["f7"]
    assert len(engines) < 10


@pytest.mark.parametrize("format", ["delta", "iceberg"])
def test_a_warning_loads_the_file_and_is_kept_with_the_commit(tmp_path, format, capfd):
    rule = expect(BETWEEN, "warning", column="v", min_value=0)
    project = declare(tmp_path, format=format, columns={"v": "int"}, expectations=[rule])
    land(tmp_path, "t/a.csv", "v", 1, -2)
    report = project.ingest("t")
    [kept] = project.history("t").commits[0].summary["expectations"]
    assert (report.rows, report.held, kept["success"], kept["checked"], kept["unexpected"]) == (2, (), False, 2, 1)
    assert "t/a.csv: 1 of 2 rows unexpected, such as -2" in kept["message"]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("rule", "says"),
    [
        (expect("column_values_to_be_betwen", column="v"), f"line 7.*Did you mean `expect_{BETWEEN}`"),
        (expect(BETWEEN, column="v", min_val=0), "line 10.*Did you mean `min_value`"),
        (expect(BETWEEN, column="nam", min_value=0), "line 8.*Did you mean `name`"),
        (expect(BETWEEN, min_value=0), "`column`: field required"),
        (expect(BETWEEN, column="v"), "min_value and max_value"),
        (expect(BETWEEN, column="v", min_value=2, max_value=1), "greater than"),
        (expect(BETWEEN, column="v", min_value="soon"), "cannot be compared with `v`"),
        (expect(BETWEEN, column="v", min_value=0, mostly=80), "mostly"),
        (expect(IN_SET, column="name", value_set=[False]), "Put quotes around it"),
        (expect(IN_SET, column="v", value_set=[1.5]), "does not fit"),
        (expect("column_values_to_match_regex", column="name", regex="("), "line 10.*unterminated"),
        (expect("column_values_to_match_like_pattern", column="name", like_pattern="a%"), "SQL database"),
        (expect("column_values_to_be_increasing", column="v"), "order of the rows"),
        (expect("column_mean_to_be_between", column="name", min_value=0), "is for numbers"),
        (expect("column_values_to_be_null", column="v", row_condition="v > 1"), "as a mapping"),
    ],
)
def test_a_wrong_expectation_is_a_contract_error_before_any_work(tmp_path, rule, says):
    project = declare(tmp_path, columns={"v": "int", "name": "string"}, expectations=[rule])
    with pytest.raises(ContractError, match=f"assets/t.yaml, .*{says}"):
        project.ingest("t")
    assert not (tmp_path / "lake").exists()


def test_without_the_extra_only_a_contract_with_expectations_asks_for_it(tmp_path):
    declare(tmp_path, "plain", columns={"v": "int"})
    declare(tmp_path, "gated", columns={"v": "int"}, expectations=[expect("column_values_to_be_null", column="v")])
    land(tmp_path, "plain/a.csv", "v", 1)
    script = "import sys; sys.modules['great_expectations'] = None; from lakewright.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", script, "ingest"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2 and "loaded 1 row" in done.stdout and "[quality]" in done.stderr


def test_conditions_and_nulls_hold_in_columns_that_are_read_as_dictionaries(tmp_path):
    chosen = {"type": "comparison", "column": "kind", "operator": "IN", "parameter": ["buy"]}
    early = {"type": "comparison", "column": {"name": "day"}, "operator": "<", "parameter": "2026-03-02"}
    known = {"type": "nullity", "column": "kind", "is_null": False}
    condition = {"type": "and", "conditions": [chosen, early, known]}
    rules = [
        expect(IN_SET, column="code", value_set=["ok"], row_condition=condition),
        expect("column_values_to_not_be_null", column="code", mostly=0.7),
        expect("column_unique_value_count_to_be_between", column="kind", max_value=2),
    ]
    usual = ["buy,2026-03-01,ok", "buy,2026-03-01,", "view,2026-03-01,no", "buy,2026-03-02,no", ",,no"] * 2000
    columns = {"kind": "string", "day": "date", "code": "string"}
    found = held(tmp_path, columns, rules, good=usual, bad=[*usual, "buy,2026-03-01,no"])
    assert_only_bad_is_held(found)
    assert "1 of 2,001 rows unexpected, such as 'no'" in found["bad"]


def test_a_merge_and_a_frame_pass_the_same_gate(tmp_path):
    keys = {"mode": "merge", "key": ["id"], "delete_when": {"column": "op", "values": ["D"]}}
    rule = expect("column_values_to_not_be_null", column="v")
    project = declare(tmp_path, columns={"id": "int", "v": "int", "op": "string"}, expectations=[rule], **keys)
    land(tmp_path, "t/1.csv", "id,v,op", "1,1,I", "2,2,I")
    land(tmp_path, "t/2.csv", "id,v,op", "1,,D")
    land(tmp_path, "t/3.csv", "id,v,op", "2,,D", "3,,I")
    assert [note.path for note in project.ingest("t").held] == ["t/3.csv"]
    assert project.write("t", {"id": [2, 4], "v": [None, 4]}).held
    assert project.read("t", columns=["id", "v"]).to_pylist() == [{"id": 2, "v": 2}]
