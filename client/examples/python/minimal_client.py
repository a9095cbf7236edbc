"""An askbus env on one thread, with one link to a broker. The numbered steps are those of docs/protocol.md.

It asks, and serves asks and sends. It leaves out keys, direct links, redialling, groups, patterns, cancel, watch, stop,
headers, strings sent as bin, and flow control (the window, pauses and the peer's size limit). It talks only while one
of its methods runs, so keep handlers short and do not call the env from one.
"""

import itertools
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import zmq
from msgpack import Unpacker, packb, unpackb

HELLO, WELCOME, REJECT, PING, PONG, BYE, LOCATE, PRESENCE, SESSION = range(9)  # Kinds of frame.
SEND, ASK, REPLY, ERROR, CANCEL, DEAD_LETTER = range(6)  # Kinds of envelope.
PROBE, ANSWER, GAP, GOODBYE, RESET, URGE, FULL = 1, 2, 4, 8, 16, 32, 64
HERE, UNKNOWN, ABSENT = range(3)
MAX_MESSAGE_SIZE = 16 << 20
TICK, TIMEOUT = 0.5, 10  # In seconds.

Endpoint = dict[str, Callable[[Any], Any]]  # A handler for each type of message.


class Error(Exception):
    def __init__(self, code: str, text: str, may_have_run: bool = False) -> None:
        super().__init__(f"{code}: {text}")
        self.failure = {"code": code, "text": text, "may_have_run": may_have_run}


@dataclass
class Session:
    peer: tuple[str, int]  # Its name and incarnation.
    token: int
    peer_token: int = 0  # 0 until the session is open.
    sent: int = 0
    accepted: int = 0
    gap: bool = False
    kept: dict[int, bytes] = field(default_factory=dict)  # Frames, until they are acknowledged.
    heard: float = field(default_factory=time.monotonic)


