"""Text files as oscilloscopes, LabVIEW, historians and microcontrollers write them. Each holds the same log."""

import io
from datetime import datetime, timedelta

import numpy as np
import pytest

from infoloop.notices import DataError
from infoloop.tables.files import read_table
from infoloop.tables.records import select

ROWS = 200
U = np.repeat(np.random.default_rng(0).permutation(10) / 4 + 1, 20)
X = np.random.default_rng(1).integers(100, 999, ROWS) / 8
MOVED = np.diff(U, prepend=0) != 0
STAMPS = [datetime(2026, 3, 14, 23, 50) + timedelta(seconds=10 * k) for k in range(ROWS)]
LOG = list(zip(range(ROWS), STAMPS, U, X, strict=True))


def read(*parts):
    return read_table(io.BytesIO("\r\n".join(line for part in parts for line in part).encode()), name="log.csv")


def codes(record):
    return [warning.code for warning in record.warnings]


def assert_is_the_log(record, sample_time, x=X):
    np.testing.assert_array_equal(record.u[:, 0], U)
    np.testing.assert_array_equal(record.x[:, 0], x)
    assert record.sample_time == pytest.approx(sample_time)


def labview(rows, columns="No", periods=(0.004, 0.004)):
    """A file's header, and a segment's."""
    top = ["LabVIEW Measurement\t", "Writer_Version\t2", "Separator\tTab", f"X_Columns\t{columns}", "Date\t2026/03/14"]
    segment = ["\t", "Channels\t2\t\t", f"Samples\t{rows}\t{rows}\t", "Time\t09:51:40.72\t09:51:40.72\t"]
    segment += ["Y_Unit_Label\tVolts\tg\t", "X_Dimension\tTime\tTime\t", "X0\t0.0E+0\t0.0E+0\t"]
    segment += ["Delta_X\t{}\t{}\t".format(*periods), "***End_of_Header***\t\t\t", "X_Value\tdrive\tlevel\tComment"]
    return [*top, "***End_of_Header***\t"], segment


def beside(*settings):
    return [*settings, *[",,"] * (ROWS - len(settings))]


