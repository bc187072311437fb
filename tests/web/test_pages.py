"""The pages, in a real browser."""

import functools
import http.client
import http.server
import json
import os
import shutil
import threading

import pytest
from robot import frames, robot
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from support import blob_model, cli, started, until

MARKUP = "<img src=x onerror=alert(1)><!--<script>"


@pytest.fixture(scope="module")
def browser():
    if not (driver := shutil.which("chromedriver")):
        pytest.skip("there is no chromedriver (Debian: chromium-driver)")
    options = webdriver.ChromeOptions()
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync window-size=1200,1500"
    for flag in flags.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


def text(browser):
    return browser.find_element("tag name", "main").text


def test_the_run_report_shows_names_as_text(browser, scenes, tmp_path):
    (tmp_path / "in").mkdir()
    for index in range(12):
        shutil.copy(scenes / f"images/frame{index}.png", tmp_path / "in" / f"{index} {MARKUP}.png")
    labels = [f"</script>{MARKUP}"]
    local = blob_model(tmp_path / "a.onnx", 96, 12, labels)
    server = blob_model(tmp_path / "b.onnx", 320, 0, labels)
    cli(
        "run",
        tmp_path / "in",
        "--budget=1",
        "--out",
        tmp_path,
        local_model=local,
        server_model=server,
    )
    browser.get((tmp_path / "report.html").as_uri())
    assert labels[0] in text(browser) and f"{MARKUP}.png" in text(browser)
    assert len(browser.find_elements("css selector", "rect")) == 12
    widths = browser.execute_script("return [...document.images].map(i => i.naturalWidth)")
    assert set(widths) == {320} and browser.get_log("browser") == []


def test_the_budget_slider(browser, evaluated):
    routing = json.loads((evaluated[1] / "metrics.json").read_text())["routing"]
    browser.get((evaluated[1] / "report.html").as_uri())
    assert f"stops paying at a budget of {routing['enough_budget']:g}" in text(browser)
    for key, point in ((Keys.HOME, 0), (Keys.END, -1)):
        browser.find_element("id", "budget").send_keys(key)
        score = routing["policies"]["adaptive"]["points"][point]["score"]
        assert float(browser.find_element("css selector", ".tile b").text) == pytest.approx(
            score, abs=0.051
        )
    assert browser.get_log("browser") == []


@pytest.fixture(scope="module")
def dashboard(blobs):
    with (
        robot(blobs) as (graph, person),
        started("dashboard", "--port=0", "--namespace", person.namespace) as process,
    ):
        yield process.stdout.readline().split()[-1], graph, person


def budget(person):
    return person.node.get(person.namespace, "router", ["budget"])["budget"]


def test_the_dashboard_shows_frames_and_sets_parameters(browser, dashboard):
    address, graph, person = dashboard
    browser.get(address)
    width = "return document.images[0].naturalWidth"
    until(lambda: graph.one_by_one(frames(), 1) and browser.execute_script(width) == 160)
    field = browser.find_element("name", "budget")
    for typed, shown in (("0.75", "Live tuning"), ("7", "budget must be a number from 0 to 1")):
        field.send_keys(Keys.CONTROL + "a" + Keys.NULL, typed, Keys.ENTER)
        until(lambda shown=shown: shown in text(browser) and budget(person) == 0.75)
    assert field.get_property("value") == "0.75"
    person.set("router", "budget", 0.2)
    until(lambda: field.get_property("value") == "0.2")


def test_another_site_cannot_drive_it(browser, dashboard, tmp_path):
    address, _, person = dashboard
    before, body = budget(person), json.dumps({"name": "budget", "value": 0.99})
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        browser.get(f"http://127.0.0.1:{site.server_port}/")
        script = "fetch(arguments[0], arguments[1]).finally(arguments[2])"
        for options in ({"mode": "no-cors"}, {"headers": {"X-Edge-Offload": "1"}}):
            browser.execute_async_script(
                script, f"{address}set", {"method": "POST", "body": body, **options}
            )
        site.shutdown()
    rebound = http.client.HTTPConnection(address.split("/")[2])
    rebound.request("POST", "/set", body, {"Host": "other.example", "X-Edge-Offload": "1"})
    assert rebound.getresponse().status == 403 and budget(person) == before
