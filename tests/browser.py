"""Headless Chromium, which can reach loopback and nothing else."""

import base64
import contextlib
import itertools
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from requirements import require


def wait_for(probe, what, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.3)
    return found


class Page:
    def __init__(self, socket):
        self.socket, self.numbers, self.session = socket, itertools.count(), {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        self.call("Emulation.setDeviceMetricsOverride", width=1680, height=900, deviceScaleFactor=1, mobile=False)

    def call(self, method, **params):
        number = next(self.numbers)
        self.socket.send(json.dumps({"id": number, "method": method, "params": params, **self.session}))
        while (answer := json.loads(self.socket.recv(120))).get("id") != number:
            pass
        return answer["result"]

    def evaluate(self, script):
        return self.call("Runtime.evaluate", expression=script, returnByValue=True)["result"].get("value")

    def open(self, url, *texts):
        """Go there, and wait until the page shows all of the texts."""
        self.call("Page.navigate", url=url)
        wait_for(lambda: all(text in (self.evaluate("document.body.innerText") or "") for text in texts), texts, 90)

    def screenshot(self, name):
        """Kept only if SCREENSHOTS names a folder."""
        if folder := os.environ.get("SCREENSHOTS"):
            time.sleep(3)
            Path(folder, f"{name}.png").write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))


@contextlib.contextmanager
def chromium(profile):
    program = require(shutil.which("chromium"), "Chromium")
    client = pytest.importorskip("websockets.sync.client")
    options = ["--headless", "--disable-gpu", "--disable-dev-shm-usage", "--hide-scrollbars", "--no-proxy-server"]
    options += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    options += ["--remote-debugging-port=0", f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
    process = subprocess.Popen([program, *options], stderr=subprocess.DEVNULL, start_new_session=True)
    try:
        note = Path(profile, "DevToolsActivePort")
        port, path = wait_for(lambda: note.exists() and note.read_text().split(), "Chromium to start", 60)
        with client.connect(f"ws://127.0.0.1:{port}{path}", max_size=None, proxy=None) as socket:
            yield Page(socket)
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
