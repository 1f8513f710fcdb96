import re

import numpy as np
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from infoloop.cli import main
from tests import logs
from tests.browser.visits import MARKUP, TABLET, assert_drawn, assert_fits_the_window, button, card, export, fact
from tests.loops import Loop


@pytest.fixture
def heater(tmp_path):
    x, u = logs.heater()
    return logs.write_csv(tmp_path / "heater.csv", time=0.5 * np.arange(len(x)), power=u, temperature=x)


@pytest.fixture
def mixture(tmp_path):
    return logs.write_csv(tmp_path / "mixture.csv", **dict(zip("abc", logs.mixture()[0].T, strict=True)))


def drop(page, path, name):
    build = "([text, name]) => { const data = new DataTransfer(); data.items.add(new File([text], name)); return data }"
    files = page.evaluate_handle(build, [path.read_text(), name])
    page.locator(".drop").dispatch_event("drop", {"dataTransfer": files})


def assert_shows_the_heater(page):
    expect(fact(page, "Order")).to_have_text("1")
    gain = card(page, "Fit and static gain").get_by_role("cell").last.inner_text()
    assert float(gain.split()[0]) == pytest.approx(logs.GAIN, rel=0.01)
    # A pole at 0.9, sampled every 0.5 s.
    expect(fact(page, "Time constant")).to_contain_text("4.7")
    expect(page.locator("section").first).to_contain_text("power → temperature")
    expect(card(page, "Process model").get_by_role("cell").nth(1)).to_contain_text("4.7")
    expect(card(page, "Poles")).to_contain_text("4.7")
    assert_drawn(card(page, "Measured against simulated"), "model")
    assert_drawn(card(page, "Residual tests"), "output")
    for figure in range(3):
        assert_drawn(card(page, "Step and frequency responses"), "model", figure=figure)


def assert_shows_the_mixture(page):
    expect(fact(page, "Subspaces")).to_have_text("2")
    assert_drawn(card(page, "Dependence"), "output", "model")
    subspaces = card(page, "Each subspace")
    expect(subspaces.locator("figure")).to_have_count(2 + 3)
    for figure in range(5):
        assert_drawn(subspaces, "output", figure=figure)


def test_a_dropped_file_is_fitted(visit, server, heater, tmp_path):
    page = visit(f"{server.url}/analyse", viewport=TABLET)
    drop(page, heater, f"{MARKUP}.csv")
    button(page, "Run").click()
    expect(page.locator("form [role=alert]")).to_contain_text("Mark at least one column as an input")
    assert_fits_the_window(page)
    page.get_by_label("power: Input").check()
    button(page, "Run").click()
    assert_shows_the_heater(page)
    expect(page.locator(".heading")).to_contain_text(f"From {MARKUP}.csv, sampled every 500 ms")
    assert_fits_the_window(page)
    assert logs.gain(dict(np.load(export(page, "Model (NumPy)", tmp_path)))) == pytest.approx(logs.GAIN, rel=0.01)
    assert_shows_the_heater(visit(export(page, "Report", tmp_path).as_uri(), offline=True))

    page.get_by_role("link", name="Change and run again").click()
    expect(page.get_by_label("power: Input")).to_be_checked()
    page.get_by_label("Order", exact=True).first.fill("2")
    button(page, "Run").click()
    expect(fact(page, "Order")).to_have_text("2")
    page.get_by_role("link", name="Overview").click()
    expect(card(page, "Analyses").get_by_role("row").nth(1)).to_contain_text(f"{MARKUP}.csv")


def test_the_unit_of_time_is_chosen_and_the_result_says_what_was_read(visit, server, tmp_path):
    x, u = logs.heater()
    page = visit(f"{server.url}/analyse", viewport=TABLET)
    file = logs.write_csv(tmp_path / "serial.csv", stamp=4720 + 500 * np.arange(len(x)), u=u, x=x)
    page.get_by_label("Files").set_input_files(file)
    page.get_by_label("Unit of time").select_option(label="Milliseconds")
    button(page, "Run").click()
    expect(card(page, "What was read")).to_contain_text("500 ms, from column 'stamp', in ms as given")
    assert_fits_the_window(page)
    page.get_by_role("link", name="Change and run again").click()
    expect(page.get_by_label("Unit of time")).to_have_value("ms")


