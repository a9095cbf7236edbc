"""Streams as replies and as fields, with asyncio."""

import asyncio
import itertools
from collections.abc import AsyncIterator
from dataclasses import dataclass

import askbus
import pytest
from support import Echo, fails, until


@askbus.message("test.Count", reply=askbus.Stream[int])
@dataclass
class Count:
    to: int


@askbus.message("test.Sum", reply=int)
@dataclass
class Sum:
    numbers: askbus.Stream[int]


class Counter(askbus.RpcEndpoint):
    def __init__(self, state=None):
        self.state = {} if state is None else state

    @askbus.handler
    async def count(self, message: Count) -> AsyncIterator[int]:
        try:
            for number in range(message.to):
                self.state["at"] = number
                yield number
        finally:
            self.state["ended"] = self.header("tenant")

    @askbus.handler
    async def add(self, message: Sum) -> int:
        return sum([number async for number in message.numbers])

    @askbus.handler("one, then nothing")
    async def stall(self, _):
        try:
            yield 1
            await asyncio.Event().wait()
        finally:
            self.state["ended"] = ""


async def test_a_generator_answers_with_a_stream_that_is_whole(pair):
    counter = await pair.serve(Counter)
    for count in (0, 1, 20_000):
        assert [number async for number in await counter.ask(Count(count))] == list(range(count))


async def test_a_slow_reader_pauses_its_producer_and_nothing_else(pair):
    counter = await pair.serve(Counter, state := {})
    numbers = await counter.ask(Count(10**9))
    assert await anext(numbers) == 0
    for _ in range(50):
        assert await counter.ask(Sum([1, 2])) == 3
    assert state["at"] < 20_000


@pytest.mark.parametrize("message", [(Count(10**9),), ("one, then nothing", None)], ids=["at a yield", "at an await"])
async def test_dropping_a_stream_ends_its_generator(pair, message):
    counter = await pair.serve(Counter, state := {})
    async for _ in await counter.ask(*message):
        break
    await until(lambda: "ended" in state)


async def test_a_generator_has_its_messages_headers_to_the_end(pair):
    counter = await pair.serve(Counter, state := {})
    assert len([number async for number in await counter.with_header("tenant", "acme").ask(Count(5000))]) == 5000
    assert state["ended"] == "acme"


@pytest.mark.parametrize("raised, code", [(ValueError("oops"), "handler_failed"),
                                          (askbus.Refusal(7, "oops"), "refused")])
async def test_what_a_generator_raises_comes_behind_its_last_item(pair, raised, code):
    class Clumsy(askbus.RpcEndpoint):
        @askbus.handler("go")
        def go(self, _):
            yield 1
            raise raised

    items = await (await pair.serve(Clumsy)).ask("go", None)
    assert await anext(items) == 1
    with fails(code, "oops"):
        await anext(items)


async def test_an_item_of_the_wrong_type_ends_the_stream_at_either_end(pair):
    counter = await pair.serve(Counter)
    with fails("handler_failed", "expected int, found str"):
        await counter.ask(Sum([1, "2"]))
    with fails("bad_message", "an item does not fit"):
        await counter.ask("test.Sum", {"numbers": (each for each in [1, "2"])})


async def test_a_stream_is_a_field_from_any_iterable_or_a_writer(pair):
    async def slowly():
        for number in range(5):
            await asyncio.sleep(0)
            yield number

    counter = await pair.serve(Counter)
    assert await counter.ask(Sum(range(50_000))) == sum(range(50_000))
    assert await counter.ask(Sum(slowly())) == 10
    writer, numbers = askbus.make_stream(int)
    total = counter.ask(Sum(numbers))
    with writer:
        for number in range(50_000):
            await writer.write(number)
    assert await total == sum(range(50_000))


async def test_a_writer_that_fails_or_is_dropped_is_an_error_and_not_an_end():
    writer, items = askbus.make_stream()
    writer.fail(askbus.Refusal("late", "too late"))
    with fails("refused", "too late"):
        await anext(items)
    writer, items = askbus.make_stream()
    del writer
    with fails("handler_failed", "dropped before close()"):
        await anext(items)


async def test_a_two_way_stream_goes_in_step(pair):
    class Doubler(askbus.RpcEndpoint):
        @askbus.handler("double")
        async def double(self, numbers):
            async for number in numbers:
                yield 2 * number

    writer, numbers = askbus.make_stream()
    doubled = await (await pair.serve(Doubler)).ask("double", numbers)
    for number in range(20):
        await writer.write(number)
        assert await anext(doubled) == 2 * number
    doubled.close()
    await until(writer.cancelled)


async def test_a_stream_that_nobody_takes_ends_its_generator(pair):
    async def waiting():
        try:
            began.set()
            yield await asyncio.Event().wait()
        finally:
            ended.set()

    class Deaf(askbus.RpcEndpoint):
        @askbus.handler("listen")
        async def listen(self, _):
            await began.wait()

    began, ended = asyncio.Event(), asyncio.Event()
    await (await pair.serve(Deaf)).ask("listen", waiting())
    await ended.wait()


async def test_a_stream_is_passed_on_with_what_is_unread(pair):
    counter, echo = await pair.serve(Counter), await pair.serve(Echo)
    numbers = await counter.ask(Count(5000))
    assert await anext(numbers) == 0
    assert [number async for number in await echo.ask("back", numbers)] == list(range(1, 5000))
    with fails("invalid_argument", "passed on"):
        await anext(numbers)


async def test_a_read_that_times_out_loses_no_item():
    writer, items = askbus.make_stream()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(anext(items), 0.01)
    await writer.write("late")
    assert await anext(items) == "late"


async def test_a_stream_of_an_endpoint_that_is_stopped_ends_in_an_error(pair):
    counter = pair.server.setup_endpoint(Counter, "counter")
    items = await pair.client.select(counter.uri).ask("one, then nothing", None)
    assert await anext(items) == 1
    pair.server.stop(counter)
    with pytest.raises(askbus.Error, match="broke off"):
        await anext(items)


async def test_closing_an_env_lets_its_streams_finish(broker, client):
    server = await askbus.RpcEnv(name="server", brokers=[broker]).start()
    numbers = await client.select(server.setup_endpoint(Counter, "counter").uri).ask(Count(20_000))
    server.shutdown()
    assert [number async for number in numbers] == list(range(20_000))
    assert await server.close() == 0


async def test_a_publication_cannot_hold_a_stream(env):
    with fails("bad_message", "a Stream has one reader"):
        env.publish("topic", "t", (number for number in itertools.count()))
