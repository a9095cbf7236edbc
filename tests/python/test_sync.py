"""The blocking forms."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import askbus
import pytest
from support import Echo, Greet, Greeter, fails


@pytest.fixture
def server(broker):
    with askbus.sync.RpcEnv(name="server", brokers=[broker]) as env:
        yield env


@pytest.fixture
def client(broker, monkeypatch):
    monkeypatch.setenv("ASKBUS_BROKER", broker)
    with askbus.sync.RpcEnv.from_environment(name="client") as env:
        yield env


def test_a_script_asks_an_async_endpoint_from_many_threads(server, client):
    server.setup_endpoint(Greeter, "greeter")
    greeter = client.wait_for_endpoint("askbus://server/user/greeter", 60)
    with ThreadPoolExecutor(8) as threads:
        replies = list(threads.map(lambda number: greeter.ask(Greet(str(number))), range(2000)))
    assert replies == [f"Hello, {number}" for number in range(2000)]
    with fails("unhandled"):
        greeter.ask("other", None)


def test_it_works_inside_a_running_loop_as_in_a_notebook(server, client):
    async def cell():
        return client.select(server.setup_endpoint(Greeter, "greeter").uri).ask(Greet("leo"))

    assert asyncio.run(cell()) == "Hello, leo"


def test_a_handler_blocks_for_an_ask_that_inherits_its_deadline(server, client):
    class Clock(askbus.sync.RpcEndpoint):
        @askbus.handler("left")
        def left(self, _):
            return self.time_left()

    class Relay(askbus.sync.RpcEndpoint):
        def on_start(self):
            self.join("relays")

        @askbus.handler("relay")
        def relay(self, target):
            return target.ask("left", None)

    relay = server.setup_endpoint(Relay, "relay")
    with fails("invalid_argument", "cannot answer its own ask"):
        relay.ask("relay", relay)
    assert 0 < client.select("cluster://default/relays").with_timeout(19).ask(
        "relay", client.setup_endpoint(Clock, "clock")) <= 19.01


def test_a_handler_that_blocks_can_see_that_its_caller_has_gone(server, client):
    class Busy(askbus.sync.RpcEndpoint):
        @askbus.handler("work")
        def work(self, _):
            while not self.cancelled():
                noticed.wait(0.001)
            noticed.set()
            timed_out.wait()

    noticed, timed_out = threading.Event(), threading.Event()
    busy = client.setup_endpoint_ref(server.setup_endpoint(Busy, "busy").uri)
    with fails("timeout"):
        busy.with_timeout(1).ask("work", None)
    timed_out.set()
    assert noticed.wait(60)


def test_a_blocking_call_in_an_async_handler_is_refused(server):
    class Careless(askbus.RpcEndpoint):
        @askbus.handler("go")
        async def go(self, _):
            assert await asyncio.to_thread(greeter.ask, Greet("ada")) == "Hello, ada"
            return greeter.ask(Greet("leo"))

    greeter = server.setup_endpoint(Greeter, "greeter")
    with fails("handler_failed", "askbus.sync.RpcEndpoint"):
        server.setup_endpoint(Careless, "careless").ask("go", None)


def test_a_blocking_handler_may_call_what_runs_a_loop_of_its_own(server):
    class Wrapper(askbus.sync.RpcEndpoint):
        @askbus.handler("go")
        def go(self, _):
            return asyncio.run(asyncio.sleep(0, "done"))

    assert server.setup_endpoint(Wrapper, "wrapper").ask("go", None) == "done"


def test_what_waits_for_room_outlasts_the_loop_that_sent_it():
    class Slow(askbus.sync.RpcEndpoint):
        @askbus.handler("n")
        def take(self, number):
            released.wait()
            seen.append(number)

    async def flood():
        for number in range(100):
            askbus.RpcEndpointRef(slow).send("n", number)

    released, seen = threading.Event(), []
    with askbus.sync.RpcEnv(inbox_limit=(4, 1 << 20)) as env:
        slow = env.setup_endpoint(Slow, "slow")
        asyncio.run(flood())
        released.set()
    assert seen == list(range(100))


def test_an_env_is_closed_from_another_loop_if_its_own_has_gone():
    class Slow(askbus.RpcEndpoint):
        @askbus.handler("n")
        async def take(self, number):
            seen.append(number)
            await asyncio.sleep(0.001)

    async def start():
        slow = (await env.start()).setup_endpoint(Slow, "slow")
        for number in range(20):
            await slow.send("n", number)
        await asyncio.sleep(0.002)

    env, seen = askbus.RpcEnv(), []
    asyncio.run(start())
    assert asyncio.run(env.close()) == 0 and seen == list(range(20))


def test_a_flood_waits_for_a_slow_subscriber_and_all_arrives(server, client):
    class Counter(askbus.sync.RpcEndpoint):
        count = 0

        def on_start(self):
            self.subscribe("numbers")

        @askbus.handler("n")
        def add(self, body):
            self.count += body[0] == self.count

        @askbus.handler("count")
        def tell(self, _):
            return self.count

    counter, pad = client.select(server.setup_endpoint(Counter, "counter").uri), bytes(20_000)
    assert counter.ask("count", None) == 0
    for number in range(2000):
        counter.send("n", [number, pad])
    assert counter.ask("count", None) == 2000
    for number in range(2000, 4000):
        client.publish("numbers", "n", [number, pad])
    assert client.flush() == 0
    assert counter.ask("count", None) == 4000


def test_a_full_target_fails_a_send_and_times_an_ask_out():
    class Stuck(askbus.sync.RpcEndpoint):
        def on_start(self):
            released.wait()

        @askbus.handler("n")
        def take(self, _):
            pass

    released = threading.Event()
    with askbus.sync.RpcEnv(inbox_limit=askbus.QueueLimit(1, 1 << 20), send_timeout=0.5) as env:
        stuck = env.setup_endpoint(Stuck, "stuck")
        stuck.send("n", 0)
        with fails("timeout", may_have_run=False):
            stuck.with_timeout(0.01).ask("n", 1)
        with fails("overloaded", "send_timeout"):
            stuck.send("n", 2)
        released.set()


def test_streams_go_both_ways(server, client):
    class Doubler(askbus.sync.RpcEndpoint):
        @askbus.handler("double")
        def double(self, numbers):
            for number in numbers:
                yield 2 * number

    doubler = client.select(server.setup_endpoint(Doubler, "doubler").uri)
    assert list(doubler.ask("double", (number for number in range(20_000)))) == list(range(0, 40_000, 2))

    writer, numbers = askbus.sync.make_stream()
    with writer, doubler.ask("double", numbers) as doubled:
        with fails("timeout"):
            doubled.next(timeout=0.01)
        writer.write(4)
        assert next(doubled) == 8


def test_a_ref_in_a_reply_blocks_too(server, client):
    echo = client.select(server.setup_endpoint(Echo, "echo").uri)
    assert echo.ask("ref", echo.identify())[0].ask("n", 1) == 1


def test_a_file_is_fetched_and_a_callback_that_raises_ends_it(server, client, tmp_path):
    (tmp_path / "file").write_bytes(content := os.urandom(1 << 20))
    uri = server.file_server().add_file(tmp_path / "file")
    reports = []
    assert client.fetch_file(uri, tmp_path / "copy", on_progress=reports.append) == len(content)
    assert (tmp_path / "copy").read_bytes() == content and reports[-1].done == len(content)
    with pytest.raises(ZeroDivisionError):
        client.fetch_file(uri, tmp_path / "other", on_progress=lambda _: 1 / 0)
