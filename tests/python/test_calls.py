"""Asks and sends with asyncio: errors, deadlines, cancellation, headers and flow control."""

import asyncio
import contextvars
import logging
import math
import pickle
from dataclasses import dataclass

import askbus
import pytest
from support import Echo, Greet, Greeter, Recorder, fails, until


class Sleeper(askbus.RpcEndpoint):
    """Waits for ever, and tells what becomes of it."""

    def __init__(self, events):
        self.events = events

    @askbus.handler("sleep")
    async def sleep(self, _):
        self.events.put_nowait(self.time_left())
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            self.events.put_nowait("cleaned up")

    @askbus.handler("ping")
    def ping(self, _):
        self.events.put_nowait("ping")


class Relay(askbus.RpcEndpoint):
    def __init__(self, target):
        self.target = target

    @askbus.handler("*")
    async def relay(self, body):
        await asyncio.sleep(0)
        return await self.target.ask(self.message_type(), body)


class Gate(askbus.RpcEndpoint):
    """Takes no message before it is opened."""

    def __init__(self, opened, seen):
        self.opened, self.seen = opened, seen

    async def on_start(self):
        await self.opened.wait()

    @askbus.handler("*")
    def take(self, body):
        self.seen.append(body[0])
        return body[0]


async def test_a_message_is_asked_as_a_dataclass_or_by_name(pair):
    greeter = await pair.serve(Greeter)
    assert await greeter.ask(Greet("leo")) == "Hello, leo"
    assert await greeter.ask("hello.Greet", {"name": "ada"}) == "Hello, ada"
    assert await pair.client.select("askbus://server/user/gr*").ask(Greet("max")) == "Hello, max"


async def test_a_str_alone_is_a_message(env):
    class Shouter(askbus.RpcEndpoint):
        @askbus.handler
        def shout(self, text: str) -> str:
            return text.upper()

    assert await env.setup_endpoint(Shouter, "shouter").ask("hi") == "HI"


async def test_sends_arrive_once_and_in_order_even_if_nobody_awaits_them(pair):
    recorder = await pair.serve(Recorder, queue := asyncio.Queue())
    for number in range(30_000):
        recorder.send("number", number)
    assert [await queue.get() for _ in range(30_000)] == list(range(30_000))


async def test_an_ask_goes_wherever_a_coroutine_or_a_future_does(env):
    echo = env.setup_endpoint(Echo, "echo")
    assert await asyncio.gather(*(echo.ask("n", n) for n in range(500))) == list(range(500))
    assert await asyncio.wait_for(echo.ask("n", 1), 60) == 1
    async with asyncio.TaskGroup() as group:
        task = group.create_task(echo.ask("n", (1, 2)))
        group.create_task(echo.send("n", 0))
    assert task.result() == [1, 2]


async def test_errors_have_the_codes_of_cpp(pair):
    greeter = await pair.serve(Greeter)
    with fails(askbus.ErrorCode.unhandled, "ask other to askbus://server/user/greeter", may_have_run=False):
        await greeter.ask("other", None)
    with fails("not_found"):
        await pair.client.setup_endpoint_ref("askbus://server/user/nobody")
    with fails("invalid_argument"):
        pair.client.select("askbus://")
    with fails("name_taken"):
        pair.server.setup_endpoint(Greeter, "greeter")


@pytest.mark.parametrize("suspends", [False, True])
async def test_an_exception_fails_its_ask_and_is_logged_with_its_traceback(pair, caplog, suspends):
    class Clumsy(Greeter):
        @askbus.handler("drop")
        async def drop_it(self, what):
            if suspends:
                await asyncio.sleep(0)
            raise ValueError(what)

    clumsy = await pair.serve(Clumsy)
    with fails("handler_failed", "ValueError: cup", may_have_run=True):
        await clumsy.ask("drop", "cup\x1b[2J\nERROR forged")
    assert "/user/clumsy: drop raised" in caplog.text and "in drop_it\n    raise ValueError(what)" in caplog.text
    assert "\x1b" not in caplog.text and "\nERROR forged" not in caplog.text
    assert await clumsy.ask(Greet("leo")) == "Hello, leo"


