"""Memory stays flat. The long form passes ten million messages."""

import asyncio
import gc
import os
import resource
import threading
import weakref
from dataclasses import dataclass
from pathlib import Path

import askbus
import pytest
from support import FULL, Echo, Greet, Greeter, until


def resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


@askbus.message("test.Note")
@dataclass
class Note:
    text: str
    ref: askbus.RpcEndpointRef


class Everything(Greeter):
    @askbus.handler
    async def note(self, note: Note):
        pass

    @askbus.handler("slow")
    async def slow(self, body):
        await asyncio.sleep(0)
        return body

    @askbus.handler("refuse")
    async def refuse(self, suspends):
        if suspends:
            await asyncio.sleep(0)
        raise askbus.Refusal("no")

    @askbus.handler("wait")
    async def wait(self, _):
        await asyncio.Event().wait()

    @askbus.handler("stream")
    async def stream(self, items):
        async for item in items:
            yield item


@pytest.mark.timeout(900)
def test_messages_of_every_kind_leave_nothing_behind(broker):
    async def read(ref):
        return [item async for item in await ref.ask("stream", (str(number) for number in range(5)))]

    async def round_of_2000(ref):
        abandoned = [ref.ask("wait", None) for _ in range(20)]
        for number in range(1000):
            await ref.send(Note(str(number), ref))
        await asyncio.gather(*(ref.ask(Greet("leo")) for _ in range(400)), *(read(ref) for _ in range(20)),
                             *(ref.ask("slow", {"n": [n]}) for n in range(300)),
                             *(ref.ask("refuse", n % 2) for n in range(100)), return_exceptions=True)
        for waiting in abandoned:
            waiting.cancel()

    async def measure(rounds):
        async with askbus.RpcEnv(name="server", brokers=[broker]) as server, askbus.RpcEnv(brokers=[broker]) as client:
            ref = await client.setup_endpoint_ref(server.setup_endpoint(Everything, "all", reentrant=True).uri)
            sizes = []
            for _ in range(5):
                for _ in range(rounds // 5):
                    await round_of_2000(ref)
                gc.collect()
                sizes.append((resident(), len(gc.get_objects())))
            return sizes

    sizes = asyncio.run(measure(5000 if FULL else 250))
    print("figure: MB and objects after each fifth:", [(size >> 20, objects) for size, objects in sizes])
    assert sizes[-1][0] - sizes[1][0] < 8 << 20
    assert sizes[-1][1] - sizes[1][1] < 1000


async def test_an_endpoint_that_has_stopped_lets_go_of_its_object_and_arguments(env):
    class Holder(Echo):
        def __init__(self, argument):
            alive.add(self)
            self.schedule_repeating(1000, lambda: argument)

    alive = weakref.WeakSet([argument := asyncio.Event()])
    holder = env.setup_endpoint(Holder, "holder", argument)
    del argument
    await holder.ask("n", 1)
    assert len(alive) == 2
    env.stop(holder)
    await until(lambda: not alive)


def test_envs_that_have_closed_leave_no_thread_or_descriptor(broker):
    async def awaited():
        async with askbus.RpcEnv(brokers=[broker]) as env:
            await env.setup_endpoint(Greeter, "greeter", own_thread=True).ask(Greet("leo"))

    def use():
        asyncio.run(awaited())
        with askbus.sync.RpcEnv(brokers=[broker]) as env:
            env.on_dead_letter(print)
            env.setup_endpoint(Greeter, "greeter").ask(Greet("leo"))
        for thread in threading.enumerate():
            if thread.name.startswith("askbus"):
                thread.join()
        gc.collect()
        return len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task"))

    before = use()
    after = [use() for _ in range(10)][-1]
    assert after[0] <= before[0] + 2 and after[1] <= before[1] + 2
