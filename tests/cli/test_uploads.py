from tests.cli.test_sessions import infoloop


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
