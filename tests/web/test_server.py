import codecs
import os
import re
import signal
import subprocess
import urllib.parse

import pytest
from programs import BIN, PATIENCE, ROOT, data, fetch, until

TOKEN = "0123456789abcdef"


def test_it_needs_its_token_and_its_own_host_and_only_reads(bus, tmp_path):
    (tmp_path / "token").write_text(TOKEN)
    web = bus.start("askbus", "web", "--token-file", tmp_path / "token")
    url = web.ready
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/[0-9a-f]{32}/", url)
    root = urllib.parse.urljoin(url, "/")
    bearer = {"Authorization": f"Bearer {TOKEN}"}
    for path in "", "main.js", "api/overview", "api/messages", "metrics":
        assert fetch(url + path)[0] == 200
        assert fetch(root + path)[0] == fetch(f"{root}{'0' * 32}/{path}")[0] == 401
        assert fetch(root + path, **bearer)[0] == (200 if path == "metrics" else 401)
        assert fetch(url + path, Host="rebound.example")[0] == 403
        assert fetch(url + path, "POST")[0] == 405
    assert fetch(root + "metrics", Authorization="Bearer " + "1" * 16)[0] == 401
    assert fetch(url, Host="localhost:9")[0] == fetch(url, Host="[::1]:9")[0] == 200
    assert fetch(url + "../CMakeLists.txt")[0] == 404
    assert fetch(url + "api/messages?kind=nonsense")[0] == 400
    assert urllib.parse.urlsplit(bus.start("askbus", "web").ready).path != urllib.parse.urlsplit(url).path
    web.send_signal(signal.SIGINT)
    assert web.wait(PATIENCE) == 0


def test_a_token_file_may_be_saved_by_any_editor_or_else_is_refused(bus, tmp_path):
    file = tmp_path / "token"
    file.write_bytes(codecs.BOM_UTF8 + f" {TOKEN} \r\n\r\n".encode())
    url = bus.start("askbus", "web", "--token-file", file).ready
    assert fetch(urllib.parse.urljoin(url, "/metrics"), Authorization=f"Bearer {TOKEN}")[0] == 200
    for content, cause in (TOKEN.encode("utf-16"), "UTF-16"), (b"", "one word"), (b"short", "one word"):
        file.write_bytes(content)
        refused = bus.run("web", "--token-file", file)
        assert (refused.returncode, cause in refused.stderr) == (1, True), refused.stderr


@pytest.mark.parametrize("arguments, cause", [(["--listen", "192.0.2.1:7460"], "loopback"),
                                              (["--read", ROOT / "README.md"], "capture")])
def test_it_names_what_it_cannot_start_with(bus, arguments, cause):
    refused = bus.run("web", *arguments)
    assert (refused.returncode, cause in refused.stderr) == (1, True), refused.stderr


def test_the_shops_stall_leads_top_and_the_metrics_of_all_envs_pass_promtool(bus):
    shop = bus.start_shop()
    url = bus.start("askbus", "web").ready
    until(lambda: any(each["handler"]["type"] == "shop.Book" and each["handler"]["is_slow"]
                      for each in data(url + "api/overview")["slowest"]))
    lines = bus.run("top", "--count", "1", "--interval", "10ms", "--timeout", "1m").stdout.splitlines()
    assert lines[2].split() == ["HANDLER", "MSG/S", "INBOX", "P99", "P50", "P99", "SLOWEST"]
    assert re.fullmatch(r"payments-1 Ledger shop.Book .* /user/till/ledger", lines[3])

    bus.run("ask", "askbus://stock/user/shelves", 'odd"type\\')
    text = until(lambda: (page := fetch(url + "metrics")[1]).count("askbus_handled_total{") >= len(shop) and page)
    assert 'askbus_handler_seconds_count{env="payments-1",class="Ledger",type="shop.Book"}' in text
    assert "odd" not in text
    checked = subprocess.run([ROOT / "build/tools/promtool", "check", "metrics"], input=text, text=True,
                             capture_output=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")


def test_it_taps_only_while_messages_are_asked_for(bus):
    bus.start_shop()
    url = bus.start("askbus", "web", "--no-bodies").ready
    data(url + "api/overview")
    assert bus.taps() == 0
    ask = until(lambda: [row for row in data(url + "api/messages?type=shop.Checkout&kind=reply")["rows"]])[0]
    assert (ask["body"], bus.taps()) == (None, 1)
    assert data(url + f"api/waterfall?number={ask['number']}")["spans"][0]["answer"]["number"] == ask["number"]
    until(lambda: bus.taps() == 0)


def test_the_quickstart_leaves_a_shop_working_until_it_is_stopped():
    with subprocess.Popen([ROOT / "deploy/quickstart.sh", "--web"], stdout=subprocess.PIPE, text=True,
                          start_new_session=True, env={**os.environ, "ASKBUS_BIN": BIN}) as script:
        try:
            url = next(line for line in script.stdout if "http://" in line).strip()
            until(lambda: sum(edge["rate"] > 0 for edge in data(url + "api/overview")["map"]["edges"]) == 12)
        finally:
            script.terminate()
        assert script.wait(PATIENCE) == 128 + signal.SIGTERM
    with pytest.raises(ProcessLookupError):
        os.killpg(script.pid, signal.SIGKILL)
