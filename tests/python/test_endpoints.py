"""The life of an endpoint and of an env; services, topics, files and keys."""

import asyncio
import os
import socket
import subprocess
import threading
from dataclasses import dataclass

import askbus
import pytest
from support import BIN, Echo, Greet, Greeter, fails, start_broker, until


class Diarist(askbus.RpcEndpoint):
    def __init__(self, diary, mood="calm"):
        self.diary, self.count = diary, 0
        diary.append(mood)

    async def on_start(self):
        await asyncio.sleep(0)
        self.diary.append("start")

    def on_error(self, cause):
        self.diary.append(repr(cause))

    def on_stop(self):
        self.diary.append("stop")

    @askbus.handler("count")
    def add_one(self, _):
        self.count += 1
        return self.count

    @askbus.handler("raise")
    def throw(self, name):
        raise {"key": KeyError, "value": ValueError}[name]()


async def test_hooks_run_in_order_and_supervision_goes_by_the_exceptions_class(env):
    supervision = askbus.Supervision(rules={LookupError: askbus.Directive.resume})
    diarist = env.setup_endpoint(Diarist, "diarist", diary := [], mood="glad", supervision=supervision)
    for name, count in (("key", 2), ("value", 1)):
        await diarist.ask("count", None)
        with fails("handler_failed"):
            await diarist.ask("raise", name)
        assert await diarist.ask("count", None) == count
    await env.graceful_stop(diarist, 60)
    assert diary == ["glad", "start", "KeyError()", "ValueError()", "stop", "glad", "start", "stop"]


async def test_a_constructor_that_raises_stops_the_endpoint_and_says_why(env, caplog):
    with fails("stopped", "missing 1 required positional argument"):
        await env.setup_endpoint(Diarist, "diarist").ask("count", None)
    assert "/user/diarist: __init__ raised" in caplog.text


async def test_a_parent_spawns_watches_and_stops_its_children(env):
    class Parent(askbus.RpcEndpoint):
        def on_start(self):
            self.watch(self.spawn(Greeter, "child"))

        async def on_terminated(self, watched):
            await ended.put((watched.ref.path, watched.reason, self.children()))

        @askbus.handler("dismiss")
        async def dismiss(self, _):
            farewell = await self.select("child").ask(Greet("child"))
            self.stop(*self.children())
            return farewell

    ended = asyncio.Queue()
    assert await env.setup_endpoint(Parent, "parent").ask("dismiss", None) == "Hello, child"
    assert await ended.get() == ("/user/parent/child", "stopped", [])


async def test_a_watcher_and_the_network_hooks_hear_of_an_env_that_ends(broker, server):
    class Watcher(askbus.RpcEndpoint):
        @askbus.handler("watch")
        def begin(self, ref):
            self.watch(ref)

        def on_connected(self, peer):
            heard.add(("connected", peer.name))

        def on_disconnected(self, peer):
            heard.add(("disconnected", peer.name))

        def on_terminated(self, watched):
            heard.add(("terminated", watched.ref.env_id.name))

    heard = set()
    server.setup_endpoint(Watcher, "watcher")
    async with askbus.RpcEnv(name="guest", brokers=[broker]) as guest:
        await guest.select("askbus://server/user/watcher").ask("watch", guest.setup_endpoint(Echo, "echo"))
        assert [session.env for session in guest.sessions()] == ["server"]
    await until(lambda: len(heard) == 3)
    assert heard == {(event, "guest") for event in ("connected", "disconnected", "terminated")}


async def test_a_stop_cancels_a_handler_and_waits_for_its_cleanup(env):
    class Stuck(Diarist):
        @askbus.handler("wait")
        async def wait(self, _):
            try:
                self.diary.append("waiting")
                await asyncio.Event().wait()
            finally:
                await asyncio.sleep(0.01)
                self.diary.append("cleaned up")

    stuck = env.setup_endpoint(Stuck, "stuck", diary := [])
    reply = stuck.ask("wait", None)
    await until(lambda: "waiting" in diary)
    env.stop(stuck)
    with fails("cancelled"):
        await reply
    await until(lambda: "stop" in diary)
    assert diary[-2:] == ["cleaned up", "stop"]


