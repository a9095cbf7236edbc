"""What a message can hold, and what is said of one that does not fit."""

from __future__ import annotations

import enum
import math
import random
from collections import OrderedDict
from dataclasses import dataclass, field, make_dataclass
from datetime import UTC, datetime, timedelta, timezone
from typing import Annotated, Any, Literal, NamedTuple, NewType

import askbus
import numpy
import pytest
from numpy.typing import NDArray
from support import BIN, Echo, Greet, Greeter, fails, python


class Colour(enum.Enum):
    red = 0
    green = 1


@dataclass(frozen=True)
class Point:
    x: int
    label: str | None = None


@dataclass
class Tree:
    children: list[Tree]


@dataclass
class Numbers:
    flag: bool
    least: int
    most: int
    letter: int
    colour: Colour
    newer: Colour
    single: float
    reals: list[float]
    image: NDArray[numpy.float32]
    no_bytes: numpy.ndarray


@dataclass(slots=True)
class Containers:
    text: str
    blob: bytes
    words: tuple[str, ...]
    unique: set[int]
    both: tuple[int, int]
    mixed: tuple[int, str, bool]
    by_name: dict[str, Point]
    by_pair: dict[tuple[int, int], int]
    by_struct: dict[Point, int]
    repeated: askbus.Pairs[int, str]
    tree: Tree


@askbus.message("test.Typed", reply="Everything")
@dataclass(kw_only=True)
class Everything:
    numbers: Numbers
    containers: Containers
    absent: int | None
    pointer: Point | None
    choices: list[int | str | Point]
    nothing: Annotated[None | int, "variant"]
    whole: timedelta
    pause: askbus.Milliseconds
    tiny: int
    when: datetime
    before: datetime
    tick: int
    ref: askbus.RpcEndpointRef
    nobody: askbus.RpcEndpointRef
    selection: askbus.Selection


@askbus.message("test.Doubled", reply=askbus.Stream[Point])
@dataclass
class Doubled:
    points: askbus.Stream[Point]


class Mirror(askbus.RpcEndpoint):
    def __init__(self, seen):
        self.seen = seen

    @askbus.handler
    def typed(self, message: Everything):
        self.seen.append(message)
        return message

    @askbus.handler("test.Plain")
    def plain(self, body):
        self.seen.append(body)
        return body


@pytest.fixture
def cpp(processes, broker):
    processes(BIN / "python-peer", env={"ASKBUS_BROKER": broker}).ready()
    return "askbus://cpp/user/peer"


async def round_trip(env, cpp, type_name):
    mirror = env.setup_endpoint(Mirror, "mirror", seen := [])
    went, came_back = await env.select(cpp).ask("test.RoundTrip", {"target": mirror, "type": type_name})
    assert came_back == went
    return seen[0]


async def test_every_field_type_goes_to_a_dataclass_and_back_unchanged(client, cpp):
    seen = await round_trip(client, cpp, "test.Typed")
    assert (seen.numbers.least, seen.numbers.most, seen.numbers.colour) == (-2**63, 2**64 - 1, Colour.green)
    assert seen.numbers.newer.value == 7
    assert seen.numbers.image.tolist() == [[1, 2, 3], [4, 5, 6.5]] and seen.numbers.image.flags.writeable
    assert seen.containers.text == "café \udcff"
    assert seen.containers.by_struct == {Point(1): 2}
    assert seen.choices == [1, "two", Point(3)]
    assert (seen.whole, seen.pause) == (timedelta(seconds=90), timedelta(seconds=-1.5))
    assert seen.when == datetime(2023, 11, 14, 22, 13, 20, 123456, UTC)
    assert (seen.ref.uri, seen.nobody, seen.selection.uri) == (cpp, None, "cluster://default/some")


async def test_every_field_type_goes_to_plain_values_and_back_unchanged(client, cpp):
    seen = await round_trip(client, cpp, "test.Plain")
    assert seen["numbers"]["image"].dtype == numpy.float32
    assert seen["containers"]["by_pair"] == {(1, 2): 3}
    assert seen["containers"]["repeated"] == askbus.Pairs([(1, "a"), (1, "b")])
    assert seen["before"] == datetime(1969, 12, 31, 23, 59, 59, tzinfo=UTC)
    assert isinstance(seen["ref"], askbus.RpcEndpointRef)


async def test_streams_go_to_cpp_and_back(client, cpp):
    doubled = await client.select(cpp).ask(Doubled(Point(x, "p") for x in range(3000)))
    assert [point async for point in doubled] == [Point(2 * x, "p") for x in range(3000)]


async def test_an_error_of_cpp_names_the_field(client, cpp):
    with fails("bad_message", 'field "target": it is missing', may_have_run=False):
        await client.select(cpp).ask("test.RoundTrip", {"type": "x"})


