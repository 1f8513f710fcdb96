import io
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from infoloop.notices import DataError
from infoloop.tables import blocks
from infoloop.tables.files import read_table
from infoloop.tables.records import select

ROWS = [
    ["0.0", "1250.25", "-0.5"],
    ["0.5", "-1000.5", "20.125"],
    *([f"{k / 2}", "3.5", f"{k}.75"] for k in range(2, 12)),
]
HEADER = ["time", "heater (%)", "temp (°C)"]
VALUES = np.array(ROWS, float)


def lines(rows=(HEADER, *ROWS), separator=","):
    return "".join(separator.join(row) + "\n" for row in rows)


def read(content, **options):
    return read_table(io.BytesIO(content.encode() if isinstance(content, str) else content), **options)


def matrix(table):
    return np.column_stack([column.checked() for column in table.columns])


def refusal(content, **choice):
    with pytest.raises(DataError) as caught:
        select(read(content), **choice)
    return str(caught.value)


CLEAN = lines()
SEMICOLONS = lines(separator=";").replace(".", ",")
SAME = {
    "clean": CLEAN,
    "line breaks in names": lines([["time", '"heater\n(%)"', '"temp\r\n(°C)"'], *ROWS]),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.strip(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": lines(separator="\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "decimal commas": SEMICOLONS,
    "decimal commas and tabs": SEMICOLONS.replace(";", "\t"),
    "decimal commas and spaces": SEMICOLONS.replace(";", " "),
    "quoted decimal commas": "".join(f'"{line}"\n' for line in SEMICOLONS.replace(";", '","').splitlines()),
    "thousands points": SEMICOLONS.replace("1250", "1.250"),
    "thousands spaces": SEMICOLONS.replace("1250", "1\N{NO-BREAK SPACE}250"),
    "thousands commas": CLEAN.replace("1250.25", '"1,250.25"'),
    "typographic minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "padded": lines(separator=" ,\t"),
    "aligned": lines(separator="    "),
    "bars": lines(separator="|"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators under the header only": lines([HEADER, *([*row, ""] for row in ROWS)]),
    "title": "Heater test, run 2\nRate,2\n\n" + CLEAN,
    "padded title": "Heater test,,\n,,\n" + CLEAN,
    "excel's separator line": "sep=;\n" + SEMICOLONS,
    "comments": "# a, b, c\n% 1,2,3\n" + CLEAN.replace("\n1.0", '\n# "paused\n1.0'),
    "commented header": "# " + lines(separator=" "),
    "group names": "When,Channels,\n" + CLEAN,
    "units row": lines([["time", "heater", "temp"], ["", "%", "°C"], *ROWS]),
    "units and types": lines([["time", "heater", "temp"], ["", "%", "°C"], ["float"] * 3, *ROWS]),
    "signs apart": CLEAN.replace("-", "- "),
    "units in cells": lines([["time", "heater", "temp"], *([t, f"{u}%", f"{x} °C"] for t, u, x in ROWS)]),
    "blank rows": CLEAN.replace("\n1.0", "\n\n  \n,,\n1.0") + "\n,,\n",
    "totals": CLEAN + "Total,12,13\n",
    "closing remark": CLEAN + "End of log\n",
    "unfinished last line": CLEAN + "6.0,3.",
}


@pytest.mark.parametrize("name", SAME)
def test_files_as_people_save_them_give_the_clean_table(name):
    table = read(SAME[name])
    assert [column.name for column in table.columns] == HEADER
    np.testing.assert_array_equal(matrix(table), VALUES)


@pytest.mark.parametrize("header", ["", "0,1,2\n", "A title\n"])
def test_columns_without_names_are_numbered(header):
    table = read(header + lines(ROWS))
    assert [column.name for column in table.columns] == ["1", "2", "3"]
    np.testing.assert_array_equal(matrix(table), VALUES)


@pytest.mark.parametrize("cell", ["", "NaN", "n/a", "#N/A", "-"])
@pytest.mark.parametrize(("row", "column"), [(0, 0), (0, 1), (5, 0), (11, 2)])
def test_missing_cells_keep_their_row(cell, row, column):
    rows, expected = [list(each) for each in ROWS], VALUES.copy()
    rows[row][column], expected[row, column] = cell, np.nan
    np.testing.assert_array_equal(matrix(read(lines([HEADER, *rows]))), expected)


@pytest.mark.parametrize("cell", ["l0.5", "inf", "1e999", "5 mV", "(3)", "1.2.3"])
@pytest.mark.parametrize("row", [0, 1, 11])
def test_a_bad_cell_is_named_once_its_column_is_used(cell, row):
    rows = [list(each) for each in ROWS]
    rows[row][1] = cell
    content = lines([HEADER, *rows])
    assert f"column 'heater (%)', line {row + 2}:" in refusal(content)
    np.testing.assert_array_equal(select(read(content), outputs=["temp"]).x[:, 0], VALUES[:, 2])


def test_a_comma_that_may_mark_decimals_or_thousands_needs_the_option():
    content = "a\tb\n" + "1,250\t7\n" * 5
    assert "line 2: the ',' in '1,250'" in refusal(content)
    assert "the '.' in '1.250'" in refusal(content.replace("\t", ";").replace(",", "."))
    assert matrix(read(content, decimal=","))[0, 0] == 1.25
    assert matrix(read(content, decimal="."))[0, 0] == 1250


def test_cells_that_cannot_be_placed_are_refused():
    assert "line 1 names 3 columns, but line 2 has 6 cells" in refusal(CLEAN.replace(".", ","))
    assert "has 2 names for 3 columns" in refusal(lines([HEADER[1:], *ROWS]))
    assert "line 1 names 1 columns" in refusal("y\n" + "1,5\n" * 5)
    assert "line 3 has 4 cells" in refusal(CLEAN.replace("-1000.5", "-1,000.5"))
    assert "line 3 has 2 cells" in refusal(lines(separator=" ").replace("-1000.5", ""))


@pytest.mark.parametrize(
    ("top", "row", "rows"),
    [
        ('"a","b"', '"{k}",{a},{b}', 12),
        (",a,b", "{k},{a},{b}", 12),
        ("Date Time a b", "2024-01-02 12:00:{k:02} {a} {b}", 12),
        ("| t | a | b |\n|---|---|---|", "| {k} | {a} | {b} |", 12),
        ("Model,MSO\nAttenuation,1,1\nLabel,,\nTIME,a,b", "{k},{a},{b}", 12),
        ("a,b\nNaN,NaN", "{a},{b}", 13),
    ],
    ids=["R", "pandas", "date and time", "markdown", "oscilloscope", "missing first row"],
)
def test_the_headers_of_other_programs(top, row, rows):
    body = [row.format(k=k, a=a, b=b) for k, (_, a, b) in enumerate(ROWS)]
    record = select(read("\n".join([top, *body])))
    assert (record.output_names, len(record.x), record.warnings) == (("a", "b"), rows, ())
    np.testing.assert_array_equal(record.x[-12:], VALUES[:, 1:])


def test_switches_are_numbers():
    np.testing.assert_array_equal(matrix(read("relay,t\nON,1\noff,2\nTrue,3\n"))[:, 0], [1, 0, 1])


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m-%dT%H:%M:%S+01:00",
        "%d/%m/%Y %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%d.%m.%y %H:%M:%S,%f",
        "%d %b %Y %H:%M:%S",
        "%H:%M:%S",
        "%I:%M:%S %p",
        "%M:%S.%f",
        "%M:%S",
        "%m/%d/%Y %H:%M:%S:000",
        "%d.%m.%Y;%H:%M:%S",
    ],
)
def test_timestamps_give_the_sample_time_across_midnight(form):
    times = [datetime(2024, 3, 1, 23, 59, 50) + timedelta(seconds=2 * k) for k in range(12)]
    record = select(read(lines([[f"{time:{form}}", *row[1:]] for time, row in zip(times, ROWS, strict=True)], ";")))
    assert (record.sample_time, record.warnings) == (2, ())
    np.testing.assert_array_equal(record.x, VALUES[:, 1:])