def test_subspaces_are_separated_and_outlive_their_file(visit, server, mixture):
    page = visit(f"{server.url}/analyse", viewport=TABLET)
    page.get_by_label("Files").set_input_files(mixture)
    page.get_by_label("Independent subspaces").check()
    page.get_by_label("Subspace sizes").fill("2, 1")
    button(page, "Run").click()
    assert_shows_the_mixture(page)
    page.get_by_label("Hidden states").check()
    assert_shows_the_mixture(page)
    assert_fits_the_window(page)

    result = page.url
    page.get_by_role("link", name="Analyse a file").click()
    with page.expect_navigation():
        page.get_by_role("row", name="mixture.csv").get_by_role("button", name="Delete").click()
    page.goto(result)
    expect(card(page, "Each subspace")).to_contain_text("The data has been deleted")
    expect(card(page, "Each subspace").locator("canvas")).to_have_count(0)


@pytest.mark.parametrize("labelled", [False, True])
def test_hidden_controls_come_from_several_files_or_from_a_column(visit, server, tmp_path, labelled):
    outputs, _ = logs.environments()
    page = visit(f"{server.url}/analyse", viewport=TABLET)
    if labelled:
        x, regime = np.vstack(outputs), np.repeat([2, 1, 3], len(outputs[0]))
        files = [logs.write_csv(tmp_path / "all.csv", a=x[:, 0], b=x[:, 1], regime=regime)]
    else:
        files = [logs.write_csv(tmp_path / f"{k}.csv", a=x[:, 0], b=x[:, 1]) for k, x in enumerate(outputs)]
    page.get_by_label("Files").set_input_files(files)
    page.get_by_label("Hidden controls").check()
    page.get_by_label("Number of controls").fill("2")
    if labelled:
        page.get_by_label("Environment column").select_option("regime")
    button(page, "Run").click()
    expect(fact(page, "Environments")).to_have_text("3")
    expect(page.get_by_role("rowheader", name=re.compile(r"^\d$"))).to_have_text([*("213" if labelled else "012")])
    assert_drawn(card(page, "Hidden controls"), "input", figure=1)
    assert_fits_the_window(page)
    assert export(page, "Controls", tmp_path).read_text().startswith("environment,")


def test_a_session_is_fitted_from_its_page(visit, server):
    page = visit(f"{server.url}/sessions/{Loop(server, name='motor 7').run(300).id}")
    page.get_by_role("link", name="Analyse", exact=True).click()
    button(page, "Run").click()
    expect(fact(page, "Order")).to_have_text("2")
    expect(page.locator(".heading")).to_contain_text("From motor 7")

    page.get_by_role("link", name="Change and run again").click()
    page.get_by_label("Feedthrough").select_option(label="None")
    page.get_by_label("Physical constants").select_option(label="Of a DC motor")
    button(page, "Run").click()
    inductance = card(page, "As a DC motor").get_by_role("row", name="Inductance").get_by_role("cell").first
    assert float(inductance.inner_text().split()[0]) == pytest.approx(0.5, rel=0.02)
    page.get_by_role("link", name="Change and run again").click()
    expect(page.get_by_label("Feedthrough")).to_have_value("false")


def test_a_job_shows_progress_and_can_be_cancelled(visit, server, client):
    job = client.isa(np.random.default_rng(0).laplace(size=(100_000, 60)))
    page = visit(f"{server.url}/jobs/{job.id}")
    expect(card(page, "Working")).to_contain_text("Running")
    button(page, "Cancel").click()
    expect(page.locator("main")).to_contain_text("The job was cancelled")
    button(page, "Delete").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Overview")
    assert job.id not in [each.id for each in client.jobs()]


def test_a_bad_file_and_a_failed_job_name_their_cause(visit, server, tmp_path):
    page = visit(f"{server.url}/analyse", allow=["422"])
    page.get_by_label("Files").set_input_files({"name": "a.txt", "mimeType": "text/plain", "buffer": b"only words"})
    expect(page.locator("main .error")).to_be_visible()
    page.get_by_label("Files").set_input_files(logs.write_csv(tmp_path / "short.csv", u=[1, 0, 1], x=[0, 2, 1]))
    button(page, "Run").click()
    expect(page.locator("main .error")).to_contain_text("too_few_samples")


def test_the_commands_write_reports_with_no_server(visit, heater, mixture, tmp_path):
    runs = {
        assert_shows_the_heater: ["fit", heater, "--inputs", "power"],
        assert_shows_the_mixture: ["isa", mixture, "--dims", "2,1"],
    }
    for check, arguments in runs.items():
        report = tmp_path / f"{arguments[0]}.html"
        result = CliRunner().invoke(main, [*map(str, arguments), "--report", str(report)])
        assert result.exit_code == 0, result.output
        check(visit(report.as_uri(), offline=True))
