import json

from tests.cli.test_sessions import infoloop
from tests.logs import mixture


def test_jobs_from_the_command_line(server, client):
    def jobs(*arguments):
        return infoloop("jobs", *arguments, "--url", server.url)

    job = client.isa(mixture(300)[0], ar_order=0, method="ica")
    assert json.loads(jobs("result", job.id).stdout)["demixing"] == job.result().demixing.tolist()
    assert jobs("list", "--limit", 1).stdout.splitlines()[1].split() == [job.id, "isa", "done"]
    assert jobs("cancel", job.id).stdout.split() == [job.id, "isa", "done"]
    assert jobs("delete", job.id, job.id, "--yes").exit_code == 0
    assert "there is no job" in jobs("result", job.id).stderr
