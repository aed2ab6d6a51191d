import random
from dataclasses import replace

import pytest
from lakes import entry

from lakewright.errors import TableError
from lakewright.operations.rollback import rollback
from lakewright.storage import Folder
from lakewright.tables import ledger_files
from lakewright.tables.ledger import Ledger
from lakewright.tables.ledger_files import Manifest
from lakewright.tables.protocol import Change


def test_segments_agree_with_a_dictionary_and_stay_few(tmp_path):
    ledger, model, draw, written = Ledger(Folder(str(tmp_path)), Manifest()), {}, random.Random(1), 0
    for version in range(1, 200):
        record = [entry(str(draw.randrange(600)), rows=version) for _ in range(draw.randrange(1, 6))]
        forget = draw.sample(sorted(model), min(len(model), draw.randrange(2)))
        model = {name: rows for name, rows in model.items() if name not in forget} | {e.name: e.rows for e in record}
        segments = ledger.write_segments(ledger_files.new_id(version), record, forget)
        ledger, written = Ledger(ledger.folder, Manifest(segments=segments)), written + segments[-1].rows
        assert sorted((row["name"], row["rows"]) for row in ledger.entries.to_pylist()) == sorted(model.items())
        assert len(segments) <= 8
    assert written < 200 * 30


def test_undeclared_names_survive_merges_and_are_held_once(tmp_path):
    ledger, lists = Ledger(Folder(str(tmp_path)), Manifest()), [(), ("a", 'b,"é'), ("c",)]
    for version in range(1, 8):
        record = [replace(entry(f"{version}.{at}"), undeclared=lists[(version + at) % 3]) for at in range(2)]
        segments = ledger.write_segments(ledger_files.new_id(version), record, ())
        ledger = Ledger(ledger.folder, Manifest(segments=segments))
    found = {each.name: each.undeclared for each in ledger.loaded()}
    assert found == {f"{version}.{at}": lists[(version + at) % 3] for version in range(1, 8) for at in range(2)}
    assert len({id(names) for names in found.values()}) == 3


def test_facts_and_tombstones_carry_over(lake):
    snapshot = lake.table.prepare()
    snapshot.layout.folder.write("_lakewright/tombstones/a.parquet", b"x")
    lake.table.commit(
        Change("ingest", facts={"a": [1], "b": 1}, tombstones=["_lakewright/tombstones/a.parquet"]), snapshot
    )
    lake.table.commit(Change("ingest", facts={"b": 2}, summary={"n": {"m": 1}}), lake.table.prepare())
    ledger = lake.table.snapshot().ledger
    assert (ledger.facts, ledger.tombstones) == ({"a": [1], "b": 2}, ("_lakewright/tombstones/a.parquet",))
    assert lake.table.history()[0].summary == {"n": {"m": 1}}


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("damage", [flip, lambda path: path.unlink(), lambda path: path.write_bytes(b"")])
@pytest.mark.parametrize("suffix", ["json", "parquet"])
def test_damage_is_an_error_never_a_second_load_and_rollback_mends_it(lake, damage, suffix):
    lake.load("a", 1)
    lake.load("b", 2)
    damage(max(lake.path.glob(f"_lakewright/ledger/*.{suffix}")))
    with pytest.raises(TableError, match=r"this ledger file .* rollback"):
        lake.load("b", 2)
    rollback(lake.contract, lake.table, 1)
    lake.load("b", 2)
    assert lake.ids() == [1, 2]


def test_a_newer_ledger_format_is_refused(delta):
    delta.load("a", 1)
    (manifest,) = delta.path.glob("_lakewright/ledger/*.json")
    manifest.write_bytes(manifest.read_bytes().replace(b'"format": 1', b'"format": 2'))
    with pytest.raises(TableError, match="Upgrade Lakewright"):
        delta.table.prepare()