TDS = beside("Record Length,2.000000e+02,", "Sample Interval,2.000000e-04,", ",,", "Source,CH1,", "Yzero,0.0e+00,")
DPO = beside('"Record Length",200,"Points"', '"Sample Interval",2e-4,s', '"Trigger Point",40,"Samples"', '"",,')
SIGLENT = beside("Vertical Unit,V,", "Vertical Scale,0.5,", "Sample Interval,2e-4,")
LABVIEW = [f"\t{u:.6f}\t{x:.6f}" for _, _, u, x in LOG]
INSTRUMENTS = {
    "Rigol": (
        ["X,CH1,CH2,Start,Increment,", "Sequence,Volt,Volt,-2.0e-03,2.000000e-05"],
        [f"{k + 22},{u},{x}," for k, _, u, x in LOG],
        ("CH1", "CH2", 2e-5),
    ),
    "Rigol, no time column": (
        ["CH1V,CH2V,t0 =-2.0e-03, tInc = 2.000000e-05,"],
        [f"{u},{x},," for _, _, u, x in LOG],
        ("CH1V", "CH2V", 2e-5),
    ),
    "Rigol, times of three digits": (
        ["X,CH1,CH2", "Second,Volt,Volt,"],
        [f"{2e-4 * k + 0.99:.2e},{u},{x}" for k, _, u, x in LOG],
        ("CH1", "CH2", pytest.approx(2e-4, rel=0.01)),
    ),
    "Tektronix TDS": ([], [f"{TDS[k]},{(k - 40) * 2e-4:.9f},{u},{x}," for k, _, u, x in LOG], (5, 6, 2e-4)),
    "Tektronix DPO, two channels": (
        [],
        [f"{DPO[k]},{k * 2e-4:.4f},{u},,{DPO[k]},{k * 2e-4:.4f},{x}" for k, _, u, x in LOG],
        (5, 11, 2e-4),
    ),
    "Tektronix MSO": (
        ["Model,MSO54", "", "Sample Interval,2e-04,2e-04", "Vertical Units,V,V", ",,", "Label,drive,", "TIME,CH1,CH2"],
        [f"{k * 2e-4:.4f},{u},{x}" for k, _, u, x in LOG],
        ("drive", "CH2", 2e-4),
    ),
    "settings beside a header": (
        ["Record Length,200,,Source,CH1,CH2", "Model Number,X1,,Second,Volt,Volt"],
        [f"{SIGLENT[k]},{k * 2e-4:.4f},{u},{x}" for k, _, u, x in LOG],
        ("CH1", "CH2", 2e-4),
    ),
    "a rate in a comment": (["# Sample rate: 2.5 kHz", "a,b"], [f"{u},{x}" for _, _, u, x in LOG], ("a", "b", 4e-4)),
    "a unit in the setting": (
        ["Sampling interval (ms);2,5", "", "a;b"],
        [f"{u};{x}".replace(".", ",") for _, _, u, x in LOG],
        ("a", "b", 2.5e-3),
    ),
    "LabVIEW": ([*labview(ROWS)[0], *labview(ROWS)[1]], LABVIEW, ("drive", "level", 0.004)),
    "LabVIEW, decimal commas": (
        [line.replace(".", ",") for part in labview(ROWS) for line in part],
        [line.replace(".", ",") for line in LABVIEW],
        ("drive", "level", 0.004),
    ),
    "LabVIEW, a time column that overrules Delta_X": (
        [line for part in labview(1, "One", (1.0, 1.0)) for line in part],
        [f"{k / 4:.6f}{line}" + "\tvalve 2 open" * (k % 70 == 0) for k, line in enumerate(LABVIEW)],
        ("drive", "level", 0.25),
    ),
    "LabVIEW, a header for each segment": (
        labview(20, "One")[0],
        [
            each
            for k, line in enumerate(LABVIEW)
            for each in [*labview(20)[1] * (k % 20 == 0), f"{k * 0.004:.3f}{line}"]
        ],
        ("drive", "level", 0.004),
    ),
    "remarks on the serial line": (
        ["Booting", "time_ms,pwm,rpm"],
        [each for k, _, u, x in LOG for each in ["Motor on"] * (k == 30) + [f"{4720 + 20 * k},{u},{x}"]],
        ("pwm", "rpm", 0.02),
    ),
}
WIDE, JUDGED = [f"{t},{u},{x}" for _, t, u, x in LOG], [f"{t},{u},G,{x},G" for _, t, u, x in LOG]
TAGS = ("FC-101", "TI-102", 10)
HISTORIANS = {
    "tags, descriptions, units and quality": (
        ["Time,FC-101,Quality,TI-102,Quality", ",FC-101,,TI-102,", ",FUEL VALVE,,OUTLET,", ",PCT,,DEGC,"],
        JUDGED,
    ),
    "units that are not known": (["Time,FC-101,TI-102", ",Fuel,Outlet", ",KBPD,MMSCFD"], WIDE),
    "headed rows": (["Tag,FC-101,TI-102", "Description,Fuel valve,Outlet", "Units,KBPD,degC", "Span,100,400"], WIDE),
    "tags over value and quality": ([",FC-101,,TI-102,", "Timestamp,Value,Quality,Value,Quality"], JUDGED),
    "an input on change": (["Time,FC-101,TI-102"], [f"{t},{u if MOVED[k] else ''},{x}" for k, t, u, x in LOG]),
    "an input on change, newest first": (
        ["Time,FC-101,TI-102"],
        [f"{t},{u if MOVED[k] else ''},{x}" for k, t, u, x in LOG[::-1]],
    ),
    "a row for each event": (
        ["Time,FC-101,TI-102"],
        [row for k, t, u, x in LOG for row in [f"{t},{u},"] * int(MOVED[k]) + [f"{t},,{x}"]],
    ),
    "one tag a row, by tag": (
        ["Timestamp,Tag,Value,Status"],
        [f"{t},FC-101,{u},Good" for k, t, u, _ in LOG if MOVED[k]] + [f"{t},TI-102,{x},Good" for _, t, _, x in LOG],
    ),
    "one tag a row, by time": (
        ["TagName,DateTime,Value,Quality"],
        [
            row
            for _, t, u, x in LOG[::-1]
            for row in (f"FC-101,{t},{u},192", f"TI-102,{t},{x},192", f"MODE,{t},AUTO,192")
        ],
    ),
    "one tag a row, no header": ([], [row for _, t, u, x in LOG for row in (f"{t},FC-101,{u}", f"{t},TI-102,{x}")]),
    "one tag a row, under other words": (
        ["Zeit;Messstelle;Wert"],
        [f"{t};FC-101;{u}" for _, t, u, _ in LOG] + [f"{t};TI-102;{x}" for _, t, _, x in LOG],
    ),
    "a tag above each time column": (
        ["FC-101,,TI-102,"],
        [
            (f"{STAMPS[20 * k]:%d-%b-%y %X},{U[20 * k]}" if k < 10 else ",") + f",{t:%d-%b-%y %X},{x}"
            for k, t, _, x in LOG
        ],
    ),
    "a time column for each tag": (
        ["Time,FC-101,Time,TI-102"],
        [(f"{STAMPS[20 * k]},{U[20 * k]}" if k < 10 else ",") + f",{t},{x}" for k, t, _, x in LOG],
    ),
}