async def test_timers_bring_messages_and_call_functions_of_either_kind(env):
    @askbus.message("test.Tick")
    @dataclass
    class Tick:
        name: str

    class Clock(askbus.RpcEndpoint):
        def on_start(self):
            self.schedule_once(0, Tick("cancelled")).cancel()
            self.schedule_once(0.001, Tick("message"))
            self.schedule_once(0.001, "test.Tick", {"name": "by name"})
            self.schedule_once(0.001, lambda: ticks.append("function"))
            self.repeating = self.schedule_repeating(0.001, self.again)

        async def again(self):
            await asyncio.sleep(0)
            ticks.append("again")
            if ticks.count("again") == 3:
                self.repeating.cancel()

        @askbus.handler
        def tick(self, tick: Tick):
            ticks.append(tick.name)

    ticks = []
    clock = env.setup_endpoint(Clock, "clock")
    await until(lambda: len(ticks) == 6)
    await clock.ask(askbus.PoisonPill())
    assert sorted(ticks) == ["again"] * 3 + ["by name", "function", "message"]


async def test_an_endpoint_with_its_own_thread_blocks_no_other_and_takes_the_thread_with_it(env):
    class Blocker(askbus.RpcEndpoint):
        @askbus.handler("block")
        async def block(self, other):
            go.wait()
            return await other.ask(Greet("blocker"))

    go = threading.Event()
    blocker, greeter = env.setup_endpoint(Blocker, "blocker", own_thread=True), env.setup_endpoint(Greeter, "greeter")
    reply = blocker.ask("block", greeter)
    assert await greeter.ask(Greet("leo")) == "Hello, leo"
    go.set()
    assert await reply == "Hello, blocker"
    env.stop(blocker)
    await until(lambda: "askbus-blocker" not in [thread.name for thread in threading.enumerate()])


async def test_closing_finishes_handlers_and_queued_mail():
    class Slow(askbus.RpcEndpoint):
        @askbus.handler("work")
        async def work(self, number):
            await asyncio.sleep(0.005)
            return number

    async with askbus.RpcEnv() as env:
        slow = env.setup_endpoint(Slow, "slow")
        replies = asyncio.gather(*(slow.ask("work", number) for number in range(5)))
    assert await replies == list(range(5))
    with fails("shutting_down"):
        await slow.ask("work", 5)
    with fails("shutting_down"):
        env.select("slow")
    assert await env.close() == 0


async def test_a_handler_that_will_not_be_cancelled_holds_a_close_up_only_for_shutdown_timeout():
    class Stubborn(askbus.RpcEndpoint):
        @askbus.handler("wait")
        async def wait(self, _):
            began.set()
            try:
                await asyncio.Event().wait()
            finally:
                await released.wait()

    began, released = asyncio.Event(), asyncio.Event()
    await asyncio.to_thread(int)  # A sanitizer starts a thread of its own with the first.
    threads = set(os.listdir("/proc/self/task"))
    async with askbus.RpcEnv(shutdown_timeout=0.1) as env:
        await env.setup_endpoint(Stubborn, "stubborn").send("wait", None)
        await began.wait()
    released.set()
    await until(lambda: set(os.listdir("/proc/self/task")) <= threads)


async def test_a_start_that_fails_names_the_cause_and_does_not_block_the_loop(server, broker):
    with fails("name_taken"):
        await askbus.RpcEnv(name="server", brokers=[broker]).start()
    with fails("invalid_argument", "heartbeat"):
        await askbus.RpcEnv(heartbeat=0).start()
    with fails("invalid_argument", "has not been started"):
        askbus.RpcEnv().select("a")
    with pytest.raises(TypeError, match="the option ask_timeout cannot be '5s'"):
        askbus.RpcEnv(ask_timeout="5s")
    with socket.socket() as unused, pytest.raises(TimeoutError):
        unused.bind(("127.0.0.1", 0))
        await asyncio.wait_for(askbus.RpcEnv(brokers=f"127.0.0.1:{unused.getsockname()[1]}").start(), 0.05)


