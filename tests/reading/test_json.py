import json
import math
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from readings import read

from lakewright.landing import limits

LAYOUTS = {
    "lines": lambda records: "".join(json.dumps(record) + "\n" for record in records),
    "compact": lambda records: "\r\n".join(json.dumps(r, separators=(",", ":"), ensure_ascii=False) for r in records),
    "array": json.dumps,
    "pretty array": lambda records: json.dumps(records, indent=4),
    "concatenated": lambda records: "".join(map(json.dumps, records)),
    "pretty objects": lambda records: "\n".join(json.dumps(record, indent=1) for record in records),
    "envelope": lambda records: json.dumps({"a": [{"]": 1}], "d": {"x": "}", "rows": records}, "z": None}, indent=2),
    "pages": lambda records: "\n".join(json.dumps({"d": {"rows": [record]}}) for record in records),
}
COLUMNS = {"n": "bigint", "s": "string", "c": "struct<a:int,t:array<string>>", "m": "map<string,array<int>>"}
text = st.text('a"\\{}[],:\n é\U0001f600', max_size=6)
integers = st.none() | st.integers(-5, 5)
anything = st.recursive(integers | text | st.booleans(), lambda v: st.lists(v) | st.dictionaries(text, v), max_leaves=4)
records = st.fixed_dictionaries(
    {},
    optional={
        "n": st.none() | st.integers(-(2**63), 2**63 - 1),
        "s": st.none() | text,
        "c": st.none() | st.fixed_dictionaries({"a": integers, "t": st.none() | st.lists(st.none() | text)}),
        "m": st.none() | st.dictionaries(text, st.none() | st.lists(integers), max_size=3),
        "extra": anything,
    },
)


@given(st.lists(records, max_size=6), st.sampled_from(sorted(LAYOUTS)), st.sampled_from([9, 50, 1 << 20]))
def test_every_layout_gives_the_records_back(records, layout, block):
    source = {"records": "d.rows"} if layout in ("envelope", "pages") else {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "BLOCK_BYTES", block)
        result = read(LAYOUTS[layout](records), COLUMNS, "a.json", source)
    assert (result.held, result.rejects) == (None, [])
    assert result.rows == [[record.get(name) for name in COLUMNS] for record in records]
    assert result.rescued == [{"extra": record["extra"]} if "extra" in record else None for record in records]


@given(st.lists(st.text('{}[]":,1n\\ ', max_size=8).map('{{"n":{}}}'.format) | st.text('{}":1', max_size=5)))
def test_each_line_is_a_row_or_a_reject(lines):
    lines = ['{"n":1}', *lines]
    result = read("\n".join(lines), {"n": "string"}, "a.jsonl")
    expected = []
    for number, line in enumerate(lines, 1):
        try:
            assert isinstance(json.loads(f"[{line.replace('}{', '},{')}]" if line else "[{}]")[0], dict)
        except (ValueError, AssertionError):
            expected.append(number)
    assert set(expected) <= set(result.lines)
    assert len(result.rows) + len(result.rejects) >= sum(map(bool, lines))


def test_scalars_keep_their_text():
    lines = [
        '{"n":"7","s":1.10}',
        '{"n":true}',
        '{"n":5,"n":6}',
        '{"n":7,"s":',
        '{"s":{"a": [1]}}',
        "[1]",
        '{"s":"\\ud800"}',
    ]
    result = read("\n".join([*lines, '{"n":1e2,"s":12345678901234567890}']), {"n": "int", "s": "string"}, "a.jsonl")
    assert result.rows == [[7, "1.10"], [None, '{"a": [1]}'], [100, "12345678901234567890"]]
    assert [(r["line"], r["raw"]) for r in result.rejects] == [(n, lines[n - 1]) for n in (2, 3, 4, 6, 7)]


def test_long_numbers_never_pass_through_a_float():
    result = read('{"d":12345678901234567890.1234567891,"f":NaN}', {"d": "decimal(38,10)", "f": "double"}, "a.json")
    assert result.rows[0][0] == Decimal("12345678901234567890.1234567891")
    assert math.isnan(result.rows[0][1])


def test_a_nested_fault_names_its_path():
    columns = {"l": "array<struct<q:int>>", "m": "map<int,int>"}
    lines = ['{"l":[{"q":1},{"q":2.5}]}', '{"l":{}}', '{"m":{"1":1,"01":2}}', '{"m":{"x":1}}', '{"l":[3]}', '{"l":""}']
    result = read("\n".join(lines), columns, "a.jsonl")
    assert [(r["line"], r["column"]) for r in result.rejects] == [(1, "l.q"), (2, "l"), (3, "m"), (4, "m"), (5, "l")]
    assert result.rows == [[None, None]]


