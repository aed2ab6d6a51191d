"""Lakes that earlier releases wrote open whole, and take further loads."""

import shutil
import tarfile
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml
from projects import Trial

ARCHIVES = sorted(Path(__file__).parent.glob("stored/*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def stored(request):
    """Iceberg names files by absolute path, so each lake is unpacked where it was written."""
    root = Path("/tmp", "lakewright-" + request.param.name.removesuffix(".tar.xz"))
    shutil.rmtree(root, ignore_errors=True)
    with tarfile.open(request.param) as archive:
        archive.extractall(root, filter="data")
    keys = yaml.safe_load((root / "assets/t.yaml").read_text())
    yield Trial(root, keys["format"]).declare(**keys)
    shutil.rmtree(root)


def test_both_formats_are_kept():
    assert {"format-1-delta.tar.xz", "format-1-iceberg.tar.xz"} <= {path.name for path in ARCHIVES}


def test_rows_rejects_deletes_and_ledger_are_all_there(stored):
    nested = {"at": datetime(2026, 3, 4, 10, tzinfo=UTC), "tags": ["a"]}
    assert stored.rows("id", "c", "_rescued") == [[1, nested, {"extra": "kept"}], [4, None, None]]
    assert (stored.sound().deliveries_compared, stored.ingest().version) == (2, None)
    assert [(reject.line, reject.raw) for reject in stored.rejects().rejects] == [(4, "3,x,?,U,,")]
    stored.declare(source={"path": "*", "null_values": ["?"]}).replay()
    stored.load({"d.csv": "id,v,seq,op,c\n2,x,4,U,\n5,x,1,U,\n"})
    assert stored.ids() == [1, 3, 4, 5]
    stored.rollback(1)
    assert stored.ids() == [1, 2]
