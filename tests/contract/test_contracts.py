import contextlib
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lakewright import ContractError
from lakewright.contract import PartitionField, load_contract, load_settings
from lakewright.contract.types import parse_type

BASE = "source: {path: '*.csv'}\ncolumns:\n  id: int\n  at: timestamp\n"


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("assets", numbered=False) / "t.yaml"

    def load(text):
        path.write_text(text)
        return load_contract(path)

    return load


def test_scalars_are_read_by_their_declared_type(load):
    contract = load(
        "source: {path: '*', null_values: [NULL, no, -999]}\n"
        "columns:\n  on: {type: 'decimal(5,2)', default: 1.10}\n  1960: {type: string, default: null}\n"
        "partition_by: [bucket(4, 1960)]\nretention: 12h\ntarget_file_size: 1.5MB\nsort_by: on\n"
    )
    assert contract.source.null_values == ("NULL", "no", "-999")
    assert [column.default.text for column in contract.columns.values()] == ["1.10", None]
    assert (contract.partition_by, contract.sort_by) == ((PartitionField("1960", "bucket", 4),), ("on",))
    assert (contract.retention, contract.target_file_size) == (timedelta(hours=12), 3 << 19)


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("partiton_by: [id]", ["line 5", "partiton_by", "`partition_by`"]),
        ("  n: {type: int, requird: true}", ["line 5", "columns.n.requird", "`required`"]),
        ("  n: bigitn", ["`bigint`"]),
        ("  n: {type: decimal(12,2)}", ["quotes"]),
        ("  n: decimal(39,2)", ["1 to 38"]),
        ("  n: struct<a:int,A:int>", ["one name"]),
        ("  Body Mass (g): int", ["`body_mass_g`"]),
        ("  id: string", ["twice"]),
        ("  ID: string", ["one name"]),
        ("  _rescued: string", ["adds this column"]),
        ("  n: {type: timestamp, timezone: Europe/Berln}", ["Europe/Berlin"]),
        ("  n: {type: date, formats: ['%d/%M/%Y']}", ["month"]),
        ("  n: {type: int, formats: [excel]}", ["dates"]),
        ("  n: {type: int, aliases: [id]}", ["already names"]),
        ("  n: {type: int, from_path: 'x'}", ["one group"]),
        ("partition_by: [hour(id)]", ["timestamp"]),
        ("partition_by: [day(at), month(at)]", ["repeats"]),
        ("sort_by:\n- id\n- idd", ["line 7", "`id`"]),
        ("sort_by: [id]\nzorder_by: [at]", ["one order"]),
        ("key: [id]", ["mode: merge"]),
        ("mode: merge", ["`key`"]),
        ("mode: upsert", ["`merge`"]),
        ("max_rejected: 0.5", ["0.5%"]),
        ("sort_by: [id", ["not valid YAML"]),
    ],
)
def test_an_error_names_the_place_and_the_remedy(load, more, words):
    with pytest.raises(ContractError) as caught:
        load(BASE + more)
    assert all(word in str(caught.value) for word in ["assets/t.yaml, line", *words])


def test_a_source_stays_inside_landing(load):
    with pytest.raises(ContractError, match="under landing"):
        load(BASE.replace("*.csv", "../*.csv"))


def test_yaml_that_expands_without_end_is_refused(load):
    lists = "".join(f"    k{n}: &k{n} [{', '.join([f'*k{n - 1}' if n else '1'] * 9)}]\n" for n in range(9))
    with pytest.raises(ContractError, match="expands"):
        load(f"{BASE}expectations:\n- type: x\n  kwargs:\n{lists}")


def test_settings_expand_variables_and_keep_secrets(tmp_path, monkeypatch):
    (tmp_path / "lakewright.yaml").write_text("lake: tables\nstorage_options:\n  aws_secret_access_key: ${HUSH}\n")
    with pytest.raises(ContractError, match=r"line 3.*HUSH is not set"):
        load_settings(tmp_path)
    monkeypatch.setenv("HUSH", "s3cr3t")
    settings = load_settings(tmp_path)
    assert (settings.lake, settings.storage_options) == (str(tmp_path / "tables"), {"aws_secret_access_key": "s3cr3t"})
    assert "s3cr3t" not in repr(settings) + settings.redact("it said s3cr3t")


WORDS = ["struct", "array", "map", "decimal", "int", "string", "<", ">", "(", ")", ",", ":", "a", "`b.c`", "5", "2"]


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=2), max_size=12).map(" ".join))
def test_a_type_is_refused_or_prints_as_itself(text):
    try:
        type_ = parse_type(text)
    except ValueError:
        return
    assert parse_type(str(type_)) == type_


KEYS = [
    "source",
    "columns",
    "path",
    "type",
    "default",
    "window",
    "partition_by",
    "expectations",
    "kwargs",
    "mode",
    "key",
    "retention",
    "formats",
    "<<",
]
junk = st.recursive(
    st.sampled_from(["int", "*x", "&x a", "!!int a", "!!binary a", "null", "''", "7d", "[", "'%'", "2026-13-01"]),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3).map(
            lambda pairs: "{" + ", ".join(f"{key}: {value}" for key, value in pairs.items()) + "}"
        )
    ),
)


@given(st.sampled_from(["", *(f"{BASE}{indent}{key}: " for key in KEYS for indent in ("", "  "))]), junk)
def test_any_yaml_is_a_contract_or_a_contract_error(load, start, text):
    with contextlib.suppress(ContractError):
        assert load(start + text).columns