async def test_two_envs_meet_without_a_broker(env):
    async with askbus.RpcEnv(listen="127.0.0.1:0") as server:
        server.setup_endpoint(Greeter, "greeter")
        assert await (await env.setup_endpoint_ref(server.address, "greeter")).ask(Greet("leo")) == "Hello, leo"


async def test_mistakes_in_an_endpoint_say_what_to_write(env):
    def endpoint(**members):
        return type("Wrong", (askbus.RpcEndpoint,), members)

    async def later(self):
        pass

    for cls, complaint in (
            (endpoint(h=askbus.handler(lambda self, message: None)), "Wrong.h: annotate its parameter"),
            (endpoint(h=askbus.handler("t")(lambda self: None)), "takes self and one message"),
            (endpoint(a=askbus.handler("t")(lambda s, m: 0), b=askbus.handler("t")(lambda s, m: 0)), "has a handler"),
            (endpoint(on_stop=later), "on_stop cannot be async"),
            (dict, "expected a subclass of askbus.RpcEndpoint")):
        with pytest.raises(TypeError, match=complaint):
            env.setup_endpoint(cls, "wrong")
    with pytest.raises(TypeError, match="Greeter takes no arguments"):
        env.setup_endpoint(Greeter, "greeter", reentrent=True)
    with fails("invalid_argument", "env.setup_endpoint(Greeter"):
        Greeter()


class Member(askbus.RpcEndpoint):
    def __init__(self, **options):
        self.options = options

    async def on_start(self):
        await self.join("members", **self.options)

    @askbus.handler("who")
    def who(self, _):
        return self.ref.name


async def test_a_service_has_members_that_come_and_go_and_keys_that_stay(server, client):
    members = client.select("cluster://default/members")
    refs = {server.setup_endpoint(Member, name) for name in "ab"}
    for ref in refs:
        await ref.ask("who", None)
    assert set(await members.identify()) == refs == set((await client.list()).services["members"])
    owners = [[await members.with_key(f"key {key}").ask("who", None) for key in range(20)] for _ in range(2)]
    assert owners[0] == owners[1] and set(owners[0]) == {"a", "b"}
    change = members.next_change(refs)
    server.stop(refs.pop())
    assert await change == list(refs)


@pytest.mark.parametrize("kind", ["job", "stream"])
async def test_a_member_of_a_work_pool_has_no_more_than_it_asked_for(server, client, kind):
    class Worker(Member):
        busy = 0

        @askbus.handler("job")
        async def job(self, _):
            self.busy += 1
            await asyncio.sleep(0.01)
            loads.append(self.busy)
            self.busy -= 1

        @askbus.handler("stream")
        async def stream(self, _):
            yield await self.job(None)

    async def use():
        async for _ in await client.select("cluster://default/members").ask(kind, None) or nothing():
            pass

    async def nothing():
        yield

    loads = []
    await server.setup_endpoint(Worker, "worker", max_in_flight=2, reentrant=True).ask("who", None)
    await asyncio.gather(*(use() for _ in range(10)))
    assert len(loads) == 10 and max(loads) <= 2


async def test_a_subscriber_gets_what_is_retained_and_what_fits_its_pattern(pair):
    class Reader(askbus.RpcEndpoint):
        async def on_start(self):
            await self.subscribe("news.*")

        @askbus.handler("*")
        def read(self, body):
            news.put_nowait((self.topic(), body))

    news = asyncio.Queue()
    await pair.client.publish("news.old", "n", 0, retain=True)
    await pair.serve(Reader)
    assert await news.get() == ("news.old", 0)
    await pair.client.publish("sport", "n", 1)
    await pair.client.publish("news.new", Greet("leo"))
    assert await news.get() == ("news.new", {"name": "leo"})


