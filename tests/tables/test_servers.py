"""The whole product on a real S3 server, with PostgreSQL and a REST service as catalogs."""

import importlib.util
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from lakes import Lake
from requirements import require
from servers import S3, SECRET_KEY, free_ports, postgres_server, s3_server

from lakewright import Project
from lakewright.errors import ContractError, StorageError
from lakewright.operations.rollback import rollback
from lakewright.operations.vacuum import vacuum
from lakewright.storage import Folder


def require_module(name):
    require(importlib.util.find_spec(name), f"the package {name}")


@pytest.fixture(scope="module")
def s3():
    require_module("obstore")
    with s3_server() as server:
        yield server


@pytest.fixture(scope="module")
def new_database():
    require_module("psycopg2")
    with postgres_server() as server:
        yield server


@pytest.fixture(params=["delta", "postgres", "rest"])
def remote(request, s3, tmp_path):
    bucket = s3.new_bucket()
    settings = {"landing": f"{bucket}/landing", "lake": f"{bucket}/lake", "storage_options": s3.options}
    if request.param == "delta":
        return Lake(tmp_path, "delta", **settings)
    catalog = s3.new_catalog() if request.param == "rest" else {"uri": request.getfixturevalue("new_database")()}
    return Lake(tmp_path, "iceberg", catalog=catalog, namespace="sales", **settings)


# SeaweedFS's REST catalog lets several racing creates or commits all succeed, so it cannot serve racing writers.
atomic = pytest.mark.parametrize("remote", ["delta", "postgres"], indirect=True)


@atomic
def test_racing_runs_load_each_file_once(remote):
    remote.declare(partition_by=["v"], sort_by=["id"])
    landing = Folder(remote.settings.landing, remote.settings.storage_options)
    for number in range(4):
        landing.write(f"{number} é.csv", f"id,v\n{number},a b%{number % 2}\n".encode())
    command = [sys.executable, "-m", "lakewright", "ingest", "--project", remote.root]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) for _ in range(3)]
    outputs = [run.communicate(timeout=300)[0] for run in runs]
    assert [run.returncode for run in runs] == [0] * 3, outputs
    assert remote.ids() == [0, 1, 2, 3]
    assert not Project(remote.root).verify("t", deep=True).needs_attention


@atomic
def test_eight_racing_writers_all_finish(remote):
    with ThreadPoolExecutor(8) as pool:
        versions = pool.map(lambda number: [remote.load("shared", 100), remote.load(f"{number}", number)], range(8))
        assert sorted(version for made in versions for version in made if version) == list(range(1, 10))
    assert remote.ids() == [*range(8), 100]


def test_corrections_new_columns_rollback_and_vacuum(remote):
    remote.load("a", 1)
    remote.declare({"id": "bigint", "v": "string", "w": "int"}, iceberg_metadata=remote.format == "delta")
    remote.correct("b", 2)
    snapshot = remote.table.snapshot()
    (undone,) = snapshot.files
    rollback(remote.contract, remote.table, 1)
    assert undone.path in vacuum(remote.contract, remote.table, timedelta(0)).deleted
    assert snapshot.layout.folder.stat(undone.path) is None
    remote.load("c", {"id": 3, "w": 1})
    assert (remote.ids(), remote.names()) == ([1, 3], ["a", "c"])
    stored = b"".join(snapshot.layout.folder.read(file.path) for file in snapshot.layout.folder.list())
    assert SECRET_KEY.encode() not in stored


@pytest.mark.parametrize("remote", ["delta"], indirect=True)
def test_an_unchanged_object_is_not_downloaded(remote, monkeypatch):
    landing, opened, real = Folder(remote.settings.landing, remote.settings.storage_options), [], Folder.open
    landing.write("old.csv", b"id,v\n1,a\n")
    Project(remote.root).ingest("t")
    landing.write("new.csv", b"id,v\n2,b\n")
    monkeypatch.setattr(Folder, "open", lambda folder, path: (opened.append(path), real(folder, path))[1])
    Project(remote.root).ingest("t")
    assert ({path for path in opened if path.endswith(".csv")}, remote.ids()) == ({"new.csv"}, [1, 2])


def test_listings_go_past_one_page(s3):
    folder = Folder(s3.new_bucket(), s3.options) / "many"
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: folder.write(f"{number}", b""), range(1005)))
    assert len(folder.list()) == 1005


class ForgetfulStore(BaseHTTPRequestHandler):
    """Empty, and accepts every write, as a server does that ignores If-None-Match."""

    def answer(self, status, body=b""):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", '"1"')
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.answer(*((200, b"<ListBucketResult></ListBucketResult>") if "list-type" in self.path else (404,)))

    def do_HEAD(self):
        self.answer(404)

    def do_PUT(self):
        self.server.written.append(self.path)
        self.answer(200)

    def do_DELETE(self):
        self.answer(204)

    def do_POST(self):
        self.answer(200, b"<DeleteResult><Deleted><Key>probe</Key></Deleted></DeleteResult>")

    def log_message(self, *_):
        pass


def test_a_store_without_conditional_put_is_refused(tmp_path):
    require_module("obstore")
    with ThreadingHTTPServer(("127.0.0.1", 0), ForgetfulStore) as server:
        server.written = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        options = S3(f"http://127.0.0.1:{server.server_port}", "", ()).options
        try:
            with pytest.raises(ContractError, match="does not honour conditional put"):
                Lake(tmp_path, "delta", lake="s3://bucket/lake", storage_options=options).table.prepare()
        finally:
            server.shutdown()
    assert not any("_delta_log" in path for path in server.written)


def test_a_catalog_that_is_down_gives_one_message_without_the_password(tmp_path):
    require_module("psycopg2")
    uri = f"postgresql+psycopg2://lake:made-up-password@127.0.0.1:{free_ports(1)[0]}/lake"
    with pytest.raises(StorageError, match="storage or catalog failed") as caught:
        Lake(tmp_path, "iceberg", catalog={"uri": uri}).table.prepare()
    assert "made-up-password" not in str(caught.value)


def test_iceberg_on_object_storage_needs_a_named_catalog(s3, tmp_path):
    with pytest.raises(ContractError, match="Name a catalog"):
        Lake(tmp_path, "iceberg", lake=s3.new_bucket(), storage_options=s3.options).table.prepare()
