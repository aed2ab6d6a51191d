"""Real servers on loopback: SeaweedFS for S3 and an Iceberg REST catalog, and PostgreSQL."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pyarrow.fs as pafs
from requirements import require

TOOLS = Path(__file__).parents[1] / ".tools" / "bin"
ACCESS_KEY, SECRET_KEY = "made-up-access-key", "made-up-secret-key"


def find_program(name, *folders):
    places = [os.environ.get("PATH", ""), TOOLS, *folders]
    return require(shutil.which(name, path=os.pathsep.join(map(str, places))), f"the program {name}")


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextlib.contextmanager
def running(command, folder, ready, stop, **options):
    """Run a server until the block ends. `ready` raises OSError until it answers."""
    log = Path(folder, "server.log")
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=folder, stdout=output, stderr=output, **options) as server,
    ):
        try:
            deadline = time.monotonic() + 90
            while True:
                try:
                    ready()
                    break
                except OSError:
                    assert server.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
                    time.sleep(0.2)
            yield
        finally:
            stop(server)


@dataclass(frozen=True)
class S3:
    endpoint: str
    catalog: str
    shell: tuple[str, ...]
    start: Callable[[], None] | None = None
    stop: Callable[[], None] | None = None

    @property
    def options(self):
        return {
            "aws_endpoint_url": self.endpoint,
            "aws_region": "us-east-1",
            "aws_access_key_id": ACCESS_KEY,
            "aws_secret_access_key": SECRET_KEY,
        }

    def new_bucket(self):
        name = uuid.uuid4().hex
        client = pafs.S3FileSystem(
            access_key=ACCESS_KEY,
            secret_key=SECRET_KEY,
            region="us-east-1",
            endpoint_override=self.endpoint,
            allow_bucket_creation=True,
        )
        client.create_dir(name)
        client.open_output_stream(f"{name}/ready").close()
        return f"s3://{name}"

    def new_catalog(self):
        """The properties of an empty REST catalog."""
        name = uuid.uuid4().hex
        command = f"s3tables.bucket -create -name {name} -account admin\n"
        subprocess.run(self.shell, input=command, text=True, capture_output=True, check=True, timeout=60)
        return {"type": "rest", "uri": self.catalog, "prefix": name}


@contextlib.contextmanager
def s3_server():
    weed = find_program("weed")
    *ports, catalog_port = free_ports(9)
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    port = dict(zip(names, ports, strict=True))
    master = f"-master=127.0.0.1:{port['master.port']}.{port['master.port.grpc']}"
    server = contextlib.ExitStack()

    def start():
        server.enter_context(running(command, folder, ready, subprocess.Popen.kill))

    endpoints = (f"http://127.0.0.1:{number}" for number in (port["s3.port"], catalog_port))
    s3 = S3(*endpoints, (weed, "shell", master), start, server.close)

    def ready():
        socket.create_connection(("127.0.0.1", port["s3.port"])).close()
        s3.new_bucket()

    with tempfile.TemporaryDirectory() as folder:
        credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
        identity = {"name": "admin", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
        Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = [
            *(weed, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
            *("-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.max=1000"),
            *("-s3", "-s3.config=s3.json", f"-s3.port.iceberg={catalog_port}"),
            *(f"-filer.localSocket={folder}/filer.sock", f"-s3.localSocket={folder}/s3.sock"),
            *(f"-{name}={number}" for name, number in port.items()),
        ]
        with server:
            start()
            yield s3


@contextlib.contextmanager
def postgres_server():
    """Yields a function that makes an empty database and returns its URL."""
    programs = (
        Path(find_program("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))).resolve().parent
    )
    (port,) = free_ports(1)
    account = {"user": "nobody"} if os.geteuid() == 0 else {}  # PostgreSQL refuses to run as root.

    def new_database():
        name = f"d{uuid.uuid4().hex}"
        command = [programs / "createdb", "-h", "127.0.0.1", "-p", str(port), "-U", "lake", name]
        if subprocess.run(command, capture_output=True, check=False).returncode:
            raise ConnectionError("PostgreSQL is not ready")
        return f"postgresql+psycopg2://lake@127.0.0.1:{port}/{name}"

    with tempfile.TemporaryDirectory() as folder:
        if account:
            shutil.chown(folder, **account)
        initialize = [programs / "initdb", "-D", "data", "-U", "lake", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(initialize, cwd=folder, capture_output=True, check=True, **account)
        command = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", folder, "-F"]
        with running(command, folder, new_database, lambda server: server.send_signal(2), **account):
            yield new_database
