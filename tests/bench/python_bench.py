"""Python at both ends, each a process: askbus through a broker and on shared memory, beside grpc.aio on a direct link.

    venv/bin/python tests/bench/python_bench.py build/release/bin/askbus-broker
"""

import asyncio
import contextlib
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass

import askbus
import grpc
import numpy

SMALL = b"x" * 64
ARRAY = numpy.zeros(1 << 18, numpy.float32)
ECHO = "askbus://server/user/echo"


@dataclass
class Line:
    item: str
    count: int
    price: float


@askbus.message("bench.Order", reply=int)
@dataclass
class Order:
    customer: str
    lines: list[Line]


ORDER = Order("leo", [Line(f"item {number}", number, 2.5) for number in range(5)])


class Echo(askbus.RpcEndpoint):
    @askbus.handler("say")
    async def say(self, body):
        return body

    @askbus.handler("pause")
    async def pause(self, body):
        await asyncio.sleep(0)
        return body

    @askbus.handler("put")
    async def put(self, _):
        pass

    @askbus.handler("down")
    async def down(self, count):
        for _ in range(count):
            yield SMALL

    @askbus.handler
    async def order(self, order: Order):
        return len(order.lines)


async def serve_askbus(broker):
    async with askbus.RpcEnv(name="server", brokers=[broker]) as env:
        env.setup_endpoint(Echo, "echo", reentrant=True)
        print("ready", file=sys.stderr)
        await env.run_until_signal()


async def serve_grpc():
    async def say(body, _):
        return body

    async def pause(body, _):
        await asyncio.sleep(0)
        return body

    async def up(bodies, _):
        return b"%d" % len([None async for _ in bodies])

    async def down(count, _):
        for _ in range(int(count)):
            yield SMALL

    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("E", {
        "say": grpc.unary_unary_rpc_method_handler(say), "pause": grpc.unary_unary_rpc_method_handler(pause),
        "up": grpc.stream_unary_rpc_method_handler(up), "down": grpc.unary_stream_rpc_method_handler(down)})])
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    print(f"ready 127.0.0.1:{port}", file=sys.stderr)
    await server.wait_for_termination()


@contextlib.contextmanager
def started(*command):
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process.stderr.readline().split()[-1]
        finally:
            process.terminate()


async def median_us(ask, gap=0.0):
    """`ask` may block, or give something to await."""
    times, until = [], time.perf_counter() + 1
    while (began := time.perf_counter()) < until:
        if hasattr(reply := ask(), "__await__"):
            await reply
        times.append(time.perf_counter() - began)
        if gap:
            await asyncio.sleep(gap)
    return statistics.median(times) * 1e6


async def rate(run):
    """Of `run(count)`, with a count that takes half a second or more."""
    count = 256
    while True:
        began = time.perf_counter()
        await run(count)
        if (took := time.perf_counter() - began) > 0.5:
            return count / took
        count *= 4 if took < 0.2 else 2


def in_flight(ask, callers=256):
    async def caller(count):
        for _ in range(count):
            await ask()

    return lambda count: asyncio.gather(*(caller(count // callers) for _ in range(callers)))


async def measure(ask, pause, blocking_ask, send, read, array, order=None):
    return {"One ask, back to back, µs": await median_us(ask),
            "One ask, 2 ms apart, µs": await median_us(ask, 0.002),
            "One blocking ask, µs": await median_us(blocking_ask),
            "Asks a second, 256 in flight": await rate(in_flight(ask)),
            "The same to a handler that awaits": await rate(in_flight(pause)),
            "The same with a dataclass of five more": order and await rate(in_flight(order)),
            "Sends a second": await rate(send),
            "Items of a stream a second": await rate(read),
            "A NumPy array of 1 MiB there and back, µs": await median_us(array)}


async def measure_askbus(broker, shortcuts):
    async def send(count):
        for _ in range(count):
            await echo.send("put", SMALL)
        await echo.ask("say", None)

    async def read(count):
        async for _ in await echo.ask("down", count):
            pass

    async with askbus.RpcEnv(brokers=[broker], shortcuts=shortcuts) as env:
        echo = await env.setup_endpoint_ref(ECHO)
        blocking = askbus.sync.RpcEndpointRef(echo)
        return await measure(lambda: echo.ask("say", SMALL), lambda: echo.ask("pause", SMALL),
                             lambda: blocking.ask("say", SMALL), send, read, lambda: echo.ask("say", ARRAY),
                             lambda: echo.ask(ORDER))


async def measure_grpc(address):
    async def read(count):
        async for _ in channel.unary_stream("/E/down")(b"%d" % count):
            pass

    async def array():
        numpy.frombuffer(await say(ARRAY.tobytes()), ARRAY.dtype)

    options = [("grpc.enable_http_proxy", 0)]
    async with grpc.aio.insecure_channel(address, options) as channel:
        with grpc.insecure_channel(address, options) as blocking_channel:
            say, pause = channel.unary_unary("/E/say"), channel.unary_unary("/E/pause")
            up, blocking = channel.stream_unary("/E/up"), blocking_channel.unary_unary("/E/say")
            return await measure(lambda: say(SMALL), lambda: pause(SMALL), lambda: blocking(SMALL),
                                 lambda count: up(SMALL for _ in range(count)), read, array)


def compare(broker_program):
    with started(broker_program, "--listen", "127.0.0.1:0", "--log-level", "error") as broker:
        with started(sys.executable, __file__, "serve-askbus", broker):
            columns = [asyncio.run(measure_askbus(broker, shortcuts)) for shortcuts in (False, True)]
    with started(sys.executable, __file__, "serve-grpc") as address:
        columns.append(asyncio.run(measure_grpc(address)))
    print(f"| | Through a broker | Shared memory | grpcio {grpc.__version__} |\n|---|---|---|---|")
    for case in columns[0]:
        print("|", case, "|", " | ".join(f"{float(f'{c[case]:.3g}'):,.0f}" if c[case] else "" for c in columns), "|")


match sys.argv[1:]:
    case ["serve-askbus", broker]:
        asyncio.run(serve_askbus(broker))
    case ["serve-grpc"]:
        asyncio.run(serve_grpc())
    case [program]:
        compare(program)
    case _:
        sys.exit(__doc__)