@pytest.mark.parametrize("name", [*INSTRUMENTS, *HISTORIANS])
def test_each_kind_gives_the_clean_log(name):
    header, body, (input, output, sample_time) = INSTRUMENTS.get(name) or (*HISTORIANS[name], TAGS)
    record = select(read(header, body), [input], [output])
    np.testing.assert_array_equal(np.c_[record.u, record.x], np.c_[U, X])
    assert record.sample_time == sample_time
    assert record.warnings == ()
    assert record.reading().sample_time_source


@pytest.mark.parametrize(
    ("name", "names"),
    [
        ("Rigol", ("CH1 (Volt)", "CH2 (Volt)")),
        ("Tektronix DPO, two channels", ("5", "11")),
        ("tags, descriptions, units and quality", ("FC-101 (PCT)", "TI-102 (DEGC)")),
        ("units that are not known", ("FC-101", "TI-102")),
        ("headed rows", ("FC-101 (KBPD)", "TI-102 (degC)")),
        ("tags over value and quality", ("FC-101", "TI-102")),
    ],
)
def test_only_signals_are_offered_and_they_keep_their_names(name, names):
    record = select(read(*(INSTRUMENTS | HISTORIANS)[name][:2]))
    assert (record.output_names, record.warnings) == (names, ())


def test_a_scope_with_one_channel():
    record = select(read(["X,CH2,Start,Increment,", "Sequence,Volt,-1e-3,5e-7,"], [f"{k},{x}," for k, _, _, x in LOG]))
    assert (record.output_names, record.sample_time) == (("CH2 (Volt)",), 5e-7)


def test_a_tag_is_found_by_its_description():
    assert_is_the_log(select(read(*HISTORIANS["headed rows"]), ["fuel valve"], ["Outlet"]), 10)


def test_segments_with_no_clock_are_separate_runs_at_one_rate():
    top, segment = labview(100)
    record = select(read(top, segment, LABVIEW[:100], segment, LABVIEW[100:]), ["drive"], ["level"])
    np.testing.assert_array_equal(record.x[:, 0], np.insert(X, 100, np.nan))
    with pytest.raises(DataError, match=r"log\.csv: its parts were sampled every 0\.004 s and every 0\.1 s"):
        read(top, segment, LABVIEW[:100], labview(100, periods=(0.1, 0.1))[1], LABVIEW[100:])


def test_labview_channels_at_two_rates_are_aligned():
    body = [f"\t{U[20 * k] if k < 10 else ''}\t{x}" for k, _, _, x in LOG]
    assert_is_the_log(select(read(*labview(ROWS, periods=(0.08, 0.004)), body), ["drive"], ["level"]), 0.004)


def test_another_table_below_is_not_taken_for_more_rows():
    with pytest.raises(DataError, match="line 202 seems to head another table"):
        read(["drive,level"], [f"{u},{x}" for _, _, u, x in LOG], ["fan,noise", "1,2", "3,4"])


@pytest.mark.parametrize("word", ["Bad", "I/O Timeout", "#DIV/0!", "[-11059] No Good Data For Calculation", "ovf"])
@pytest.mark.parametrize("rows", [[0, 1], [7, 150], range(150, 200)])
def test_words_among_numbers_are_missing_and_counted(word, rows):
    table = read(["Time,FC-101,TI-102"], [f"{t},{u},{word if k in rows else x}" for k, t, u, x in LOG])
    record = select(table, ["FC-101"], ["TI-102"])
    assert_is_the_log(record, 10, np.where(np.isin(range(ROWS), rows), np.nan, X))
    (warning,) = record.warnings
    assert (warning.code, warning.message.split()[0]) == ("bad_values", str(len(rows)))
    assert f"first at line {rows[0] + 2}" in warning.message


@pytest.mark.parametrize(
    ("name", "good", "bad"), [("Quality", "G", "B"), ("Status", "Good", "Bad"), ("Quality", 192, 0)]
)
def test_a_value_of_bad_quality_is_missing(name, good, bad):
    body = [f"{t},{u},{good},{0 if k == 5 else x},{bad if k == 5 else good}" for k, t, u, x in LOG]
    record = select(read([f"Time,FC-101,{name},TI-102,{name}"], body), ["FC-101"])
    assert_is_the_log(record, 10, np.where(np.arange(ROWS) == 5, np.nan, X))
    assert (record.output_names, codes(record)) == (("TI-102",), ["bad_values"])


def test_a_status_that_tells_what_the_plant_does_spoils_nothing():
    body = [f"{t},{u},{x},{'OK' if k < 50 else 'HEATING'}" for k, t, u, x in LOG]
    assert_is_the_log(select(read(["Time,a,b,Status"], body), ["a"]), 10)


