"""Measures askbus, bare libzmq and NATS in alternating rounds on loopback, and prints the medians as tables."""

import argparse
import contextlib
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import chart

Figures = dict[str, float]

SPARSE_RATE = 500  # Asks a second: few enough that every thread sleeps in between.


@dataclass
class System:
    """Servers that are running, and the command that drives them, given a size, seconds and a pause in microseconds."""

    servers: list[int]
    driver: Callable[[int, float, int], list[str]]


Start = Callable[[], contextlib.AbstractContextManager[System]]


@contextlib.contextmanager
def started(*command: str, ready: str = r"^ready (\S+)") -> Iterator[tuple[int, str]]:
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            found = next(filter(None, (re.search(ready, line) for line in process.stderr)), None)
            if not found:
                sys.exit(f"{' '.join(command)} did not start")
            yield process.pid, found[1]
        finally:
            process.kill()


def askbus_driver(*target: str) -> Callable[[int, float, int], list[str]]:
    return lambda size, seconds, pause: [
        *("askbus", "bench", *target, "--json", "--size", str(size), "--time", f"{seconds}s"),
        *(("--interval", f"{pause}us") if pause else ()),
    ]


def rival_driver(address: str, *program: str) -> Callable[[int, float, int], list[str]]:
    return lambda size, seconds, pause: [*program, "drive", address, str(size), str(seconds), str(pause)]


@contextlib.contextmanager
def askbus_with_broker(*flags: str) -> Iterator[System]:
    with started("askbus-broker", "--listen", "127.0.0.1:0", *flags) as (broker, address):
        with started("askbus", "bench", "--serve", "--name", "far", "--broker", address) as (server, _):
            yield System([broker, server], askbus_driver("far", "--broker", address))


@contextlib.contextmanager
def askbus_direct() -> Iterator[System]:
    with started("askbus", "bench", "--serve", "--name", "far", "--listen", "127.0.0.1:0") as (server, address):
        yield System([server], askbus_driver(f"far@{address}", "--no-shortcuts"))


@contextlib.contextmanager
def nats(client: str, go_threads: int) -> Iterator[System]:
    setting = "env", f"GOMAXPROCS={go_threads}"
    program = *setting, *client.split()
    listening = r"client connections on (\S+)"
    with started(*setting, "nats-server", "-a", "127.0.0.1", "-p", "-1", ready=listening) as (broker, address):
        with started(*program, "serve", address) as (server, _):
            yield System([broker, server], rival_driver(address, *program))


def nats_setups(**clients: str) -> dict[str, Start]:
    """Where cores are few, nats-server and the Go client are often faster with one thread than with one a core."""
    settings = {"": len(os.sched_getaffinity(0)), ", 1 thread": 1}
    return {
        name + suffix: partial(nats, client, threads)
        for name, client in clients.items()
        for suffix, threads in settings.items()
    }


@contextlib.contextmanager
def libzmq() -> Iterator[System]:
    with started("askbus-libzmq-bench", "serve", "127.0.0.1:0") as (server, address):
        yield System([server], rival_driver(address, "askbus-libzmq-bench"))