async def test_a_refusal_passes_through_a_handler_and_is_no_crash(pair, caplog):
    class Shop(askbus.RpcEndpoint):
        @askbus.handler("buy")
        async def buy(self, _):
            raise askbus.Refusal("sold_out", "there is no tea left")

    relay = await pair.serve(Relay, pair.server.setup_endpoint(Shop, "shop"))
    with pytest.raises(askbus.Refusal) as caught:
        await relay.ask("buy", None)
    for refusal in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (refusal.code, refusal.refusal_code, refusal.refusal_text, str(refusal)) == (
            "refused", "sold_out", "there is no tea left", str(caught.value))
    assert pair.server.stats()["failures"] == 0 and "Traceback" not in caplog.text


async def test_cancelling_an_ask_cancels_each_task_along_a_chain_before_its_next_message(pair):
    sleeper = pair.server.setup_endpoint(Sleeper, "sleeper", events := asyncio.Queue())
    reply = (await pair.serve(Relay, sleeper)).ask("sleep", None)
    await events.get()
    await sleeper.send("ping", None)
    reply.cancel()
    assert [await events.get(), await events.get()] == ["cleaned up", "ping"]


async def test_a_deadline_is_inherited_and_cancels_the_task(pair):
    sleeper = pair.server.setup_endpoint(Sleeper, "sleeper", events := asyncio.Queue())
    relay = await pair.serve(Relay, sleeper)
    with fails("timeout"):
        await relay.with_timeout(1).ask("sleep", None)
    assert 0 < await events.get() <= 1.01
    assert await events.get() == "cleaned up"


async def test_asyncios_own_timeouts_and_task_groups_work_from_a_handlers_first_line(env):
    class Impatient(askbus.RpcEndpoint):
        @askbus.handler("wait")
        async def wait(self, limit):
            try:
                async with asyncio.timeout(limit), asyncio.TaskGroup() as group:
                    group.create_task(asyncio.Event().wait())
            except TimeoutError:
                return limit

    impatient = env.setup_endpoint(Impatient, "impatient", reentrant=True)
    assert await asyncio.gather(*(impatient.ask("wait", limit) for limit in (0.02, 0, 0.01))) == [0.02, 0, 0.01]


async def test_a_handler_that_keeps_its_task_cannot_cancel_the_next_handler(env):
    class Keeper(askbus.RpcEndpoint):
        @askbus.handler("keep")
        async def keep(self, _):
            self.kept = asyncio.current_task()

        @askbus.handler("quit")
        async def quit(self, _):
            asyncio.current_task().cancel()

        @askbus.handler("cancel")
        async def cancel(self, _):
            self.kept.cancel()
            await asyncio.sleep(0)
            return "unharmed"

    keeper = env.setup_endpoint(Keeper, "keeper")
    for first in ("keep", "quit"):
        assert await asyncio.gather(keeper.ask(first, None), keeper.ask("cancel", None)) == [None, "unharmed"]


async def test_each_message_has_context_variables_of_its_own(env):
    variable = contextvars.ContextVar("variable")

    class Setter(askbus.RpcEndpoint):
        @askbus.handler("set")
        async def set(self, value):
            before = variable.get()
            variable.set(value)
            await asyncio.sleep(0)
            return [before, variable.get()]

    variable.set("at the start")
    setter = env.setup_endpoint(Setter, "setter", reentrant=True)
    assert await asyncio.gather(setter.ask("set", 1), setter.ask("set", 2)) == [["at the start", n] for n in (1, 2)]


class Inspector(askbus.RpcEndpoint):
    @askbus.handler("look")
    def look(self, _):
        sender = self.sender()
        return [self.header("tenant"), self.header("token"), sender and sender.name, self.time_left() < 20]


async def test_headers_go_one_hop_unless_they_are_inherited(pair):
    inspector = await pair.serve(Inspector)
    relay = await pair.serve(Relay, await pair.server.setup_endpoint_ref(inspector.uri))
    for target, seen in ((inspector, ["acme", "s", None, True]), (relay, ["acme", "", "relay", True])):
        target = target.with_header("tenant", "acme").with_header("token", "s").with_timeout(19)
        assert await target.ask("look", None) == seen