class Env:
    def __init__(self, name: str, broker: str, endpoints: dict[str, Endpoint]) -> None:
        self.name, self.incarnation = name, 1 + secrets.randbelow(2**63 - 1)
        self.endpoints = {"/system/lookup": {"askbus.Identify": self._identify}, **endpoints}
        self.uids = {path: uid for uid, path in enumerate(self.endpoints, 1)}
        self.numbers = itertools.count(1)  # For tokens and ids.
        self.sessions: dict[tuple[str, int], Session] = {}
        self.presences: dict[str, tuple[int, int] | None] = {}  # None while the broker has yet to say.
        self.answers: dict[int, tuple[int, bytes] | None] = {}  # None while an ask waits.
        self.welcomed = self.leaving = False
        self.heard = self.ticked = time.monotonic()
        self.socket = zmq.Context.instance().socket(zmq.DEALER)
        self.socket.linger = 1000
        self.socket.connect(f"tcp://{broker}")
        self.socket.send(packb([HELLO, 1, 0, name, self.incarnation, MAX_MESSAGE_SIZE, TIMEOUT * 1000]))
        self.run_until(lambda: self.welcomed)

    def ask(self, env: str, path: str, type_name: str, message: Any, timeout: float = 30) -> Any:
        session, ask_id = self._open(env), next(self.numbers)
        self.answers[ask_id] = None
        self._write(session, 0, [[ASK, [path, 0, "", 0], ask_id, int(timeout * 1000), type_name, packb(message)]])
        self.run_until(lambda: bool(self.answers[ask_id]) or self._ended(session), timeout)
        if not (answer := self.answers.pop(ask_id)):
            raise Error("unreachable" if self._ended(session) else "timeout", f"no answer from {env}", True)
        kind, body = answer[0], unpackb(answer[1], strict_map_key=False)
        if kind == ERROR:
            raise Error(body["code"], body["text"], body.get("may_have_run", True))
        return body

    def run_until(self, done: Callable[[], bool], timeout: float = float("inf")) -> None:
        deadline = time.monotonic() + timeout
        while not done() and time.monotonic() < deadline:
            readable = self.socket.poll(50)
            if time.monotonic() - self.ticked >= TICK:  # First, so that a process that was frozen runs no stale work.
                self._tick()
            if readable:
                self._receive(self.socket.recv())

    def close(self) -> None:
        self.run_until(lambda: not any(session.kept for session in self.sessions.values()), TIMEOUT)
        self.leaving = True
        self._tick()
        self.run_until(lambda: not any(session.peer_token for session in self.sessions.values()), TIMEOUT)
        self.socket.send(packb([BYE]))
        self.socket.close()

    def _open(self, env: str) -> Session:
        self.presences[env] = None
        self.socket.send(packb([LOCATE, env]))
        self.run_until(lambda: bool(self.presences[env]), TIMEOUT)
        incarnation, status = self.presences.pop(env) or (0, UNKNOWN)
        if status != HERE:
            raise Error("not_found" if status == ABSENT else "unreachable", f"the broker has no route to {env}")
        session = self._session((env, incarnation))
        if not session.peer_token:
            self._write(session, PROBE)
        self.run_until(lambda: bool(session.peer_token) or self._ended(session))
        if self._ended(session):
            raise Error("unreachable", f"{env} has not opened a session")
        return session

    def _session(self, peer: tuple[str, int]) -> Session:
        return self.sessions.setdefault(peer, Session(peer, next(self.numbers)))

    def _ended(self, session: Session) -> bool:
        return self.sessions.get(session.peer) is not session

    def _write(self, session: Session, flags: int, envelopes: Iterable[list[Any]] = ()) -> None:
        payload = b"".join(map(packb, envelopes))
        session.sent += bool(payload)
        frame = packb([SESSION, self.name, self.incarnation, *session.peer, "", "", MAX_MESSAGE_SIZE,
                       session.token, session.peer_token, flags, session.sent, session.accepted]) + payload
        if payload:
            session.kept[session.sent] = frame
        self.socket.send(frame)

    def _tick(self) -> None:
        """Everything that is repeated: pings, locates, probes, heartbeats, gap signals and goodbyes."""
        self.ticked = time.monotonic()
        if self.ticked - self.heard > TIMEOUT:
            raise ConnectionError("the broker does not answer")
        self.socket.send(packb([PING]))
        for env in self.presences:
            self.socket.send(packb([LOCATE, env]))
        self.sessions = {peer: each for peer, each in self.sessions.items() if self.ticked - each.heard < TIMEOUT}
        for session in self.sessions.values():
            self._write(session, PROBE if not session.peer_token else GOODBYE if self.leaving else GAP * session.gap)

    def _receive(self, frame: bytes) -> None:
        self.heard = time.monotonic()
        values = Unpacker(strict_map_key=False, unicode_errors="replace")
        values.feed(frame)
        kind, *fields = next(values)
        if kind == WELCOME:
            self.welcomed = True
        elif kind in (REJECT, BYE):
            raise ConnectionError(": ".join(["the broker has closed the link", *fields[:2]]))
        elif kind == PING:
            self.socket.send(packb([PONG]))
        elif kind == PRESENCE and fields[0] in self.presences and fields[2] != UNKNOWN:
            self.presences[fields[0]] = (fields[1], fields[2])
        elif kind == SESSION and fields[3] == self.incarnation:
            self._receive_in_session((fields[0], fields[1]), fields[7:12], values, values.tell() < len(frame))

    def _receive_in_session(self, peer: tuple[str, int], header: list[int], payload: Unpacker, numbered: bool) -> None:
        token, peer_token, flags, sequence, ack = header
        session = self.sessions.get(peer)
        if flags & RESET:  # Step 1.
            if session and (session.token, session.peer_token) == (peer_token, 0 if flags & FULL else token):
                del self.sessions[peer]
            return
        if session and peer_token in (0, session.token) and 0 < session.peer_token < token:  # The peer has begun anew.
            del self.sessions[peer]
            session = None
        if not peer_token:  # Step 2.
            if not session or token >= session.peer_token:
                self._write(replace(self._session(peer), peer_token=token), PROBE | ANSWER)
            return
        if session and (session.token, session.peer_token) == (peer_token, 0):  # Step 3.
            session.peer_token = token
        if not session or (session.token, session.peer_token) != (peer_token, token):  # Step 4.
            return self._write(Session(peer, peer_token, token), RESET)
        session.heard = time.monotonic()
        session.gap = sequence > session.accepted + numbered
        if not session.gap:  # Step 5.
            session.kept = {number: frame for number, frame in session.kept.items() if number > ack}
        if flags & GOODBYE or ack > session.sent:  # Step 6.
            return self._write(self.sessions.pop(peer), RESET)
        if flags & PROBE:  # Step 7.
            self._write(session, ANSWER if flags & ANSWER else PROBE | ANSWER)
        if flags & GAP:
            for frame in session.kept.values():
                self.socket.send(frame)
        answers = []
        if numbered and sequence == session.accepted + 1 and not self.leaving:  # Step 8.
            try:
                answers = list(self._accept(payload))
            except (ValueError, TypeError):  # A malformed envelope.
                return self._write(self.sessions.pop(peer), RESET)
            session.accepted = sequence
        if numbered or flags & URGE:
            self._write(session, 0, answers)

    def _accept(self, payload: Unpacker) -> Iterator[list[Any]]:
        """Runs the envelopes of a frame, and yields those that answer them."""
        route: list[Any] = ["", 0]
        for kind, new_route, number, _time_left, type_name, body, *_ in payload:
            path, uid, *_ = route = new_route or route
            if kind in (REPLY, ERROR) and number in self.answers:
                self.answers[number] = (kind, body)
            elif kind in (SEND, ASK):
                try:
                    reply = self._handle(path, uid, type_name, body)
                    if kind == ASK:
                        yield [REPLY, None, number, 0, "", reply]
                except Error as error:
                    yield ([ERROR, None, number, 0, "", packb(error.failure)] if kind == ASK else
                           [DEAD_LETTER, [path, 0, "", 0], 1, 0, type_name, packb(error.failure)])

    def _handle(self, path: str, uid: int, type_name: str, body: bytes) -> Any:
        path = path.removesuffix("/")
        if path not in self.endpoints or uid not in (0, self.uids[path]):
            raise Error("stopped" if uid else "not_found", "there is no such endpoint")
        if type_name not in self.endpoints[path]:
            raise Error("unhandled", f"{path} does not handle {type_name}")
        try:
            return packb(self.endpoints[path][type_name](unpackb(body, strict_map_key=False)))
        except Exception as cause:
            raise Error("handler_failed", f"{type(cause).__name__}: {cause}", True) from cause

    def _identify(self, message: dict[str, str]) -> list[dict[str, Any]]:
        return [{"env": self.name, "incarnation": self.incarnation, "address": "", "path": path, "uid": uid}
                for path, uid in self.uids.items() if path == message["path"].removesuffix("/")]