def cpu_seconds(processes: list[int]) -> float:
    threads = (path for process in processes for path in Path(f"/proc/{process}/task").glob("*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def cores_used(processes: list[int], seconds: float) -> float:
    began, before = time.monotonic(), cpu_seconds(processes)
    time.sleep(seconds)
    return (cpu_seconds(processes) - before) / (time.monotonic() - began)


def drive(system: System, size: int, seconds: float) -> Figures:
    output = subprocess.run(system.driver(size, seconds, 0), stdout=subprocess.PIPE, text=True, check=True).stdout
    figures: Figures = {}
    for case in map(json.loads, output.splitlines()):
        figures[case["name"]] = max(case["per_second"], figures.get(case["name"], 0))  # A driver may try several ways.
        if case["name"] == "ask":
            figures |= case["latency_us"]
    return figures


def drive_sparsely(system: System, seconds: float) -> Figures:
    with subprocess.Popen(system.driver(64, seconds, 1_000_000 // SPARSE_RATE), stdout=subprocess.PIPE) as driver:
        time.sleep(0.2 * seconds)  # So that the CPU of starting and ending the driver is left out.
        cores = cores_used([*system.servers, driver.pid], 0.7 * seconds)
        output = driver.communicate()[0]
    if driver.returncode != 0:
        raise subprocess.CalledProcessError(driver.returncode, driver.args)
    case = json.loads(output)
    return {"sparse": case["latency_us"]["p50"], "cpu": 1e6 * cores / case["per_second"]}


def measure(start: Start, seconds: float, sizes: list[int]) -> Figures:
    with start() as system:
        figures = drive(system, 64, seconds) | drive_sparsely(system, 2 * seconds)
        return figures | {f"send {size}": drive(system, size, seconds / 2)["send"] for size in sizes}


def idle_percent(seconds: float) -> list[float]:
    with askbus_with_broker() as system:
        time.sleep(1)
        return [100 * cores_used([server], seconds) for server in system.servers]


@dataclass
class Contest:
    title: str
    askbus: Start
    rivals: dict[str, dict[str, Start]]  # Each rival's clients or settings. In each case the best of them counts.
    sizes: dict[int, str]  # Of sends beyond 64 bytes, with their names.

    def starts(self) -> list[Start]:
        return [self.askbus, *(start for clients in self.rivals.values() for start in clients.values())]


CASES = {
    "send": "Sends a second",
    "pipelined": "Asks a second, 256 in flight",
    "p50": "Asks back to back, median, µs",
    "p99": "Asks back to back, p99, µs",
    "sparse": f"Asks at {SPARSE_RATE} a second, median, µs",
    "cpu": f"CPU for an ask at {SPARSE_RATE} a second, µs",
}
NATS = {
    "NATS": nats_setups(C="askbus-nats-c-bench", Go="askbus-nats-go-bench"),
    "NATS on a bare socket": nats_setups(
        sleeping="askbus-nats-socket-bench", spinning="askbus-nats-socket-bench --spin"
    ),
}
CONTESTS = [
    Contest("On one host", askbus_with_broker, NATS, sizes={}),
    Contest("Through a broker", partial(askbus_with_broker, "--no-shortcuts"), NATS, sizes={}),
    Contest(
        "Direct",
        askbus_direct,
        {"libzmq": {"libzmq": libzmq}},
        sizes={1 << 10: "1 KiB", 64 << 10: "64 KiB", 1 << 20: "1 MiB"},
    ),
]


def rounded(number: float) -> str:
    return f"{float(f'{number:.3g}'):,.0f}"


def median(rounds: list[Figures], key: str) -> float:
    return statistics.median(figures[key] for figures in rounds)


def print_table(contest: Contest, rival: str, rounds: dict[Start, list[Figures]]) -> chart.Panel:
    """Returns the same for the chart."""
    ours, clients = rounds[contest.askbus], contest.rivals[rival]
    cases = CASES | {f"send {size}": f"Sends of {name} a second" for size, name in contest.sizes.items()}
    print(f"| {contest.title} | askbus | {rival} | Ratio | Of single rounds |\n|---|---|---|---|---|")
    bars = []
    for key, label in cases.items():
        is_time = label.endswith("µs")
        medians = {name: median(rounds[start], key) for name, start in clients.items()}
        best = (min if is_time else max)(medians, key=medians.__getitem__)
        own, other = median(ours, key), medians[best]
        ratios = [mine[key] / theirs[key] for mine, theirs in zip(ours, rounds[clients[best]])]
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        which = f" ({best})" if len(clients) > 1 else ""
        print(f"| {label} | {rounded(own)} | {rounded(other)}{which} | {own / other:.2f} | {spread} |")
        bars.append((label.removesuffix(", µs"), other / own if is_time else own / other))
    print(flush=True)
    return f"{contest.title}, against {rival}", bars


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/bench/compare.sh", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.8, help="for each case in each round")
    parser.add_argument("--chart", type=Path, help="also draw the ratios into this SVG file")
    options = parser.parse_args()

    panels = []
    sizes = {start: list(contest.sizes) for contest in CONTESTS for start in contest.starts()}
    rounds: dict[Start, list[Figures]] = {start: [] for start in sizes}
    for _ in range(options.rounds):
        for start in sizes:
            rounds[start].append(measure(start, options.seconds, sizes[start]))
    for contest in CONTESTS:
        panels += [print_table(contest, rival, rounds) for rival in contest.rivals]
    print("Idle, the broker uses {:.2f}% of a core and an env {:.2f}%.".format(*idle_percent(5 * options.seconds)))
    if options.chart:
        options.chart.write_text(chart.draw(panels), encoding="utf-8")


if __name__ == "__main__":
    main()
