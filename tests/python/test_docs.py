"""Runs the Python of the docs, block after block as in a notebook. A comment behind a print is what it prints."""

import ast
import asyncio
import re

import pytest
from support import BIN, ROOT


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_blocks_of_a_page_print_what_they_say(page, processes, broker, capsys, monkeypatch, tmp_path):
    async def run(blocks):
        namespace = {"__name__": "__main__"}
        for block in blocks:
            code = compile(block.replace("127.0.0.1:7450", broker), page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if (coroutine := eval(code, namespace)) is not None:
                await coroutine
            assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", block), block

    processes(BIN / "askbus", "echo", "--name", "demo", "--broker", broker).ready()
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    assert blocks
    asyncio.run(run(blocks))
