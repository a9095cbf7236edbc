"""What happens to a Python process: signals, forks, exits, a busy interpreter and a broker that dies."""

import signal
import socket
import textwrap

import askbus
import pytest
from support import BIN, FULL, PATIENCE, Greet, Greeter, python, start_broker

SERVER = """
    class Server(askbus.RpcEndpoint):
        count = 0

        @askbus.handler("add")
        def add(self, _):
            self.count += 1
            return self.count

        @askbus.handler("wait")
        async def wait(self, _):
            print("waiting")
            try:
                await asyncio.Event().wait()
            finally:
                print("cancelled")

        @askbus.handler("hold")
        def hold(self, seconds):
            import ctypes
            ctypes.PyDLL(None).sleep(seconds)  # Unlike CDLL, it keeps the GIL.

        @askbus.handler("exit")
        def exit(self, status):
            raise SystemExit(status)

    async def main():
        async with askbus.RpcEnv.from_environment(name="server", **options) as env:
            env.setup_endpoint(Server, "server")
            asyncio.get_running_loop().call_soon(print, "ready")
            await env.run_until_signal()

    asyncio.run(main())
    """
URI = "askbus://server/user/server"
IMPATIENT = {} if FULL else {"heartbeat": 0.2, "peer_timeout": 2}


def start_server(processes, broker, **options):
    server = processes(*python(f"options = {options}\n" + textwrap.dedent(SERVER)), env={"ASKBUS_BROKER": broker})
    server.ready()
    return server


def test_a_handler_that_holds_the_gil_past_peer_timeout_ends_no_session(processes, broker):
    start_server(processes, broker, **IMPATIENT)
    with askbus.sync.RpcEnv(brokers=[broker], ask_timeout=90, **IMPATIENT) as env:
        server = env.setup_endpoint_ref(URI)
        assert server.ask("hold", 30 if FULL else 4) is None
        assert server.ask("add", None) == 1
        assert env.stats()["links"]["lost"] == 0


def test_an_env_outlasts_idleness_and_a_broker_restart_while_python_does_nothing(processes):
    first = start_broker(processes)
    start_server(processes, first.address, shortcuts=False)
    notebook = processes(*python(f"""
        import sys
        loop = asyncio.new_event_loop()
        env = loop.run_until_complete(askbus.RpcEnv(brokers=["{first.address}"]).start())
        async def cell():
            print(await env.select("{URI}").ask("add", None))
        while sys.stdin.readline():
            loop.run_until_complete(cell())
        loop.run_until_complete(env.close())
        loop.close()
        """))
    print(file=notebook.stdin, flush=True)
    assert notebook.line() == "1"
    first.kill()
    first.wait()
    start_broker(processes, address=first.address)
    print(file=notebook.stdin, flush=True)
    status, output = notebook.finish()
    assert status == 0 and "2" in output.splitlines()


def test_ctrl_c_interrupts_a_blocking_ask_and_cancels_its_handler(processes, broker):
    server = start_server(processes, broker)
    client = processes(*python(f"""
        server = askbus.sync.RpcEnv(brokers=["{broker}"]).select("{URI}")
        try:
            server.ask("wait", None)
        except KeyboardInterrupt:
            print("then", server.ask("add", None))
        """))
    assert server.line() == "waiting"
    client.send_signal(signal.SIGINT)
    assert client.finish() == (0, "then 1\n")
    assert server.line() == "cancelled"


@pytest.mark.parametrize("call", [
    "askbus.sync.RpcEnv(brokers=[nowhere], connect_timeout=1000)",
    "askbus.sync.RpcEnv().wait_for_endpoint('/user/never', 1000)",
    "askbus.sync.RpcEnv().await_termination()",
    "next((both := askbus.sync.make_stream())[1])",
    "asyncio.run(askbus.RpcEnv(brokers=[nowhere], connect_timeout=1000).start())"])
def test_ctrl_c_interrupts_any_other_wait(processes, call):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        status, output = processes(*python(f"""
            import logging, os, signal, threading
            logging.disable()
            nowhere = "127.0.0.1:{unused.getsockname()[1]}"
            try:
                threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
                {call}
            except KeyboardInterrupt:
                print("interrupted")
            """)).finish()
    assert (status, output) == (0, "interrupted\n")


def test_sigterm_ends_run_until_signal_and_a_handler_can_exit(processes, broker):
    server = start_server(processes, broker)
    server.terminate()
    assert server.finish() == (0, "")
    server = start_server(processes, broker)
    with askbus.sync.RpcEnv(brokers=[broker]) as env:
        env.select(URI).send("exit", 3)
        assert server.finish()[0] == 3


@pytest.mark.parametrize("start", [
    "send(askbus.sync.RpcEnv.from_environment())",
    "asyncio.run(main())",
    "(loop := asyncio.new_event_loop()).run_until_complete(main())",
    "threading.Thread(target=asyncio.run, args=[main()]).start()"])