def clocked(name, times):
    return lines([[name, "a", "b"], *([time, *row[1:]] for time, row in zip(times, ROWS, strict=True))])


@pytest.mark.parametrize(
    ("name", "first", "sample_time"),
    [("Time", 9 * 60, 300), ("Time", 23 * 60 + 40, 300), ("Time (hh:mm)", 0, 300), ("Time [mm:ss]", 9 * 60, 5)],
)
def test_hours_and_minutes(name, first, sample_time):
    times = ["{:02}:{:02}".format(*divmod((first + 5 * k) % 1440, 60)) for k in range(12)]
    assert select(read(clocked(name, times))).sample_time == sample_time


def test_a_clock_that_may_be_a_stopwatch_is_refused():
    content = clocked("Time", [f"00:{5 * k:02}" for k in range(12)])
    assert "hours or minutes" in refusal(content)
    np.testing.assert_array_equal(select(read(content), time="none").x, VALUES[:, 1:])


def test_a_scalar_beside_the_signals_gives_the_sample_time():
    content = lines([["a", "b", "Ts"], *([a, b, "" if k else "4"] for k, (_, a, b) in enumerate(ROWS))])
    assert select(read(content), outputs=["a"]).sample_time == 4


def test_a_clock_may_start_again_with_each_environment():
    content = "time,run,a\n" + "".join(f"{k},{run},{k * k % 7}\n" for run in ("quiet", "fan") for k in range(12))
    record = select(read(content), environment="run")
    assert ([len(part.x) for part in record.environments()], record.warnings) == ([12, 12], ())