async def test_a_task_that_outlasts_its_handler_inherits_nothing_from_the_message(pair):
    inspector, go, tasks = pair.server.setup_endpoint(Inspector, "inspector"), asyncio.Event(), []

    class Starter(askbus.RpcEndpoint):
        @askbus.handler("start")
        def start(self, _):
            tasks.append(asyncio.create_task(self.later()))

        async def later(self):
            await go.wait()
            return await inspector.ask("look", None)

    await (await pair.serve(Starter)).with_header("tenant", "acme").with_timeout(19).ask("start", None)
    go.set()
    assert await tasks[0] == ["", "", "starter", False]


@pytest.mark.parametrize("reentrant, order", [(False, [1, -1, 2, -2]), (True, [1, 2, -1, -2])])
async def test_an_endpoint_takes_other_mail_while_it_awaits_only_if_it_is_reentrant(env, reentrant, order):
    class Slow(askbus.RpcEndpoint):
        @askbus.handler("work")
        async def work(self, number):
            seen.append(number)
            await go.wait()
            seen.append(-number)

    seen, go = [], asyncio.Event()
    slow = env.setup_endpoint(Slow, "slow", reentrant=reentrant)
    both = asyncio.gather(slow.ask("work", 1), slow.ask("work", 2))
    await until(lambda: len(seen) == (2 if reentrant else 1))
    go.set()
    await both
    assert seen == order


async def test_awaiting_an_ask_to_itself_fails_at_once(env):
    class Vain(Greeter):
        @askbus.handler("reflect")
        async def reflect(self, _):
            return await self.ref.ask(Greet("me"))

    with fails("invalid_argument", "cannot answer its own ask"):
        await env.setup_endpoint(Vain, "vain").ask("reflect", None)
    assert await env.setup_endpoint(Vain, "wise", reentrant=True).ask("reflect", None) == "Hello, me"


async def test_a_ref_in_a_message_is_called_back(pair):
    @askbus.message("test.CallMe")
    @dataclass
    class CallMe:
        number: askbus.RpcEndpointRef

    class Phone(askbus.RpcEndpoint):
        @askbus.handler
        async def call(self, message: CallMe):
            await message.number.send("ring", self.ref)

    phone = await pair.serve(Phone)
    await phone.send(CallMe(pair.client.setup_endpoint(Recorder, "recorder", queue := asyncio.Queue())))
    assert {await queue.get()} == {phone}


async def test_a_retry_reaches_an_endpoint_that_comes_late(env):
    reply = env.select("late").with_retry(attempts=1000, backoff=0.001).ask(Greet("leo"))
    await asyncio.sleep(0)
    env.setup_endpoint(Greeter, "late")
    assert await reply == "Hello, leo"


async def test_a_send_waits_for_room_while_the_loop_goes_on(pair):
    gate = await pair.serve(Gate, opened := asyncio.Event(), seen := [])
    count, pad = 0, bytes(64 << 10)
    while (sent := gate.send("n", [count, pad])).done() or await finishes_soon(sent):
        count += 1
        assert count < 2000
    opened.set()
    await sent
    await until(lambda: len(seen) == count + 1)
    assert seen == list(range(count + 1))


async def finishes_soon(future):
    await asyncio.wait([asyncio.shield(future)], timeout=0.2)
    return future.done()


async def test_asks_far_past_the_hard_limit_wait_their_turn(pair):
    gate = await pair.serve(Gate, opened := asyncio.Event(), [])
    pad = bytes(48 << 10)
    replies = asyncio.gather(*(gate.with_timeout(math.inf).ask("n", [number, pad]) for number in range(4000)))
    opened.set()
    assert await replies == list(range(4000))


async def test_a_message_that_waits_for_room_can_time_out_be_cancelled_or_be_given_up():
    async with askbus.RpcEnv(inbox_limit=(1, 1 << 20), send_timeout=1) as env:
        env.on_dead_letter((letters := asyncio.Queue()).put_nowait)
        gate = env.setup_endpoint(Gate, "gate", opened := asyncio.Event(), seen := [])
        assert gate.try_send("n", [0]) and not gate.try_send("n", [1])
        stuck = gate.send("n", [2])
        gate.ask("n", [3]).cancel()
        with fails("timeout", may_have_run=False):
            await gate.with_timeout(0.01).ask("n", [4])
        with fails("overloaded", "send_timeout"):
            await stuck
        assert [(await letters.get()).reason for _ in range(3)] == ["overloaded", "cancelled", "timeout"]
        opened.set()
        assert await gate.ask("n", [5]) == 5 and seen == [0, 5]