async def test_a_subscriber_that_drops_the_oldest_is_told_how_many():
    class Slow(askbus.RpcEndpoint):
        async def on_start(self):
            await self.subscribe("ticks", overflow="drop_oldest")
            subscribed.set()

        @askbus.handler("n")
        def tick(self, _):
            counts["got"] += 1

        @askbus.handler
        def missed(self, missed: askbus.Missed):
            counts["missed"] += missed.count

    subscribed, counts = asyncio.Event(), {"got": 0, "missed": 0}
    async with askbus.RpcEnv(inbox_limit=(10, 1 << 20)) as env:
        env.setup_endpoint(Slow, "slow")
        await subscribed.wait()
        for number in range(1000):
            env.publish("ticks", "n", number)
        await until(lambda: sum(counts.values()) == 1000)
    assert counts["missed"] > 0


async def test_files_go_both_ways_with_progress(server, client, tmp_path):
    content, name = os.urandom(3 << 20), "a b\udcff.bin"
    (shared := tmp_path / "shared").mkdir()
    (tmp_path / name).write_bytes(content)
    inbox = server.file_server().accept_uploads(shared, "in")
    server.file_server().add_directory(shared, "in")
    assert await client.upload_file(tmp_path / name, inbox + "/") == len(content)
    reports = []
    await client.fetch_file(askbus.file_uri(inbox, name), tmp_path / "copy", on_progress=reports.append)
    assert (tmp_path / "copy").read_bytes() == content and reports[-1] == (len(content), len(content))
    with fails("name_taken"):
        await client.fetch_file(askbus.file_uri(inbox, name), tmp_path / "copy", overwrite=False)


async def test_with_keys_a_handler_knows_its_caller_and_a_stranger_is_refused(processes, tmp_path):
    class Doorman(askbus.RpcEndpoint):
        @askbus.handler("who")
        def who(self, _):
            return self.principal()

    def env_of(name):
        keys = askbus.Keys(tmp_path / f"{name}.key", brokers=[tmp_path / "broker.pub"])
        return askbus.RpcEnv(name=name, brokers=[broker.address], keys=keys, connect_timeout=5)

    for name in ("broker", "server", "app", "stranger"):
        askbus.generate_keys(tmp_path / name)
    broker = start_broker(processes, "--key", tmp_path / "broker.key", "--allow", tmp_path / "server.pub",
                          "--allow", tmp_path / "app.pub")
    async with env_of("server") as server, env_of("app") as app:
        assert await app.select(server.setup_endpoint(Doorman, "doorman").uri).ask("who", None) == "app"
    with fails("denied"):
        await env_of("stranger").start()


async def test_the_command_line_lists_a_python_endpoint_and_asks_it(server, broker):
    def run(*arguments):
        return subprocess.run([BIN / "askbus", *arguments, "--broker", broker], capture_output=True, text=True).stdout

    server.setup_endpoint(Greeter, "greeter")
    assert "hello.Greet {name: string} -> string" in await asyncio.to_thread(run, "ls")
    assert await asyncio.to_thread(run, "ask", "askbus://server/user/greeter", "hello.Greet",
                                   '{"name": "leo"}') == '"Hello, leo"\n'


def test_an_env_serves_two_loops_one_after_the_other(broker):
    with askbus.sync.RpcEnv(brokers=[broker]) as env:
        greeter = askbus.RpcEndpointRef(env.setup_endpoint(Greeter, "greeter"))

        async def greet():
            return await greeter.ask(Greet("leo"))

        before = len(os.listdir("/proc/self/fd"))
        assert [asyncio.run(greet()) for _ in range(20)] == ["Hello, leo"] * 20
        assert len(os.listdir("/proc/self/fd")) < before + 10