def test_durations_with_days():
    times = [f"{(18 + k) // 24} days {(18 + k) % 24:02}:00:00" for k in range(12)]
    assert select(read(clocked("", times))).sample_time == 3600


@pytest.mark.parametrize(("days", "sample_time"), [("111112222222", None), ("122223333444", 21_600)])
def test_dates_alone_time_only_whole_days(days, sample_time):
    assert select(read(clocked("Date", [f"2024-03-0{day}" for day in days]))).sample_time == sample_time


def test_a_clock_in_an_unknown_form_is_not_dropped_in_silence():
    record = select(read("When,a\n" + "".join(f"day3at{k},{k % 7}.5\n" for k in range(30))))
    assert [warning.code for warning in record.warnings] == ["skipped_column"]


@pytest.mark.parametrize(("name", "sample_time"), [("Test Time (s)", 0.5), ("uptime_ms", 0.0005)])
def test_a_clock_among_the_signals(name, sample_time):
    record = select(read(lines([["a", "b", name], *([a, b, t] for t, a, b in ROWS)])))
    assert (record.output_names, record.sample_time) == (("a", "b"), sample_time)


@pytest.mark.parametrize(
    ("units", "names"), [('"V","Deg C"', ("a (V)", "b (Deg C)")), ('"",""', ("a", "b")), ("x,y", ("a (x)", "b (y)"))]
)
def test_toa5(units, names):
    top = (
        f'"TOA5","Rig","CR1000","7","Std.32","rig.CR1","5","Table1"\n"TIMESTAMP","RECORD","a","b"\n"TS","RN",{units}\n'
    )
    body = [[f'"2024-03-05 10:{k:02}:00"', str(k + 70), a, b] for k, (_, a, b) in enumerate(ROWS)]
    record = select(read(top + '"","","Smp","Avg"\n' + lines(body)))
    assert (record.output_names, record.sample_time, record.warnings) == (names, 60, ())
    np.testing.assert_array_equal(record.x, VALUES[:, 1:])


@pytest.mark.parametrize("block", [40, 47, 64, 2**22])
def test_a_note_of_several_lines_is_one_cell_and_lines_keep_their_numbers(monkeypatch, block):
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", block)
    monkeypatch.setattr(blocks, "HEAD_LINES", 4)
    table = read(
        "a,note,b\n0,ok,0\n1,ok,1\n" + "".join(f'{k},"a ""fan""\n7,on,7\nhere",{k * k}\n' for k in range(2, 30))
    )
    assert table.columns[2].checked().tolist() == [k * k for k in range(30)]
    assert table.lines.tolist() == [2, 3, *range(4, 88, 3)]


def test_ditto_marks_join_no_rows():
    table = read("a,b,note\n" + "".join(f'{k},{k * k},"\n' for k in range(10)))
    assert table.columns[1].checked().tolist() == [k * k for k in range(10)]


def test_blocks_join_up_and_a_late_decimal_comma_counts(monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 64)
    monkeypatch.setattr(blocks, "HEAD_LINES", 4)
    table = read("a;b\n" + "1;2\n\n" * 50 + "1,5;x1\n3;4\n")
    assert table.columns[0].values.tolist() == [1] * 50 + [1.5, 3]
    assert table.columns[1].fault.startswith("line 102: 'x1'")


@settings(max_examples=60)
@given(
    arrays(
        float,
        st.tuples(st.integers(3, 20), st.integers(2, 5)),
        elements=st.floats(-1e100, 1e100),
    ),
    st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", "."), (" ", "."), ("|", ".")]),
    st.booleans(),
)
def test_every_number_comes_back_exactly(values, marks, named):
    header = [[f"c{k}" for k in range(values.shape[1])]] * named
    rows = [[repr(value).replace(".", marks[1]) for value in row] for row in values.tolist()]
    np.testing.assert_array_equal(matrix(read(lines([*header, *rows], marks[0]), decimal=marks[1])), values)


PIECES = st.sampled_from(
    [*',;\t "\n\n\r#-.e:%|\0é', "1", "25", "0.5", "time", "loop_step", "loop_gap", "12:00:01", "2024-01-31", "NaN"]
)


@settings(max_examples=400)
@given(
    st.lists(st.tuples(st.integers(0, len(CLEAN)), PIECES), max_size=6), st.lists(PIECES, max_size=30), st.booleans()
)
def test_any_text_gives_a_record_or_a_data_error(edits, pieces, from_clean):
    content = CLEAN if from_clean else "".join(pieces) * 3
    for place, piece in edits:
        content = content[:place] + piece + content[place + 1 :]
    try:
        record = select(read(content))
    except DataError:
        return
    assert len(record.x) == len(record.u) > 0
    assert not np.isinf(record.x).any()
