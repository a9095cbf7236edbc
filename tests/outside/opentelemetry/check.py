"""check.py TRACED: runs it as three processes on the broker in ASKBUS_BROKER, and checks the traces that they print."""

import contextlib
import subprocess
import sys

EXPECTED = """\
client: own request
  client: client Order
    front: server Order
      back: consumer Note
      front: client List
        back: server List
          back: own item
      front: own outer
        front: client Chain
          front: server Chain
            front: client Check
              back: server Check
            front: own callback
              front: client Check failed
                back: server Check failed
        front: own inner
          front: client Check
            front: server Check
              front: client Check
                back: server Check
"""


def run(program):
    servers = {}
    with contextlib.ExitStack() as stack:
        for name in "back", "front":
            servers[name] = subprocess.Popen([program, name], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
            stack.callback(servers[name].kill)
            assert servers[name].stderr.readline() == "ready\n"
        outputs = {"client": subprocess.check_output([program, "client"], text=True, timeout=100)}
        for name in "front", "back":
            servers[name].terminate()
            outputs[name] = servers[name].communicate(timeout=100)[0]
    return [(*line.split(" ", 3)[:3], f"{name}: {line.split(' ', 3)[3]}")
            for name, output in outputs.items() for line in output.splitlines()]


def tree(spans, trace, parent, indent=""):
    children = sorted((text, own) for its_trace, own, above, text in spans if (its_trace, above) == (trace, parent))
    return "".join(f"{indent}{text}\n" + tree(spans, trace, own, indent + "  ") for text, own in children)


spans = run(sys.argv[1])
trees = [tree(spans, trace, "0" * 16) for trace in {span[0] for span in spans}]
if trees != [EXPECTED] * 2 or len(spans) != 2 * EXPECTED.count("\n"):
    sys.exit(f"{len(spans)} spans, in these traces:\n" + "\n".join(trees))
print("the traces are whole")
