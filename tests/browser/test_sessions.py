import csv
import json
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest
from playwright.sync_api import expect

from infoloop_client import Input, Output
from infoloop_sim.rigs import dc_motor
from tests.browser.visits import MARKUP, TABLET, assert_drawn, assert_fits_the_window, button, card, export, fact
from tests.loops import Loop

LIMITED = [{"name": "current", "min": -30, "max": 30}, {"name": "speed"}]


def test_a_session_is_created_by_keyboard_and_its_snippet_runs(visit, server, client):
    page = visit(f"{server.url}/sessions/new", viewport=TABLET)
    expect(page.get_by_label("Session name")).to_be_focused()
    assert_fits_the_window(page)
    tabbed = ["bench 4", "", "voltage", "-12", "12", "", "6", "", "current", "", "1e2"]
    for text in tabbed:
        page.keyboard.type(text)
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    for text in ["speed", "", "", "", "", "60", "0.001"]:
        page.keyboard.type(text)
        page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")

    snippet = page.get_by_role("group", name="Python code").inner_text()
    spec = client.attach(page.url.rpartition("/")[2]).status().spec
    assert (spec["name"], spec["sample_time"]) == ("bench 4", None)
    unset = {"resolution": None, "max_travel": None}
    assert spec["inputs"] == [{"name": "voltage", "min": -12, "max": 12, "rest": 0, "max_change": 6} | unset]
    assert spec["outputs"] == [
        {"name": "current", "min": None, "max": 100},
        {"name": "speed", "min": None, "max": None},
    ]
    assert spec["stop"] == {"max_steps": 60, "relative_error": pytest.approx(1e-5)}

    for body in ("return plant.read()", "plant.apply(u)"):
        snippet = snippet.replace("raise NotImplementedError", body, 1)
    exec(snippet, {"plant": dc_motor(0)})
    expect(fact(page, "Status")).to_have_text("Finished")
    expect(card(page, "Connect the plant")).to_be_hidden()


def test_the_form_explains_a_refusal_and_keeps_what_was_typed(visit, server):
    page = visit(f"{server.url}/sessions/new", allow=["422"])
    inputs = card(page, "Inputs")
    for label, text in {"Name": "heater", "Min": "1,5", "Max": "10"}.items():
        inputs.get_by_label(label).fill(text)
    card(page, "Outputs").get_by_label("Name").fill("temperature")
    button(page, "Create the session").click()
    expect(page.locator("input:invalid")).to_have_value("1,5")

    inputs.get_by_label("Min").fill("1.5")
    button(page, "Create the session").click()
    expect(page.locator("main [role=alert]")).to_contain_text("set rest to the value at which the plant is safe")
    expect(inputs.get_by_label("Max")).to_have_value("10")


def test_the_copied_command_drives_a_session_until_stop_is_pressed(visit, server, client):
    session = client.session([Input("force", -5, 5, max_change=2)], ["left", "right"], sample_time=0.005)
    page = visit(f"{server.url}/sessions/{session.id}", permissions=["clipboard-read", "clipboard-write"])
    button(page, "Copy the command").click()
    program, *arguments = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    assert program == "infoloop-sim"
    with subprocess.Popen([sys.executable, "-m", "infoloop_sim", *arguments], stdout=subprocess.DEVNULL) as plant:
        try:
            assert_drawn(card(page, "Step and frequency responses"), "model")
            button(page, "Stop").press("Enter")
            assert plant.wait(120) == 0
        finally:
            plant.kill()
    expect(fact(page, "Status")).to_have_text("Finished")
    expect(button(page, "Stop")).to_be_disabled()
    assert session.log().u[-1] == 0


