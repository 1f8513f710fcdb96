import pytest
from playwright.sync_api import expect

from tests.browser.visits import MARKUP, assert_drawn, card, fact
from tests.nonlinear_plants import backlash, levels, noisy


def test_a_report_draws_each_element_and_both_models(visit, client, tmp_path):
    u = levels(0)
    client.fit(noisy(backlash(u)), u, inputs=MARKUP, outputs="flow").save_report(tmp_path / "report.html")
    page = visit((tmp_path / "report.html").as_uri(), offline=True)
    elements = card(page, "Nonlinear elements")
    expect(elements).to_contain_text(f"Backlash: {MARKUP} → flow")
    assert float(elements.get_by_role("cell").last.inner_text().split()[0]) == pytest.approx(0.2, abs=0.005)
    expect(fact(page, "With its elements")).to_contain_text("99.")
    assert_drawn(elements, "model")
    assert_drawn(card(page, "Measured against simulated"), "model", "input")