def test_leaving_without_closing_delivers_what_was_sent_and_stops_endpoints(processes, broker, start):
    start_server(processes, broker)
    assert processes(*python(f"""
        import threading, warnings
        warnings.filterwarnings("ignore", "unclosed", ResourceWarning)
        class Polite(askbus.RpcEndpoint):
            def on_stop(self):
                print("goodbye")
        def send(env):
            env.setup_endpoint(Polite, "polite")
            for _ in range(1000):
                env.select("{URI}").send("add", None)
        async def main():
            send(await askbus.RpcEnv.from_environment().start())
        {start}
        """), env={"ASKBUS_BROKER": broker}).finish() == (0, "goodbye\n")
    with askbus.sync.RpcEnv(brokers=[broker]) as env:
        assert env.select(URI).ask("add", None) == 1001


def test_leaving_while_threads_are_in_handlers_and_asks_is_no_crash(processes):
    for _ in range(3):
        assert processes(*python("""
            import logging, threading, time
            logging.disable()
            class Stuck(askbus.sync.RpcEndpoint):
                @askbus.handler("spin")
                def spin(self, _):
                    began.set()
                    while True:
                        time.sleep(0.0001)
            def read():
                for _ in items:
                    pass
            began = threading.Event()
            writer, items = askbus.sync.make_stream()
            threading.Thread(target=read, daemon=True).start()
            askbus.sync.RpcEnv(shutdown_timeout=0.05).setup_endpoint(Stuck, "stuck").send("spin", None)
            began.wait()
            """)).finish() == (0, "")


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_children_of_multiprocessing_make_envs_of_their_own(processes, broker, tmp_path, method):
    start_server(processes, broker)
    (script := tmp_path / "script.py").write_text(textwrap.dedent(f"""
        import asyncio, multiprocessing, askbus

        def work():
            server = askbus.sync.RpcEnv.from_environment().select("{URI}")
            server.ask("add", None)
            for _ in range(99):
                server.send("add", None)

        class Boss(askbus.RpcEndpoint):
            @askbus.handler("start")
            def start(self, _):
                children.append(child := multiprocessing.get_context("{method}").Process(target=work))
                child.start()

        if __name__ == "__main__":
            children = []
            with askbus.sync.RpcEnv.from_environment() as env:
                env.select("{URI}").ask("add", None)
                children.append(multiprocessing.get_context("{method}").Process(target=work))
                children[0].start()
                env.setup_endpoint(Boss, "boss").ask("start", None)
                print([child.join() or child.exitcode for child in children], env.select("{URI}").ask("add", None))
        """))
    assert processes(*python("")[:3], script, env={"ASKBUS_BROKER": broker}).finish() == (0, "[0, 0] 202\n")


def test_a_child_of_a_server_can_be_terminated(processes):
    assert processes(*python("""
        import multiprocessing, time, warnings
        warnings.simplefilter("ignore")
        def work():
            began.set()
            time.sleep(1000)
        async def supervise(env):
            child = multiprocessing.get_context("fork").Process(target=work)
            child.start()
            began.wait()
            child.terminate()
            print(child.join() or child.exitcode)
            env.shutdown()
        async def main():
            async with askbus.RpcEnv() as env:
                await asyncio.gather(env.run_until_signal(), supervise(env))
        began = multiprocessing.Event()
        asyncio.run(main())
        """)).finish() == (0, f"{-signal.SIGTERM}\n")


def test_a_child_that_uses_its_parents_env_is_told_and_harms_nothing(processes, broker):
    with askbus.sync.RpcEnv(name="server", brokers=[broker]) as env:
        env.setup_endpoint(Greeter, "greeter")
        status, output = processes(*python(f"""
            import os, sys, warnings
            warnings.simplefilter("ignore")
            with askbus.sync.RpcEnv(brokers=["{broker}"]) as env:
                greet = lambda: env.select("askbus://server/user/greeter").ask("hello.Greet", {{"name": "leo"}})
                greet()
                if os.fork() == 0:
                    try:
                        greet()
                    except askbus.Error as error:
                        sys.exit(str(error))
                print(os.wait()[1] >> 8, greet())
            """)).finish()
        assert status == 0 and output.endswith("Make a new env in the child\n1 Hello, leo\n")
        assert env.select("greeter").ask(Greet("ada")) == "Hello, ada"


def test_entities_are_reached_by_key(processes, broker, tmp_path):
    processes(BIN / "entity-host", "a", tmp_path / "db", 200, tmp_path / "diary", env={"ASKBUS_BROKER": broker}).ready()
    with askbus.sync.RpcEnv(brokers=[broker], ask_timeout=PATIENCE) as env:
        counters = env.select("cluster://default/counters")
        counters.with_key("leo").send("test.Bump", {})
        values = [counters.with_key(key).ask("test.Add", {"amount": 2, "padding": 0})["value"] for key in ("leo", "é")]
        assert values == [3, 2]