def test_a_session_is_shown_live(visit, server, tmp_path):
    loop = Loop(server, name="live motor", outputs=LIMITED, stop={"relative_error": 1e-6}).run(200)
    page = visit(server.url, viewport=TABLET)
    expect(page.get_by_role("row", name="live motor")).to_contain_text("200")
    assert_fits_the_window(page)
    page.get_by_role("link", name="live motor").click()
    signals = card(page, "Signals")
    assert_drawn(signals, "output", figure=0)
    assert_drawn(signals, "input", "limit", figure=2)
    assert_drawn(card(page, "Model error"), "model", "good")
    assert_drawn(card(page, "Forecast"), "model")
    expect(signals).to_contain_text("predicted one step ahead")
    assert_fits_the_window(page)

    loop.run(200)
    expect(fact(page, "Steps")).to_have_text("400")
    expect(page.locator(".facts")).to_contain_text("as of step 400")
    slowest = float(card(page, "Poles").get_by_role("rowheader").first.inner_text())
    assert slowest == pytest.approx(np.linalg.eigvals(loop.plant.F[0]).max(), abs=2e-3)
    expect(signals.locator(".readout").last).to_have_text(f"{loop.u[-1][0]:.3g}".replace("-", "\N{MINUS SIGN}"))

    with export(page, "Log (CSV)", tmp_path).open() as log:
        assert [float(row["speed"]) for row in csv.DictReader(log)] == [x[1] for x in loop.x]
    assert json.loads(export(page, "Model (JSON)", tmp_path).read_text())["F"] == loop.get("/model")["F"]


def test_a_zoom_holds_the_signals_until_it_is_reset(visit, server):
    loop = Loop(server).run(100)
    page = visit(f"{server.url}/sessions/{loop.id}")
    signals = card(page, "Signals")
    assert_drawn(signals, "output")
    readout = signals.locator(".readout").nth(1)
    before, area = readout.inner_text(), signals.locator(".u-over").first
    area.drag_to(area, source_position={"x": 100, "y": 30}, target_position={"x": 400, "y": 30})
    expect(button(page, "Reset zoom")).to_have_count(3)
    page.mouse.move(0, 0)
    loop.run(50)
    expect(page.locator(".facts")).to_contain_text("as of step 150")
    expect(readout).to_have_text(before)
    button(page, "Reset zoom").first.click()
    expect(button(page, "Reset zoom")).to_have_count(0)
    expect(readout).not_to_have_text(before)


def test_a_plot_is_read_and_zoomed_by_keyboard(visit, server):
    loop = Loop(server, sample_time=None).run(100)
    page = visit(f"{server.url}/sessions/{loop.id}")
    signals = card(page, "Signals")
    assert_drawn(signals, "output")
    page.get_by_label("Latest").focus()
    for key in ("Tab", "Home", "Shift+ArrowRight", "Shift+ArrowRight", "ArrowLeft"):
        page.keyboard.press(key)
    readout = signals.locator(".readout").first
    expect(readout).to_contain_text(" at 19")
    value = float(readout.inner_text().split()[0].replace("\N{MINUS SIGN}", "-"))
    assert value == pytest.approx(loop.x[19][0], rel=0.01)
    page.keyboard.press("+")
    expect(button(page, "Reset zoom")).to_have_count(3)
    expect(readout).to_contain_text(" at 19")
    page.keyboard.press("End")
    expect(readout).to_contain_text(" at 44")
    page.keyboard.press("Escape")
    expect(button(page, "Reset zoom")).to_have_count(0)


def test_warnings_and_a_stop_that_no_plant_has_heard_are_put_in_words(visit, server, client):
    session = client.session([Input("drive", -1, 1)], ["stuck"], sample_time=0.01, ar_order=1, input_order=1)
    for t in range(60):
        session.step([None if t == 20 else 1e9], gap=t == 40)
    page = visit(f"{server.url}/sessions/{session.id}")
    expect(page.get_by_role("status")).to_contain_text("'stuck' has never changed")
    expect(fact(page, "Status")).to_have_text("Waiting")
    button(page, "Stop").click()
    expect(page.get_by_role("status")).to_contain_text("The stop has not reached the plant")


def test_a_crossed_limit_is_counted_and_explained(visit, server, client):
    session = client.session([Input("power", 0, 1)], [Output("temperature", max=60)])
    for x in (20, 20, 61, 62):
        session.step([x])
    page = visit(f"{server.url}/sessions/{session.id}")
    expect(fact(page, "Outside a limit")).to_have_text("2 steps")
    expect(page.get_by_role("status")).to_contain_text("temperature")
    assert_drawn(card(page, "Signals"), "output", "limit")