def test_undeclared_fields_are_rescued_in_the_shape_of_the_record():
    columns = {"l": "array<struct<q:int>>", "m": "map<string,struct<q:int>>"}
    record = {"l": [{"q": 1}, {"q": 2, "x": [1]}], "m": {"a": {"q": 1}, "b": {"y": None}}}
    result = read(json.dumps([record, {"l": [{"q": 1}]}]), columns, "a.json")
    assert result.rescued == [{"l": [None, {"x": [1]}], "m": {"b": {"y": None}}}, None]
    assert result.unknown == ["l.x", "m.y"]


def test_each_record_may_spell_a_name_its_own_way():
    columns = {"tier": {"type": "string", "default": "standard", "aliases": ["level"]}}
    lines = [
        '{"level":"a"}',
        '{"Tier":"b"}',
        '{"tier":null}',
        "{}",
        '{"tier":"c","TIER":"d"}',
        '{"tier":"e","level":"f"}',
    ]
    result = read("\n".join(lines), columns, "a.jsonl")
    assert (result.values, result.rescued[-1], result.lines) == (["a", "b", None, "standard", "c"], {"TIER": "d"}, [6])


def test_rejects_in_an_array_carry_their_line():
    result = read('[\n {"n": 1},\n {\n  "n": "x"\n },\n 5,\n null\n]', {"n": "int"}, "a.json")
    assert (result.values, result.lines) == ([1], [3, 6, 7])


@pytest.mark.parametrize(
    ("data", "source", "words"),
    [
        ('[{"n":1},\n{"n":2}', {}, "cut short"),
        ('[{"n":1},\n{"n" 2}]', {}, "line 2"),
        ('[{"n":1},]', {}, "broken"),
        ('[{"n":1}] x', {}, "broken"),
        ('{\n"n":1}{\n"n":', {}, "cut short"),
        ('{"error":"quota"}', {"records": "rows"}, "source.records"),
        ('{"rows":[{"n":1}],"next":', {"records": "rows"}, "cut short"),
        ('{"n":' + "[" * 70 + "]" * 70 + "}", {}, "limit"),
        ('{"n":' + "[" * 50_000 + "]" * 50_000 + "}", {}, "limit"),
    ],
    ids=range(9),
)
def test_a_broken_document_loads_nothing(data, source, words):
    result = read(data, {"n": "int"}, "a.json", source)
    assert words in result.held
    assert not result.rows


@pytest.mark.parametrize("line", ['{"n":1} 5 {"n":2}', '{"n":"C:\\NaN"}', "[1]"])
@pytest.mark.parametrize("first", [True, False])
def test_a_line_that_is_more_or_less_than_objects_is_one_reject(line, first):
    lines = [line, '{"n":3}', '{"n":4}'][:: 1 if first else -1]
    result = read("\n".join(lines), {"n": "string"}, "a.jsonl")
    assert (sorted(result.values), [reject["raw"] for reject in result.rejects]) == (["3", "4"], [line])


@pytest.mark.parametrize("data", ['{\n"n":1} 5 {"n":2}', '{\n"n":1,\n"x":[\n{"n":7}\n]\n}\n{\n"n":2,'])
def test_no_part_of_a_broken_document_passes_for_a_record(data):
    assert "sent again" in read(data, {"n": "int"}, "a.json").held


@given(st.lists(st.tuples(integers, text, st.lists(integers, max_size=2)), min_size=1, max_size=4), st.data())
def test_white_space_between_any_tokens_changes_nothing(rows, data):
    """Each gap is the same in every record or differs, since records that are spelled alike take a quicker way."""
    gap, usual = st.sampled_from(["", "", "", " ", "\t  "]), {}

    def spaced(n, s, items):
        inner = [part for item in items for part in (",", json.dumps(item))][1:]
        tokens = [
            "{",
            '"n"',
            ":",
            json.dumps(n),
            ",",
            '"s"',
            ":",
            json.dumps(s),
            ",",
            '"t"',
            ":",
            "[",
            *inner,
            "]",
            "}",
        ]
        usual.update({at: data.draw(gap) for at in range(len(tokens)) if at not in usual})
        odd = data.draw(st.dictionaries(st.integers(0, len(tokens)), gap, max_size=1))
        return "".join(token + (usual | odd)[at] for at, token in enumerate(tokens))

    records, columns = [spaced(*row) for row in rows], {"n": "string", "s": "string", "t": "array<string>"}
    expected = [[n if n is None else str(n), s, [i if i is None else str(i) for i in t]] for n, s, t in rows]
    assert read("\n".join(records), columns, "a.jsonl").rows == expected
    listed = read(f"[{','.join(records)}, 7 ]", columns, "a.json")
    assert (listed.rows, [reject["raw"] for reject in listed.rejects]) == (expected, ["7"])