async def test_nothing_overtakes_what_waits_for_room():
    async with askbus.RpcEnv(inbox_limit=(4, 1 << 20)) as env:
        (opened := asyncio.Event()).set()
        seen = {name: [] for name in "ab"}
        gates = [env.setup_endpoint(Gate, name, opened, seen[name]) for name in seen]
        for number in range(200):
            env.select("*").send("n", [number])
            if number % 7 == 0:
                await asyncio.sleep(0)
        while not gates[0].try_send("n", [200]):
            await asyncio.sleep(0)
        for number in range(200, 230):
            gates[1].send("n", [number])
        await asyncio.gather(*(env.graceful_stop(gate, 60) for gate in gates))
    assert seen == {"a": list(range(201)), "b": list(range(230))}


async def test_a_flooded_endpoint_can_still_send_to_itself():
    class Echoing(askbus.RpcEndpoint):
        @askbus.handler("n")
        async def take(self, is_first):
            seen.append(is_first)
            if is_first:
                await self.ref.send("n", False)

    seen = []
    async with askbus.RpcEnv(inbox_limit=(4, 1 << 20)) as env:
        echoing = env.setup_endpoint(Echoing, "echoing")
        await asyncio.gather(*(echoing.send("n", True) for _ in range(100)))
        await until(lambda: len(seen) == 200)


async def test_closing_delivers_what_waits_for_room(broker):
    async with askbus.RpcEnv(name="server", brokers=[broker]) as server:
        server.setup_endpoint(Recorder, "recorder", queue := asyncio.Queue())
        client = await askbus.RpcEnv(brokers=[broker]).start()
        for number in range(300):
            client.select("askbus://server/user/recorder").send("n", [number, bytes(64 << 10)])
        assert await client.close() == 0
        assert [(await queue.get())[0] for _ in range(300)] == list(range(300))


async def test_two_endpoints_that_flood_each_other_finish():
    class Flooder(askbus.RpcEndpoint):
        @askbus.handler("flood")
        async def flood(self, other):
            for _ in range(500):
                await other.send("drop", None)

        @askbus.handler("drop")
        def drop(self, _):
            drops.append(self.ref)

    drops = []
    async with askbus.RpcEnv(inbox_limit=(10, 1 << 20)) as env:
        one, other = env.setup_endpoint(Flooder, "one"), env.setup_endpoint(Flooder, "other")
        await asyncio.gather(one.send("flood", other), other.send("flood", one))
        await until(lambda: len(drops) == 1000)


async def test_an_endless_loop_of_sends_can_be_cancelled(server, client):
    server.setup_endpoint(Echo, "echo")
    echo = await client.setup_endpoint_ref("askbus://server/user/echo")
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.05):
            while True:
                await client.publish("nobody.listens", "n", 0)
    assert await echo.ask("n", 1) == 1


async def test_a_dead_letter_has_its_body_and_can_be_sent_again(pair):
    async def keep(letter):
        await letters.put(letter)

    letters = asyncio.Queue()
    pair.client.on_dead_letter(keep)
    await pair.client.select("askbus://server/user/late").send(Greet("leo"))
    letter = await letters.get()
    assert (letter.target, letter.reason, letter.may_have_run) == ("askbus://server/user/late", "not_found", False)
    await pair.serve(Greeter, name="late")
    assert await pair.client.select(letter.target).ask(letter.type, letter.body) == "Hello, leo"


async def test_the_librarys_log_goes_to_logging(broker, caplog):
    caplog.set_level(logging.INFO, "askbus")
    async with askbus.RpcEnv(brokers=[broker]) as env:
        await env.select("nobody").send("100%s")
        assert await env.flush() == 1
    lines = {(record.name, record.levelname, record.getMessage().split(" to ")[0]) for record in caplog.records}
    assert {("askbus", "INFO", "connected"), ("askbus", "WARNING", "dead letter: string")} <= lines
