"""Runs async tests, and gives them brokers and pairs of envs."""

import asyncio
import contextlib
import gc
import inspect

import askbus
import pytest
from support import PATIENCE, Process, start_broker


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Arguments that are async context managers are entered on the test's loop. Whatever that loop reports fails it."""
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    reported = []

    async def run():
        asyncio.get_running_loop().set_exception_handler(lambda _, context: reported.append(context))
        async with contextlib.AsyncExitStack() as stack:
            arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.obj).parameters}
            for name, value in arguments.items():
                if hasattr(value, "__aenter__"):
                    arguments[name] = await stack.enter_async_context(value)
            await asyncio.wait_for(pyfuncitem.obj(**arguments), PATIENCE)

    asyncio.run(run())
    gc.collect(1)
    assert not reported
    return True


@pytest.fixture
def processes():
    """Starts programs, which end with the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *command, **options: stack.enter_context(Process(*command, **options))


@pytest.fixture
def broker(processes):
    return start_broker(processes).address


@pytest.fixture
def env():
    return askbus.RpcEnv()


@pytest.fixture
def server(broker):
    return askbus.RpcEnv(name="server", brokers=[broker])


@pytest.fixture
def client(broker):
    return askbus.RpcEnv(name="client", brokers=[broker])


@pytest.fixture(params=["local", "brokered", "shortcuts"])
def pair(request, processes):
    """A serving env and a calling one, on each route."""
    @contextlib.asynccontextmanager
    async def both():
        options = {"inherited_headers": ["tenant"]}
        if request.param != "local":
            options |= {"brokers": [start_broker(processes).address], "shortcuts": request.param == "shortcuts"}
        async with askbus.RpcEnv(name="server", **options) as serving:
            if request.param == "local":
                yield Pair(serving, serving)
                return
            async with askbus.RpcEnv(**options) as calling:
                yield Pair(serving, calling)

    return both()


class Pair:
    def __init__(self, server, client):
        self.server, self.client = server, client

    async def serve(self, cls, *arguments, name=None, **options):
        """The caller's ref to a new endpoint of the server."""
        ref = self.server.setup_endpoint(cls, name or cls.__name__.lower(), *arguments, **options)
        return await self.client.setup_endpoint_ref(ref.uri)
