"""What mypy makes of a user's program."""

import os
import subprocess
import sys

PROGRAM = '''
from dataclasses import dataclass
import askbus

@askbus.message("hello.Greet")
@dataclass
class Greet(askbus.Request[str]):
    name: str

class Greeter(askbus.RpcEndpoint):
    async def on_start(self) -> None:
        await self.join("greeters")

    @askbus.handler
    async def greet(self, message: Greet) -> str:
        return self.header("tenant") + message.name

async def main(words: askbus.Stream[str], script: askbus.sync.RpcEnv) -> None:
    async with askbus.RpcEnv(brokers=["a:1"]) as env:
        greeter = env.setup_endpoint(Greeter, "greeter").with_timeout(1)
        print((await greeter.ask(Greet("leo"))).upper(), script.select("greeter").ask(Greet("leo")).upper())
        reply = await greeter.ask(Greet("leo"))
        number: int = reply  # wrong
        greeter.with_timeout("1s")  # wrong
        askbus.RpcEnv(broker="a:1")  # wrong
        await script.select("greeter").ask(Greet("leo"))  # wrong
        async for word in words:
            number = word  # wrong
'''


def test_mypy_finds_the_mistakes_and_nothing_else(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    run = subprocess.run([sys.executable, "-m", "mypy", "--strict", "--cache-dir", os.devnull, "program.py"],
                         cwd=tmp_path, capture_output=True, text=True)
    found = {line.split(": error")[0] for line in run.stdout.splitlines() if ": error" in line}
    assert found == {f"program.py:{number}" for number, line in enumerate(PROGRAM.split("\n"), 1)
                     if line.endswith("# wrong")}, run.stdout + run.stderr