def test_without_numpy_an_array_is_a_dict_that_goes_back_unchanged(processes, broker, cpp):
    assert processes(*python(f"""
        import sys
        sys.modules["numpy"] = None
        class Mirror(askbus.RpcEndpoint):
            @askbus.handler("*")
            def plain(self, body):
                print(body["numbers"]["image"]["shape"])
                return body
        with askbus.sync.RpcEnv(brokers=["{broker}"]) as env:
            trip = {{"target": env.setup_endpoint(Mirror, "m"), "type": "t"}}
            went, came_back = env.select("{cpp}").ask("test.RoundTrip", trip)
            print(went == came_back)
        """)).finish() == (0, "[2, 3]\nTrue\n")


def random_value(chance, depth=0):
    def text():
        return "".join(chance.choices("aé\0\U0001f600", k=chance.choice([0, 3, 40, 300])))

    def some(make):
        return [make() for _ in range(chance.choice([0, 1, 3, 17]))]

    makers = [lambda: None, lambda: chance.random() < 0.5, text, lambda: chance.randbytes(chance.choice([0, 9, 2000])),
              lambda: chance.getrandbits(chance.randint(1, 64)), lambda: -chance.getrandbits(chance.randint(1, 63)),
              chance.random, lambda: datetime.fromtimestamp(chance.uniform(-3e10, 2e11), UTC),
              lambda: askbus.Extension(chance.randint(2, 127), chance.randbytes(chance.randrange(20)))]
    if depth < 3:
        makers += [lambda: some(lambda: random_value(chance, depth + 1)),
                   lambda: dict(some(lambda: (text(), random_value(chance, depth + 1))))] * 2
    return chance.choice(makers)()


async def test_random_plain_values_come_back_equal(env):
    echo, chance = env.setup_endpoint(Echo, "echo"), random.Random(1)
    for _ in range(1000):
        value = random_value(chance)
        assert repr(await echo.ask("any", value)) == repr(value)


class Span(NamedTuple):
    first: int
    last: int


class Mood(enum.StrEnum):
    calm = "calm"


@pytest.mark.parametrize("value, plain", [
    ((1, 2), [1, 2]), ({3}, [3]), (range(2), [0, 1]), (OrderedDict(a=1), {"a": 1}), (bytearray(b"x"), b"x"),
    (memoryview(b"x"), b"x"), (Point(1), {"x": 1, "label": None}), (Colour.green, 1), (Mood.calm, "calm"),
    (Span(1, 2), [1, 2]), (numpy.int16(-3), -3), (numpy.float32(0.5), 0.5), (numpy.bool_(True), True),
    (timedelta(milliseconds=1500), 1.5), ({"dtype": 1, "shape": 2, "data": 3}, {"dtype": 1, "shape": 2, "data": 3}),
    (datetime(2020, 1, 1, 2, tzinfo=timezone(timedelta(hours=2))), datetime(2020, 1, 1, tzinfo=UTC)),
    (askbus.Extension(-1, bytes(4) + b"\x7f" * 8), askbus.Extension(-1, bytes(4) + b"\x7f" * 8))])
async def test_other_values_arrive_as_plain_ones(env, value, plain):
    assert repr(await env.setup_endpoint(Echo, "echo").ask("any", value)) == repr(plain)


@pytest.mark.parametrize("array", [
    numpy.arange(12).reshape(3, 4).T, numpy.arange(10.0)[::3], numpy.arange(3, dtype=">i4"), numpy.array(5.0),
    numpy.zeros((0, 3)), numpy.array([True, False]), numpy.ones(3, numpy.float16)])
async def test_an_array_keeps_its_numbers_however_they_lie(env, array):
    back = await env.setup_endpoint(Echo, "echo").ask("any", array)
    assert (back.shape, back.dtype, back.tolist()) == (array.shape, array.dtype.newbyteorder("<"), array.tolist())


def holder_of(hint):
    return askbus.message("test.Holder", reply=Any)(make_dataclass("Holder", [("value", hint)]))


def reader_of(env, hint):
    """An endpoint that gives the repr of the field that it has decoded."""
    def show(self, message):
        return repr(message.value)

    show.__annotations__ = {"message": holder_of(hint)}
    return env.setup_endpoint(type("Reader", (askbus.RpcEndpoint,), {"show": askbus.handler(show)}), "reader")


@pytest.mark.parametrize("hint, value", [
    (float | int, 1), (int | float, 1.0), (int | bool, True), (Span, Span(1, 2)), (Literal["a", "b"], "b"),
    (Mood, Mood.calm), (NewType("Id", int), 4), (frozenset[str], frozenset("a")), (float, math.inf),
    (askbus.Microseconds, timedelta(microseconds=3)), (str | int | None, None), (Any, {"a": [1]})])
async def test_a_hint_gives_its_own_class_back(env, hint, value):
    assert await reader_of(env, hint).ask(holder_of(hint)(value)) == repr(value)


