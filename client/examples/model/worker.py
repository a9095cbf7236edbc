"""worker.py [REQUESTS_AT_ONCE]: a member of the pool, as model-worker is. On SIGTERM it finishes its streams."""

import asyncio
import sys
from collections.abc import AsyncIterator

import askbus
from messages import Generate


class Model(askbus.RpcEndpoint):
    def __init__(self, at_once: int) -> None:
        self.at_once = at_once

    async def on_start(self) -> None:
        await self.join("workers", max_in_flight=self.at_once)
        print("ready", self.env.name, file=sys.stderr)

    @askbus.handler
    async def generate(self, request: Generate) -> AsyncIterator[str]:
        outcome = "cancelled"
        try:
            for index in range(request.tokens):
                if request.milliseconds_each > 0:
                    await asyncio.sleep(request.milliseconds_each / 1000)
                yield f"{request.prompt}-{index}"
            outcome = "complete"
        finally:
            print(askbus.printable(self.header("tenant")), outcome, flush=True)


async def main() -> None:
    async with askbus.RpcEnv.from_environment(shutdown_timeout=60) as env:  # Longer than any stream.
        env.setup_endpoint(Model, "model", int(sys.argv[1]) if len(sys.argv) > 1 else 8)
        await env.run_until_signal()


try:
    asyncio.run(main())
except (askbus.Error, ValueError) as error:
    sys.exit(str(error))
