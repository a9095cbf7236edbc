"""The page, in Chromium."""

import contextlib
import os
import shutil
import signal
import threading

import askbus
import pytest
from programs import until
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

MARKUP = "<img/src=x/onerror=document.title=1>"


class Page:
    def __init__(self, driver):
        self.driver = driver

    def texts(self, selector):
        return self.driver.execute_script(
            "return [...document.querySelectorAll(arguments[0])].filter((each) => each.checkVisibility())"
            ".map((each) => each.textContent)", selector)

    def shows(self, selector, *parts):
        """Waits for one that has all of these."""
        return until(lambda: [text for text in self.texts(selector) if all(part in text for part in parts)])[0]

    def click(self, selector, text=""):
        element = until(lambda: self.driver.execute_script(
            "return [...document.querySelectorAll(arguments[0])]"
            ".find((each) => each.checkVisibility() && each.textContent.includes(arguments[1]))", selector, text))
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        element.click()

    def type(self, selector, text):
        self.driver.find_element("css selector", selector).send_keys(text)


@pytest.fixture(scope="module")
def driver():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking",
                 "disable-component-update", "disable-sync", "no-proxy-server", "window-size=1366,900",
                 "force-prefers-reduced-motion", "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                 *(["no-sandbox"] if os.geteuid() == 0 else [])]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as started:
        yield started


@pytest.fixture
def open_page(bus, driver):
    """An error in its script, or anything that its policy has blocked, fails the test."""
    def start(*arguments):
        page = Page(driver)
        page.server = bus.start("askbus", "web", *arguments)
        driver.get(page.server.ready)
        return page

    yield start
    driver.get("about:blank")
    assert [entry for entry in driver.get_log("browser") if entry["source"] != "network"] == []


class Anything(askbus.RpcEndpoint):
    @askbus.handler("*")
    def take(self, body):
        return body


def test_the_map_shows_the_shop_and_one_click_finds_its_stall(bus, open_page):
    page = open_page()
    page.shows("#map", "Nobody is on the bus")
    shop = bus.start_shop()
    for kind, name in ("env", "storefront"), ("service", "checkout"), ("topic", "orders.sold"):
        page.shows(f".node.{kind}", name)
    page.shows(".edge.shared-memory", "orders.sold → mailer")
    page.shows(".edge.failing", "orders-1 → payments")
    page.shows(".label", "/s", "shared memory")

    page.shows(".suspect.bad", "payments-1/user/till/ledger")
    page.click(".suspect", "ledger")
    page.shows(".card.bad .verdict", "/user/till/ledger took")
    until(lambda: page.driver.find_elements("css selector", ".card.bad .plot.p99"))
    page.shows("#env-view tr", "/user/till/ledger", "Ledger")

    shop["stock"].send_signal(signal.SIGSTOP)
    page.click("#map-tab")
    page.click(".node", "orders-1")
    page.shows("#env-view tr.bad", "/user/desk", "shop.Checkout", "ask shop.Reserve")


def test_messages_are_filtered_and_paused_and_an_ask_opens_its_waterfall(bus, open_page):
    bus.start_shop()
    page = open_page()
    page.click("#messages-tab")
    page.shows("#rows tr", "shop.Reserve", '{"item":"')
    page.type("[name=type]", "shop.Checkout")
    until(lambda: len(rows := page.texts("#rows tr")) > 20 and all("shop.Checkout" in row for row in rows))
    page.click("#pause")
    until(lambda: bus.taps() == 0)
    page.click("#rows tr", "is paid")
    page.shows(".span[data-depth='0']", "shop.Checkout")
    page.shows(".span[data-depth='1']", "shop.Reserve", "stock/user/shelves")
    page.click(".span", "shop.Charge")
    page.shows(".bodies", '"cents": ')
    page.click("#pause")
    until(lambda: bus.taps() == 1)
    page.type("[name=kind]", "nonsense")
    page.shows("#notes .bad", "there is no kind")
    page.click("#map-tab")
    until(lambda: bus.taps() == 0)