def test_many_channels_are_shown_a_few_at_a_time(visit, server, client):
    session = client.session([Input("u", -1, 1)], [f"gauge {k}" for k in range(10)], ar_order=1, input_order=1)
    for x in np.random.default_rng(0).standard_normal((50, 10)) * np.logspace(-40, 40, 10):
        session.step(x)
    page = visit(f"{server.url}/sessions/{session.id}")
    signals = card(page, "Signals")
    assert_drawn(signals, "output")
    signals.get_by_label("Outputs").select_option(label="9 to 10 of 10")
    expect(signals.locator("figcaption b")).to_have_text(["gauge 8", "gauge 9", "u"])
    signals.get_by_label("Whole run").check()
    assert_drawn(signals, "output", figure=1)


def test_names_stay_text(visit, server, tmp_path):
    Loop(server, name=MARKUP, outputs=[{"name": f"{MARKUP} 1"}, {"name": "long" * 50}]).run(30)
    page = visit(server.url, viewport=TABLET)
    link = page.get_by_role("link", name=MARKUP)
    expect(link).to_be_visible()
    assert_fits_the_window(page)
    link.click()
    for each in (page, visit(export(page, "Report", tmp_path).as_uri(), viewport=TABLET)):
        expect(each.get_by_role("heading", level=1)).to_have_text(MARKUP)
        expect(each.get_by_role("heading", name=f"voltage → {MARKUP} 1")).to_be_visible()
        expect(each.locator("#injected")).to_have_count(0)
        assert_drawn(card(each, "Signals"), "output")
        assert_fits_the_window(each)


def test_a_deleted_session_says_so_to_its_other_viewers(visit, server):
    loop = Loop(server, stop={"max_steps": 10}).run(10)
    page, other = (visit(f"{server.url}/sessions/{loop.id}", allow=["404"]) for _ in range(2))
    expect(fact(other, "Status")).to_have_text("Finished")
    button(page, "Delete").click()
    expect(other.locator("main")).to_contain_text("There is no session")
    assert server.http.get(loop.path).status_code == 404


def test_a_lost_connection_is_announced_and_mended(visit, start_server):
    server = start_server()
    loop = Loop(server).run(20)
    pages = [visit(server.url + path, allow=["net::ERR_"]) for path in (f"/sessions/{loop.id}", "/")]
    expect(fact(pages[0], "Steps")).to_have_text("20")
    server.kill()
    for page in pages:
        expect(page.locator("#connection")).to_contain_text("The connection is lost")
    button(pages[0], "Stop").click()
    expect(pages[0].locator("main [role=alert]")).to_contain_text("The server did not answer")
    server.start()
    loop.run(10)
    for page in pages:
        expect(page.locator("#connection")).to_be_empty()
    expect(fact(pages[0], "Steps")).to_have_text("30")
    assert server.stop() in (0, -15)
    assert "Traceback" not in server.log


def test_tokens_log_in_and_a_view_token_only_watches(visit, start_server, tmp_path):
    server = start_server("--token-file", tmp_path / "control", "--view-token-file", tmp_path / "view")
    tokens = {role: (tmp_path / role).read_text().strip() for role in ("control", "view")}
    server.http.headers["Authorization"] = f"Bearer {tokens['control']}"
    Loop(server, name="guarded").run(20)
    for role, token in tokens.items():
        page = visit(server.url)
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        page.get_by_role("link", name="guarded").click()
        expect(fact(page, "Steps")).to_have_text("20")
        expect(button(page, "Stop")).to_have_count(int(role == "control"))
        expect(page.get_by_role("link", name="New session")).to_have_count(int(role == "control"))
        report = export(page, "Report", tmp_path).read_text()
        assert "guarded" in report
        assert token not in report
        button(page, "Log out").click()
        page.goto(server.url)
        expect(page).to_have_url(re.compile("/login$"))
