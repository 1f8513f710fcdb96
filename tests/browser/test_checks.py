from playwright.sync_api import expect

from tests import logs
from tests.browser.visits import assert_drawn, card, fact


def test_a_fit_is_checked_on_its_page_and_in_a_report(visit, server, client, tmp_path):
    job, (x, u) = client.fit(*logs.heater(), outputs="T", inputs="Q"), logs.heater(seed=1)
    job.check(x, u, report=tmp_path / "check.html")
    report = visit((tmp_path / "check.html").as_uri(), offline=True)
    expect(fact(report, "Fit")).to_contain_text("99.")
    assert_drawn(card(report, "Measured against simulated"), "model")

    page = visit(f"{server.url}/jobs/{job.id}")
    page.get_by_label("Another log").set_input_files(logs.write_csv(tmp_path / "other.csv", Q=u, T=x))
    expect(card(page, "Fit on this log")).to_contain_text("99.")
