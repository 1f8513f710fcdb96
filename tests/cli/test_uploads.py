import numpy as np
import pytest

from infoloop.runtime.jobs import archives
from infoloop.tables.records import select
from infoloop.tables.table import Table
from infoloop_client import InfoloopError
from tests.cli.test_sessions import infoloop
from tests.logs import heater


def test_uploads_from_the_command_line(server, tmp_path):
    def uploads(*arguments):
        return infoloop("uploads", *arguments, "--url", server.url)

    (tmp_path / "run.csv").write_text("power,heat\n1,2\n3,5\n4,4\n")
    id = uploads("add", tmp_path / "run.csv").stdout.strip()
    assert uploads("list", "--limit", 1).stdout.splitlines()[1].split() == [id, "3", "2", "run.csv"]
    assert "there is no upload" in uploads("delete", id, "misspelt", "--yes").stderr
    assert uploads("delete", id, id, "--yes").exit_code == 0
    assert id not in uploads("list").stdout


def test_a_refusal_names_the_file(server, tmp_path):
    (tmp_path / "words.csv").write_text("only words")
    assert (
        "words.csv: the file holds no rows"
        in infoloop("uploads", "add", tmp_path / "words.csv", "--url", server.url).stderr
    )


def test_a_result_says_what_was_read_and_an_error_names_the_file(client, tmp_path):
    x, u = heater()
    rows = [f"{k / 2},{a},{b}" for k, (a, b) in enumerate(zip(u.flat, x.flat, strict=True))]
    (tmp_path / "plant.csv").write_text("\n".join(["Time,FC-1,TI-2", ",Fuel valve,Outlet", "s,%,degC", *rows]))
    upload = client.upload(tmp_path / "plant.csv")
    (reading,) = client.fit(upload, inputs="Fuel valve").result().readings
    assert vars(reading) == {
        "name": "plant.csv",
        "rows": 400,
        "outputs": ["TI-2 (degC)"],
        "inputs": ["FC-1 (%)"],
        "sample_time": 0.5,
        "sample_time_source": "column 'Time (s)'",
        "notes": ["the data begin at line 4"],
    }
    for choice in ({"inputs": "pump"}, {"inputs": "FC-1", "time": "pump"}):
        with pytest.raises(InfoloopError, match=r"plant\.csv: there is no column 'pump'"):
            client.fit(upload, **choice).result()


def test_a_table_stored_by_the_first_release_opens():
    columns = [{"name": name, "values": np.array([3.0, 1, 2]), "kind": "number", "fault": None} for name in "ux"]
    stored = archives.pack({"columns": columns, "lines": np.arange(3), "sample_time": 2.0, "warnings": []})
    record = select(archives.rebuild(Table, archives.unpack(stored)))
    assert (record.x.tolist(), record.input_names, record.sample_time) == ([[3], [1], [2]], ("u",), 2)
