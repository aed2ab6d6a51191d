"""Small files that are read together give exactly what each gives alone."""

import json
import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from projects import Trial

from lakewright.engines import local

COLUMNS = {"id": "int", "n": "decimal(9,3)", "day": "date", "s": "string"}
USUAL = {
    "id": ["1", "2"],
    "n": ["1.5", "1.234", "7", ""],
    "day": ["2026-03-04", "25/03/2026"],
    "s": ["a", '"b\nc"', "D"],
}
ODD = {"id": ["x", "1,2"], "n": ['"1,234"', '"2,5"'], "day": ["03/04/2026", "03/25/2026"], "s": ['"open', 'shut"']}


@st.composite
def landings(draw):
    odd, delimiter = draw(st.sampled_from([None, None, *COLUMNS])), draw(st.sampled_from([",", ",", ";", None]))
    cells = st.fixed_dictionaries({k: st.sampled_from(3 * v + (ODD[k] if k == odd else [])) for k, v in USUAL.items()})
    files = {}
    for number in range(draw(st.integers(2, 5))):
        records, end = draw(st.lists(cells, max_size=3)), draw(st.sampled_from(["\n", "\n", "", "\n\n"]))
        if delimiter:
            lines = map(delimiter.join, [list(COLUMNS), *(record.values() for record in records)])
        else:
            lines = (json.dumps({key: value for key, value in record.items() if value}) for record in records)
        files[f"{number}.{'csv' if delimiter else 'jsonl'}"] = "\n".join(lines) + end
    return files


def outcome(files, keys):
    with tempfile.TemporaryDirectory() as root:
        t = Trial(root, "delta").declare(columns=COLUMNS, max_rejected=1, **keys)
        report = t.load(files)
        return report.loaded, report.held, t.read().sort_by("_source_file").to_pylist(), t.rejects().rejects


@settings(max_examples=settings().max_examples // 2)
@given(
    landings(), st.sampled_from([{}, {"mode": "merge", "key": ["id"], "delete_when": {"column": "s", "values": ["D"]}}])
)
def test_together_equals_alone(files, keys):
    together = outcome(files, keys)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(local, "read_together", lambda _: None)
        alone = outcome(files, keys)
    assert together[:2] == alone[:2]
    assert (sorted(together[2], key=repr), together[3]) == (sorted(alone[2], key=repr), alone[3])


@pytest.mark.parametrize("text", ["id,s\n{},a\n", '{{"id":{},"s":"a"}}'])
def test_only_the_odd_file_is_read_alone(delta, monkeypatch, text):
    alone, sink = [], local._Sink
    monkeypatch.setattr(local, "_Sink", lambda arranger, tag, crew: (alone.append(tag), sink(arranger, tag, crew))[1])
    suffix = "csv" if text.startswith("id") else "jsonl"
    files = {f"{n}.{suffix}": text.format(value) for n, value in enumerate([0, 1, '"x"', 3, 3])}
    report = delta.declare(columns={"id": "int", "s": "string"}).load(files)
    assert (alone, len(report.held), delta.ids()) == ([2], 2, [0, 1, 3])
