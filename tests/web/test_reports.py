import json
import re

import pytest
from click.testing import CliRunner

from infoloop.cli import main
from tests import logs
from tests.loops import Loop


def view_in(html):
    return json.loads(re.search(r'<script type="application/json" id="view">(.*?)</script>', html)[1])


def report(server, id, *options):
    return CliRunner().invoke(main, ["report", id, "--url", server.url, *map(str, options)])


@pytest.mark.parametrize("steps", [0, 1, 50])
def test_a_session_has_a_report_at_any_age(server, steps):
    loop = Loop(server, name="</script><!--").run(steps)
    response = server.http.get(f"{loop.path}/report")
    assert response.headers["content-disposition"] == f'attachment; filename="infoloop-session-{loop.id}.html"'
    view = view_in(response.text)
    assert view["status"]["name"] == "</script><!--"
    assert view["history"]["x"][0] == [x[0] for x in loop.x]
    assert ("responses" in view["model"]) == (steps == 50)


def test_the_command_finds_a_session_or_a_job(server, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loop, job = Loop(server).run(10), client.fit(*logs.heater())
    assert report(server, loop.id).output == f"Saved infoloop-{loop.id}.html\n"
    assert view_in((tmp_path / f"infoloop-{loop.id}.html").read_text())["status"]["t"] == 10
    assert report(server, job.id, "-o", "fit.html").exit_code == 0
    result = view_in((tmp_path / "fit.html").read_text())["result"]
    assert result["gain"]["value"] == [[pytest.approx(logs.GAIN, rel=0.01)]]


def test_what_has_no_report_leaves_no_file(server, client, tmp_path):
    job = client.fit(*logs.heater(rows=3))
    for id, cause in (("nothing", "there is no session or job 'nothing'"), (job.id, "too_few_samples")):
        result = report(server, id, "-o", tmp_path / "report.html")
        assert (result.exit_code, cause in result.output) == (1, True)
    assert server.http.get(f"/v1/jobs/{job.id}/report").status_code == 409
    assert list(tmp_path.iterdir()) == []


def test_pages_carry_a_strict_policy_and_only_the_dashboards_files_are_served(server):
    policy = server.http.get("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert "MIT License" in server.http.get("/static/vendor/uplot/LICENSE").text
    for path in ("missing.js", "%2e%2e/pages.py", "lib", "%00"):
        assert server.http.get(f"/static/{path}").status_code == 404