def test_a_capture_shows_the_same(bus, open_page, tmp_path):
    tap = bus.start("askbus", "tap", "--count", "300", "--type", "shop.*", "--record", tmp_path / "capture")
    bus.start_shop()
    assert tap.wait() == 0
    bus.broker.kill()
    page = open_page("--read", tmp_path / "capture")
    page.shows(".edge", "orders-1 → stock")
    page.shows(".edge", "orders.sold → mailer")
    page.click(".node", "payments-1")
    page.shows(".card", "shop.Charge", "/user/till")
    page.click("#messages-tab")
    for count in 100, 200:
        page.shows("#notes", f"{count} messages")
        page.click("#more")
    page.shows("#notes", "300 messages")
    page.click("#rows tr", "is paid")
    page.shows(".span[data-depth='1']", "shop.Charge")


def test_what_peers_write_stays_text(bus, open_page):
    page = open_page()
    with askbus.sync.RpcEnv(name="<b>", brokers=[bus.address]) as server, \
            askbus.sync.RpcEnv(name="client", brokers=[bus.address]) as client:
        server.setup_endpoint(Anything, "<i>")
        page.click("#messages-tab")
        page.shows("#notes", "Tapping")
        client.select("askbus://<b>/user/<i>").with_header("secret", "hunter2").ask(MARKUP, {MARKUP: 2**63 - 1})
        client.select("askbus://<b>/user/<u>").send(MARKUP, 1)
        page.shows("#rows tr", "dead_letter")
        page.click("#rows tr", "reply")
        assert "hunter2" not in page.shows(".bodies", MARKUP, str(2**63 - 1), "secret")
        page.click("#map-tab")
        page.shows(".edge", "client → <b>")
        page.click(".node", "client")
        page.shows("#env-view tr", "not_found", MARKUP)
        page.click("#env-view a", "<b>")
        page.shows("#env-view tr", "/user/<i>")
    assert page.driver.title == "askbus"
    assert page.driver.find_elements("css selector", "main img, main i, main u") == []


def test_two_hundred_envs_make_a_map_that_can_be_read(bus, open_page):
    letters = "abcdefghij"
    names = [f"worker-{number}" for number in range(100)] + [one + other for one in letters for other in letters]
    with contextlib.ExitStack() as stack:
        for name in names:
            stack.enter_context(askbus.sync.RpcEnv(name=name, brokers=[bus.address]))
        page = open_page()
        page.shows("#totals", "200 envs")
        page.shows(".node", "worker-* ×100")
        boxes = page.driver.execute_script(
            "return [...document.querySelectorAll('.node')].map((each) => each.getBoundingClientRect().toJSON())")
        assert len(boxes) <= 35 and min(box["width"] for box in boxes) > 130
        assert not any(one is not other and one["left"] < other["right"] and other["left"] < one["right"]
                       and one["top"] < other["bottom"] and other["top"] < one["bottom"]
                       for one in boxes for other in boxes)
        page.click(".node", "worker-*")
        page.shows("#envs", "Only 100 envs")
        page.type("#search", "er-42")
        page.click("#envs a", "worker-42")
        page.shows("h1", "worker-42")


def test_a_flood_is_dropped_and_it_says_so(bus, open_page):
    page = open_page()
    page.click("#messages-tab")
    page.shows("#notes", "Tapping")
    with askbus.sync.RpcEnv(name="sink", brokers=[bus.address]) as sink, \
            askbus.sync.RpcEnv(brokers=[bus.address]) as source:
        sink.setup_endpoint(Anything, "sink")
        target = source.select("askbus://sink/user/sink")
        flood = threading.Thread(target=lambda: [target.send("test.Drop", number) for number in range(200_000)])
        flood.start()
        page.shows("#notes .warning", "dropped")
        flood.join()
        source.flush()
        page.click("#pause")
        page.shows("#notes", "Paused")
        assert 0 < len(page.texts("#rows tr")) <= 300


def test_it_says_when_the_broker_is_gone_and_recovers(bus, open_page):
    bus.start("askbus", "echo", "--name", "demo")
    page = open_page()
    page.click("#messages-tab")
    page.shows("#notes", "Tapping")
    bus.broker.kill()
    bus.broker.wait()
    page.shows("#trouble", "No broker answers", bus.address)
    bus.start_broker()
    until(lambda: page.texts("#trouble") == [] and bus.taps() == 1)
    assert bus.run("ask", "askbus://demo/user/echo", "test.Again").returncode == 0
    page.shows("#rows tr", "test.Again")
    page.server.kill()
    page.shows("#trouble", "askbus web does not answer")
