import asyncio
import contextlib
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import askbus
import pytest

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("ASKBUS_BIN", ROOT / "build/release/bin"))
FULL = "ASKBUS_FULL" in os.environ
PATIENCE = 100


class Process(subprocess.Popen):
    """With its standard error in its output."""

    def __init__(self, *command, env=None, **options):
        super().__init__(list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                         stderr=subprocess.STDOUT, env={**os.environ, **(env or {})}, **options)

    def line(self):
        return self.stdout.readline().rstrip("\n")

    def ready(self):
        line = self.line()
        assert line.startswith("ready"), line + self.stdout.read()
        return line.partition(" ")[2]

    def finish(self):
        """Its status, and the rest of its output."""
        self.stdin.close()
        output = self.stdout.read()
        return self.wait(PATIENCE), output

    def __exit__(self, *details):
        self.kill()
        super().__exit__(*details)


def start_broker(processes, *options, address="127.0.0.1:0"):
    broker = processes(BIN / "askbus-broker", "--listen", address, "--log-level", "error", *options)
    broker.address = broker.ready()
    return broker


def python(code):
    """The command that runs it, with askbus imported and warnings as errors."""
    return sys.executable, "-B", "-u", "-W", "error", "-c", "import asyncio, askbus\n" + textwrap.dedent(code)


@contextlib.contextmanager
def fails(code, text="", may_have_run=None):
    with pytest.raises(askbus.Error) as caught:
        yield caught
    assert (caught.value.code, text in str(caught.value)) == (code, True), str(caught.value)
    assert may_have_run in (None, caught.value.may_have_run)


async def until(condition):
    while not condition():
        await asyncio.sleep(0.002)


@askbus.message("hello.Greet", reply=str)
@dataclass
class Greet:
    name: str


class Greeter(askbus.RpcEndpoint):
    @askbus.handler
    async def greet(self, message: Greet) -> str:
        return f"Hello, {message.name}"


class Echo(askbus.RpcEndpoint):
    @askbus.handler("*")
    def echo(self, body):
        return body


class Recorder(askbus.RpcEndpoint):
    """Puts each body into a queue."""

    def __init__(self, queue):
        self.queue = queue

    @askbus.handler("*")
    def record(self, body):
        self.queue.put_nowait(body)