def test_an_input_is_not_held_through_a_bad_value_or_a_dropout():
    on_change = [f"{t},{'Bad' if k == 30 else u if MOVED[k] else ''},{x}" for k, t, u, x in LOG]
    dropout = [f"{t},{'' if 30 <= k < 40 else u},{x}" for k, t, u, x in LOG]
    for body in (on_change, dropout):
        record = select(read(["Time,a,b"], body), ["a"])
        assert np.flatnonzero(np.isnan(record.u)).tolist() == [*range(30, 40)]


def test_tags_on_other_clocks_are_aligned_with_the_output():
    body = [f"{t + timedelta(seconds=2.5)},valve,{u}" for k, t, u, _ in LOG if MOVED[k]]
    record = select(read(["time,name,value"], body, [f"{t},level,{x}" for _, t, _, x in LOG]), ["valve"])
    np.testing.assert_allclose(record.u[:, 0], 0.25 * U[:-1] + 0.75 * U[1:])
    np.testing.assert_array_equal(record.x[:, 0], X[1:])
    assert "'valve' had other times" in record.notes[1]


def serial(times, name="Timestamp"):
    return read([f"{name},PWM,RPM"], [f"{time},{u},{x}" for time, u, x in zip(times, U, X, strict=True)])


@pytest.mark.parametrize(
    ("times", "unit", "sample_time"),
    [
        (4720 + 20 * np.arange(ROWS) + np.arange(ROWS) % 3, "ms", 0.02),
        (4720 + 20 * np.arange(ROWS), "ms", 0.02),
        (100 * np.arange(ROWS), "ms", 0.1),
        (1_500_000_000 + 10_004 * np.arange(ROWS), "us", 0.010004),
    ],
)
def test_a_microcontrollers_clock_needs_its_unit(times, unit, sample_time):
    record = select(serial(times), ["PWM"])
    assert (record.sample_time, codes(record)) == (None, ["unknown_time_unit"])
    assert "set time to 'Timestamp (ms)'" in record.warnings[0].message
    for time in (f"Timestamp ({unit})", f"1 ({unit})", f"({unit})"):
        record = select(serial(times), ["PWM"], time=time)
        assert (record.sample_time, record.warnings) == (pytest.approx(sample_time, rel=1e-3), ())
    assert select(serial(times, {"ms": "millis()", "us": "micros"}[unit])).sample_time == record.sample_time


def test_seconds_are_never_assumed_in_silence():
    record = select(serial(10 * np.arange(ROWS)))
    assert (record.sample_time, codes(record)) == (10, ["assumed_time_unit"])
    assert select(serial(np.arange(ROWS) / 2)).sample_time_source == "column 'Timestamp', taken as seconds"


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("Time", np.round((0.995 + np.arange(ROWS) / 8640) % 1, 8)),
        ("Time (s)", (86_000 + 10 * np.arange(ROWS)) % 86_400),
    ],
)
def test_a_number_for_the_time_of_day_passes_midnight(name, times):
    record = select(serial(times, name), ["PWM"])
    np.testing.assert_array_equal(record.x[:, 0], X)
    assert record.sample_time == pytest.approx(10, rel=1e-5)


@pytest.mark.parametrize("labels", [("quiet", "fan", "heater"), ("2", "1", "3"), ("0.5", "-1", "20")])
def test_environments_keep_their_labels(labels):
    record = select(read(["run,a"], [f"{labels[k // 70]},{x}" for k, _, _, x in LOG]), environment="run")
    assert [(*part.labels, part.x[0, 0]) for part in record.environments()] == [*zip(labels, X[::70], strict=True)]


def test_a_name_beside_two_signals_is_no_tag():
    assert_is_the_log(
        select(read(["time,name,drive,value"], [f"{t},rig,{u},{x}" for _, t, u, x in LOG]), ["drive"]), 10
    )


def test_an_output_that_is_missing_in_every_fifth_row_keeps_the_clock():
    record = select(read(["Time,a,b"], [f"{t},{u},{'' if k % 5 == 2 else x}" for k, t, u, x in LOG]), ["a"])
    assert_is_the_log(record, 10, np.where(np.arange(ROWS) % 5 == 2, np.nan, X))


def test_spoiled_rows_at_the_top_of_a_file_with_no_header_are_not_its_title():
    with pytest.raises(DataError, match=r"column '3', line 1: '0\.5-' is not a number"):
        select(read([f"{k / 4},{u},{'0.5-' if k < 3 else x}" for k, _, u, x in LOG]))


@pytest.mark.parametrize(("name", "sample_time"), [("ms", 0.02), ("currentMillis", 0.02), ("Time (samples)", None)])
def test_other_names_for_a_clock(name, sample_time):
    record = select(serial(20 * np.arange(ROWS), name))
    assert (record.sample_time, record.output_names) == (sample_time, ("PWM", "RPM"))
