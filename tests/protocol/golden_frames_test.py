"""Reads golden_frames.txt with plain msgpack, and with the names and numbers in the tables of docs/protocol.md."""

import io
import json
import re
import unittest
from pathlib import Path

import msgpack

HERE = Path(__file__).parent
PAGE = (HERE / "../../docs/protocol.md").read_text(encoding="utf-8")


def table(heading):
    """The rows of the tables that start with these columns, by the number in the first."""
    rows = "".join(re.findall(rf"^\| {re.escape(heading)} \|.*\n((?:\|.*\n)+)", PAGE, re.MULTILINE))
    cells = ([cell.strip() for cell in row.split("|")[1:-1]] for row in rows.splitlines())
    return {int(number): (name.replace(" ", "_"), *rest) for number, name, *rest in cells if number.isdigit()}


def words(pattern):
    return re.findall(r"\w+", re.search(pattern, PAGE, re.MULTILINE)[1])


FRAMES = {kind: (name, words(r"^\[8, ([^]]*)\]") if name == "session" else re.findall(r"\w+", fields))
          for kind, (name, fields, _) in table("Kind | Name | Fields after the kind").items()}
EXTRAS = {name: re.findall(r"\w+", fields) for name, fields in re.findall(r"^\| (\w+) \| then `(.*)` \|", PAGE, re.M)}
ENVELOPES = {kind: row[0] for kind, row in table("Kind | Name | Uses").items()}
STATUSES = {status: row[0] for status, row in table("`status` | Name").items()}
VERDICTS = {verdict: row[0] for verdict, row in table("`verdict` | Name").items()}
STEPS = {step: row[0] for step, row in table("`step` | Name").items()}
FLAGS = {flag: row[0] for flag, row in table("Flag | Name").items()}
ROLES = {int(role): name for role, name in re.findall(r"(\d) (\w+)", re.search(r"\| `role` \| (.*?)\.", PAGE)[1])}
GROUPS = {0: "service", 1: "topic", 2: "envs"}
ENVELOPE = words(r"^\[kind, (.*headers)\]")
ROUTE = words(r"^route = \[(.*)\]")
LOAD = words(r"`\[(percent, .*?)\]`")
INVITATION = words(r"`\[(step, .*?)\]`")
CODES = words(r"^The codes are ([^.]*) and") + words(r"^The codes are [^.]* and (.*)\.")


def as_json(value):
    if isinstance(value, msgpack.ExtType):
        value = {"$ext": [value.code, value.data.hex()]}

    def special(other):
        if isinstance(other, bytes):
            return {"$binary": other.hex()}
        return {"$ext": [-1, f"{other.nanoseconds:08x}{other.seconds:016x}"]}
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False, default=special)


def line(name, fields):
    def shown(key, value):
        if key == "flags":
            return "+".join(word for flag, word in FLAGS.items() if value & flag)
        if names := {"role": ROLES, "status": STATUSES, "group": GROUPS, "verdict": VERDICTS, "step": STEPS}.get(key):
            return names[value]
        if key == "body":
            return value and as_json(msgpack.unpackb(value))
        return value and as_json(value.decode() if isinstance(value, bytes) else value)
    return " ".join([name, *(f"{key}={text}" for key, value in fields.items() if (text := shown(key, value)))])


def failure(body):
    known = {"code": "", "text": "", "may_have_run": True, "refusal_code": "", "refusal_text": ""}
    known.update((key, value) for key, value in msgpack.unpackb(body).items() if key in known)
    return known if known["code"] in CODES else known | {"code": "handler_failed"}


def run(data):
    return msgpack.Unpacker(io.BytesIO(data))


def named(kind, values):
    """The fields of a frame by name, with those of its extras that are numbers."""
    name, names = FRAMES[kind]
    extras = zip(EXTRAS.get(name, []), values[len(names):])
    return dict(zip(names, values)) | {key: value for key, value in extras if isinstance(value, int)}


def envelopes(values):
    route = ["", 0, "", 0]
    for kind, *rest in values:
        fields = dict(zip(ENVELOPE, rest))
        route = fields.pop("route") or route
        headers = fields.pop("headers", None) or {}
        if kind not in ENVELOPES:
            yield "ignored"
            continue
        if ENVELOPES[kind] in ("error", "dead_letter") or (ENVELOPES[kind], fields["type"]) == ("end", "error"):
            fields |= failure(fields.pop("body"))
        elif ENVELOPES[kind] == "pause":
            fields |= zip(LOAD, msgpack.unpackb(fields.pop("body")))
        elif ENVELOPES[kind] == "invitation":
            fields |= zip(INVITATION, msgpack.unpackb(fields.pop("body")))
        fields["traceparent"] = headers.get("traceparent")
        fields |= {"headers": headers.get("headers"), "first_sender": headers.get("sender"),
                   "streams": headers.get("streams"), "retained": headers.get("retained")}
        messages = run(headers.get("returned", b""))
        returned = (f" returned={number}:{as_json(msgpack.unpackb(body))}" for number, body in messages)
        yield line(ENVELOPES[kind], dict(zip(ROUTE, route)) | fields) + "".join(returned)


def meaning(values):
    (kind, *fields), *payload = values
    if kind not in FRAMES:
        return ["ignored"]
    name, names = FRAMES[kind]
    if len(fields) < len(names):
        raise ValueError(f"the page gives {name} more fields")
    lines = [line(name, named(kind, fields))]
    if name == "members":
        return lines + [line("member", {"env": env, "incarnation": incarnation} | named(10, join))
                        for env, incarnation, *join in payload]
    return lines + list(meaning(payload) if name in ("tap_record", "copy") and payload else envelopes(payload))


def golden_frames():
    """Yields the title, the `means` lines and the bytes of each."""
    text = (HERE / "golden_frames.txt").read_text(encoding="utf-8")
    for entry in re.split(r"^(?=frame |variant )", text, flags=re.MULTILINE)[1:]:
        digits = "".join(re.findall(r"^hex +(.*)", entry, re.MULTILINE))
        yield entry.split(":")[0], re.findall(r"^means +(.*)", entry, re.MULTILINE), bytes.fromhex(digits)


class GoldenFrames(unittest.TestCase):
    maxDiff = None

    def test_each_means_what_the_page_says(self):
        for title, means, frame in golden_frames():
            with self.subTest(title):
                unpacker = msgpack.Unpacker()
                unpacker.feed(frame)
                values = list(unpacker)
                self.assertEqual(meaning(values), means)
                self.assertEqual(unpacker.tell(), len(frame))
                if title.startswith("frame"):
                    self.assertEqual(b"".join(map(msgpack.packb, values)), frame)

    def test_all_that_the_page_numbers_is_in_a_frame(self):
        lines = [each for title, means, _ in golden_frames() if title.startswith("frame") for each in means]
        kinds = {name for name, _ in FRAMES.values()} | set(ENVELOPES.values())
        self.assertEqual({each.split()[0] for each in lines}, kinds | {"member"})
        tables = {"role": ROLES, "status": STATUSES, "flags": FLAGS, "verdict": VERDICTS, "step": STEPS}
        for key, names in tables.items():
            used = "+".join(re.findall(rf" {key}=(\S+)", "\n".join(lines))).split("+")
            self.assertEqual(set(used), set(names.values()))


if __name__ == "__main__":
    unittest.main()
