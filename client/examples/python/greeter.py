"""Asks and serves hello.Greet, the message of hello.cpp, from Python.

    greeter.py ask ENV NAME    has askbus://ENV/user/greeter greet NAME
    greeter.py serve ENV       is that endpoint, and prints each hello.Note that it is sent, until SIGINT or SIGTERM

The broker is at ASKBUS_BROKER, or 127.0.0.1:7450.
"""

import os
import signal
import sys
import threading
from contextlib import closing

import minimal_client

BROKER = os.environ.get("ASKBUS_BROKER", "127.0.0.1:7450")


def ask(server: str, name: str) -> None:
    with closing(minimal_client.Env(f"python-{os.getpid()}", BROKER, {})) as env:
        print(env.ask(server, "/user/greeter", "hello.Greet", {"name": name}))


def serve(name: str) -> None:
    greeter: minimal_client.Endpoint = {
        "hello.Greet": lambda greet: "Hello, " + greet["name"],
        "hello.Note": lambda note: print(repr(note["text"]), flush=True),
    }
    stop = threading.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: stop.set())
    with closing(minimal_client.Env(name, BROKER, {"/user/greeter": greeter})) as env:
        print("ready", name, file=sys.stderr)
        env.run_until(stop.is_set)


try:
    match sys.argv[1:]:
        case ["ask", server, name]:
            ask(server, name)
        case ["serve", name]:
            serve(name)
        case _:
            print(__doc__, end="", file=sys.stderr)
            sys.exit(2)
except (minimal_client.Error, ConnectionError) as error:
    sys.exit(f"greeter.py: {error}")
