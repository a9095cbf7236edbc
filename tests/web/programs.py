"""A broker, the shop and `askbus web`, as processes."""

import contextlib
import http.client
import json
import os
import re
import subprocess
import tempfile
import time
import urllib.parse
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("ASKBUS_BIN", ROOT / "build/release/bin"))
PATIENCE = 100


def until(condition):
    """Returns its first value that is true."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
    return value


def fetch(url, method="GET", **headers):
    parts = urllib.parse.urlsplit(url)
    with contextlib.closing(http.client.HTTPConnection(parts.netloc, timeout=PATIENCE)) as connection:
        connection.request(method, parts._replace(scheme="", netloc="").geturl(), headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def data(url):
    status, text = fetch(url)
    assert status == 200, text
    return json.loads(text)


class Bus(contextlib.ExitStack):
    def __enter__(self):
        self.address = "127.0.0.1:0"
        self.start_broker()
        return self

    def start(self, program, *arguments):
        log = self.enter_context(tempfile.NamedTemporaryFile("w+"))
        process = self.enter_context(subprocess.Popen(
            [BIN / program, *arguments], stdout=subprocess.DEVNULL, stderr=log,
            env={**os.environ, "ASKBUS_BROKER": self.address}))
        process.log = Path(log.name).read_text
        self.callback(self.end, process)
        until(lambda: re.search(r"^ready .*\n", process.log(), re.M) or process.poll() is not None)
        assert process.returncode is None, process.log()
        process.ready = re.search(r"^ready (.*)", process.log(), re.M)[1]
        return process

    @staticmethod
    def end(process):
        process.kill()
        assert "Sanitizer" not in process.log()

    def start_broker(self):
        self.broker = self.start("askbus-broker", "--listen", self.address, "--http", "127.0.0.1:0")
        self.address = self.broker.ready

    def start_shop(self):
        names = "stock", "payments-1", "mailer", "orders-1", "storefront"
        return {name: self.start("example-shop", name) for name in names}

    def run(self, *arguments):
        return subprocess.run([BIN / "askbus", *arguments], capture_output=True, text=True, timeout=PATIENCE,
                              env={**os.environ, "ASKBUS_BROKER": self.address})

    def taps(self):
        address = re.search(r"^http (.*)", self.broker.log(), re.M)[1]
        return int(re.search(r"^askbus_taps (\d+)", fetch(f"http://{address}/metrics")[1], re.M)[1])