@pytest.mark.parametrize("hint, value, complaint", [
    (int, "1", '"value": expected int, found str'),
    (int, True, '"value": expected int, found bool'),
    (int, 2**64, '"value": an integer must fit in 64 bits'),
    (float, 2**53 + 1, '"value": a float cannot hold it exactly'),
    (str, None, '"value": expected str, found None'),
    (list[str], "abc", '"value": expected list, found str'),
    (list[Point], [Point(1), Point(1.5)], '"value[1].x": expected int, found float'),
    (dict[str, list[int]], {"k": [0, b""]}, '"value.k[1]": expected int, found bytes'),
    (tuple[int, int], (1,), '"value": expected 2 elements, found 1'),
    (Colour, 1, '"value": expected Colour, found int'),
    (Literal["a"], "b", '"value": expected one of'),
    (int | str, 1.5, '"value": expected int | str, found float'),
    (datetime, datetime(2020, 1, 1), '"value": a datetime needs a time zone'),
    (NDArray[numpy.float32], numpy.zeros(1), '"value": expected an array of float32, found one of float64'),
    (Any, {"deep": [object()]}, '"value.deep[0]": object cannot go on the wire'),
    (Any, numpy.array(["a"]), '"value": an array holds integers, floats or booleans')])
async def test_a_wrong_value_is_refused_by_the_name_of_its_field(env, hint, value, complaint):
    with fails("bad_message", "test.Holder: field " + complaint, may_have_run=False):
        env.select("nobody").ask(holder_of(hint)(value))


@pytest.mark.parametrize("hint, body, complaint", [
    (int, {"value": "1"}, '"value": expected an integer'),
    (int, {}, '"value": it is missing'),
    (list[Point], {"value": [{"x": 1}, {"label": "a"}]}, '"value[1].x": it is missing'),
    (Mood, {"value": "cross"}, '"value": \'cross\' is not a valid Mood'),
    (int | str, {"value": [2, 0]}, '"value": int | str has no alternative 2'),
    (dict[int, int], {"value": askbus.Pairs([(1, 1), (1, 2)])}, '"value": a key comes twice'),
    (NDArray[numpy.uint8], {"value": [1, 256]}, '"value": expected numbers that fit uint8'),
    (numpy.ndarray, {"value": {"dtype": "<f4", "shape": [2], "data": b"1234"}}, '"value": the shape (2) needs 2'),
    (numpy.ndarray, {"value": {"dtype": "|O8", "shape": [1], "data": bytes(8)}}, '"value": an array cannot hold')])
async def test_a_body_that_does_not_fit_fails_by_the_name_of_its_field(env, hint, body, complaint):
    with fails("bad_message", "field " + complaint, may_have_run=False):
        await reader_of(env, hint).ask("test.Holder", body)


@askbus.message("test.Grown", reply=Any)
@dataclass
class Grown:
    old: int
    maybe: str | None
    tags: list[str] = field(default_factory=lambda: ["new"])

    def __post_init__(self):
        if self.old < 0:
            raise ValueError("old is negative")


async def test_a_message_can_gain_and_lose_fields_and_check_itself(env):
    class Reader(askbus.RpcEndpoint):
        @askbus.handler
        def read(self, message: Grown):
            return message

    reader = env.setup_endpoint(Reader, "reader")
    assert await reader.ask("test.Grown", {"gone": [1], "old": 1}) == {"old": 1, "maybe": None, "tags": ["new"]}
    with fails("bad_message", "old is negative"):
        await reader.ask("test.Grown", {"old": -1})


async def test_a_value_that_contains_itself_is_refused(env):
    endless = []
    endless.append(endless)
    with fails("bad_message", "nested more than 64 deep"):
        env.select("nobody").send("any", endless)


async def test_a_reply_that_does_not_fit_says_which_side_is_wrong(env, caplog):
    class Wrong(askbus.RpcEndpoint):
        @askbus.handler
        def greet(self, message: Greet):
            return 5

    with fails("bad_message", "its reply could not be sent: the body: expected str, found int", may_have_run=True):
        await env.setup_endpoint(Wrong, "wrong").ask(Greet("leo"))
    with fails("bad_message", "its reply does not fit: the body: expected", may_have_run=True):
        await env.setup_endpoint(Echo, "echo").ask(Greet("leo"))


async def test_mistakes_in_a_definition_say_what_to_write(env):
    greeter = env.setup_endpoint(Greeter, "greeter")
    with pytest.raises(TypeError, match="Point is not a message. Put @askbus.message"):
        greeter.send(Point(1))
    with pytest.raises(TypeError, match="Plain needs @dataclass"):
        greeter.send(askbus.message("test.Plain")(type("Plain", (), {}))())
    with pytest.raises(TypeError, match="Holder.value: complex cannot go on the wire"):
        greeter.send(holder_of(complex)(1j))
    with pytest.raises(TypeError, match="takes a type name"):
        askbus.message(Point)
    with fails("invalid_argument", "askbus.Missed has no reply, so it cannot be asked"):
        greeter.ask(askbus.Missed("t", 1, True))
