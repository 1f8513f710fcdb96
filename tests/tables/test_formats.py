"""Binary formats, each written by its own library. All hold the same log."""

import io
import struct
import zlib

import edfio
import h5py
import matio
import numpy as np
import orjson
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from matio.utils.matclass import MatlabOpaque
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat
from scipy.io.matlab import MatlabObject

from infoloop.notices import DataError
from infoloop.tables import table as limits
from infoloop.tables.records import select
from tests.tables.test_files import FILES as SIMPLE_FILES
from tests.tables.test_files import read, saved, workbook

ROWS = 60
U = np.repeat([1.0, 4, 2, 5, 3, 6], 10)
X = np.random.default_rng(0).integers(-999, 999, ROWS).astype(float)
T = np.arange(ROWS) / 4
START = np.datetime64("2026-03-14T08:00", "us")
STAMPS = START + (T * 1e6).astype("m8[us]")


def column(values):
    return np.reshape(values, (-1, 1))


def cells(*items):
    array = np.empty((1, len(items)), object)
    for k, item in enumerate(items):
        array[0, k] = np.array([item]) if isinstance(item, str) else item
    return array


def structures(**fields):
    """A structure array, from a list of values for each field."""
    array = np.empty((1, len(next(iter(fields.values())))), [(name, object) for name in fields])
    for name, values in fields.items():
        array[name] = cells(*values)
    return array


def instance(kind, **properties):
    arrays = {
        name: value if isinstance(value, MatlabOpaque) else np.array(value, ndmin=2 - isinstance(value, str))
        for name, value in properties.items()
    }
    return MatlabOpaque(arrays, kind)


def timeseries(name, data, times=None, step=None, units="seconds"):
    stored = {"Time_": np.empty((0, 0)), "Start_": 0.0, "Increment_": step} if step else {"Time_": column(times)}
    info = instance("tsdata.timemetadata", Units=units, Length=float(np.size(data)), **stored)
    return instance("timeseries", Name=name, Data_=data, Time_=np.empty((0, 0)), TimeInfo=info)


def iddata(parts=(slice(None),), period=0.25, unit="seconds"):
    fields = {"OutputData": cells(*(column(X[part]) for part in parts)), "OutputName": cells("level")}
    fields |= {"InputData": cells(*(column(U[part]) for part in parts)), "InputName": cells("drive")}
    return fields | {"Ts": cells(*[np.array([[period]])] * len(parts)), "TimeUnit": unit, "Domain": "Time"}


def simulation():
    signals = [
        instance("Simulink.SimulationData.Signal", Name=name, Values=timeseries("", column(data), T))
        for name, data in (("drive", U), ("level", X))
    ]
    storage = instance("Simulink.SimulationData.Storage.RamDatasetStorage", Elements=cells(*signals))
    logs = instance("Simulink.SimulationData.Dataset", Name="logsout", Storage_=storage)
    return instance("Simulink.SimulationOutput", Data=structures(logsout=[logs], tout=[column(T)]))


SCOPE = structures(values=[column(U), column(X)], dimensions=[np.ones((1, 1))] * 2, label=["drive", "level"])
FRAME = pd.DataFrame({"drive": U, "level": X})
WORKSPACES = {
    "vectors": {"t": column(T), "drive": column(U), "level": column(X)},
    "a scope's structure": {"ScopeData": structures(time=[column(T)], signals=[SCOPE])},
    "two scopes at two rates": {
        "first": structures(time=[column(T[::10])], signals=[structures(values=[column(U[::10])], label=["drive"])]),
        "second": structures(time=[column(T)], signals=[structures(values=[X.reshape(1, 1, -1)], label=["level"])]),
    },
    "an element a sample": {
        "log": structures(time=[*T.reshape(-1, 1, 1)], drive=[*U.reshape(-1, 1, 1)], level=[*X.reshape(-1, 1, 1)])
    },
    "dSPACE": {
        "rec": structures(
            X=[structures(Data=[T[None]])], Y=[structures(Name=["drive", "level"], Data=[U[None], X[None]])]
        )
    },
    "table": {"log": FRAME.assign(time=T, note="ok")},
    "timetable": {"log": FRAME.set_index(pd.Index((T * 1000).astype("m8[ms]"), name="Time"))},
    "timetables of dates": {
        "a": pd.DataFrame({"drive": np.r_[9, U[::10]]}, pd.Index(np.r_[START - 10**6, STAMPS[::10]], name="Time")),
        "b": FRAME[["level"]].set_index(pd.Index(STAMPS, name="Time")),
    },
    "timeseries": {"drive": timeseries("unnamed", column(U), T), "y": timeseries("level", X.reshape(1, 1, -1), T)},
    "even timeseries": {
        "drive": timeseries("", column(U), step=250.0, units="milliseconds"),
        "level": timeseries("", column(X), step=0.25),
    },
    "iddata": {"z": instance("iddata", **iddata())},
    "Simulink's output": {"out": simulation()},
}


def tdms(file, *channels):
    with TdmsWriter(file) as writer:
        writer.write_segment([ChannelObject("run", *channel) for channel in channels])


def edf(kind, signal):
    signals = [signal(U[::10], 0.4, label="drive", physical_range=(-32768, 32767), digital_range=(-32768, 32767))]
    signals += [signal(X, 4, label="level", physical_range=(-32768, 32767), digital_range=(-32768, 32767))]
    return kind(signals, data_record_duration=5).to_bytes()


def old_object(fields):
    return MatlabObject(structures(**{name: [value] for name, value in fields.items()}), "iddata")


WAVE = {"wf_increment": 0.25, "wf_start_time": START, "unit_string": "V"}
FILES = {
    "Parquet": saved(
        pl.DataFrame({"when": STAMPS, "drive": U.astype(int), "level": X, "raw": [[1]] * ROWS}).write_parquet
    ),
    "Parquet, one tag a row": saved(
        pl.DataFrame(
            {"ts": [*map(str, STAMPS)] * 2, "tag": ["drive"] * ROWS + ["level"] * ROWS, "value": np.r_[U, X]}
        ).write_parquet
    ),
    "TDMS": saved(tdms, ("drive", U, WAVE), ("level", X, WAVE)),
    "TDMS, an earlier start": saved(
        tdms, ("drive", np.r_[9, 9, U], WAVE | {"wf_start_time": START - np.timedelta64(500, "ms")}), ("level", X, WAVE)
    ),
    "TDMS, a time channel": saved(tdms, ("stamp", STAMPS), ("drive", U, {"wf_increment": 1.0}), ("level", X)),
    "EDF": edf(edfio.Edf, edfio.EdfSignal),
    "BDF": edf(edfio.Bdf, edfio.BdfSignal),
    "mat v4": saved(savemat, WORKSPACES["vectors"], format="4"),
    "iddata of old": saved(savemat, {"z": old_object(iddata(period=250.0, unit="milliseconds"))}, do_compression=True),
}


@pytest.fixture
def matlab(tmp_path):
    def save(variables, version="v7"):
        matio.save_to_mat(tmp_path / "log.mat", variables, version=version)
        return (tmp_path / "log.mat").read_bytes()

    return save


def assert_is_the_log(content):
    record = select(read(content), ["drive"], ["level"])
    np.testing.assert_allclose(np.c_[record.u, record.x], np.c_[U, X], atol=1e-9)
    assert (record.sample_time, record.warnings) == (0.25, ())


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_log(name):
    assert_is_the_log(FILES[name])


@pytest.mark.parametrize("version", ["v7", "v7.3"])
@pytest.mark.parametrize("name", WORKSPACES)
def test_each_kind_of_matlab_variable_gives_the_log(matlab, name, version):
    content = matlab(WORKSPACES[name], version)
    assert_is_the_log(content)
    assert len(select(read(content), ["drive"]).output_names) == 1


def test_the_runs_of_a_structure_array_keep_their_own_sample_times(matlab):
    runs = structures(
        u=[column(U), column(U[:30])], y=[column(X), column(X[30:])], Ts=[np.array([[0.1]]), np.array([[2.0]])]
    )
    table = read(matlab({"runs": runs, "remark": np.array(["cold"])}))
    record = select(table, ["runs(2).u"], ["runs(2).y"])
    assert (record.x[:, 0].tolist(), record.sample_time) == (X[30:].tolist(), 2)
    assert "'remark' hold no signal" in record.notes[0]
    with pytest.raises(DataError, match=r"'u' names the columns 1 \('runs\(1\)\.u'\), 3"):
        select(table, ["u"])


def test_a_labelled_signal_is_still_found_by_its_place(matlab):
    assert read(matlab(WORKSPACES["two scopes at two rates"])).find(["second.signals.values", "level"]) == [3, 3]


def test_iddata_brings_its_roles_and_experiments(matlab):
    record = select(read(matlab({"z": instance("iddata", **iddata([slice(25), slice(25, None)]))})))
    assert (record.input_names, record.output_names, record.warnings) == (("drive",), ("level",), ())
    np.testing.assert_array_equal(record.x[:, 0], np.insert(X, 25, np.nan))


@pytest.mark.parametrize(
    ("extra", "pick", "inputs", "output"),
    [
        ({"sysid": True, "test": "Simple"}, [1, 0, 2], ("voltage",), "velocity"),
        (
            {"sysid": True, "test": "Drivetrain"},
            [1, 1, 0, 0, 0, 2, 0, 0],
            ("left voltage", "right voltage"),
            "right velocity",
        ),
        ({}, [0, 0, 1, 1, 0, 0, 2, 0, 0], ("left voltage", "right voltage"), "left velocity"),
    ],
)
def test_sysid_tests_are_separate_runs(extra, pick, inputs, output):
    rows = np.c_[T, U, X][:, [0, *pick]]
    content = orjson.dumps({"fast-forward": rows[:20].tolist(), "slow-forward": rows[20:].tolist()} | extra)
    record = select(read(content), outputs=[output])
    assert (record.input_names, record.sample_time, record.warnings) == (inputs, 0.25, ())
    np.testing.assert_array_equal(
        np.c_[record.u[:, 0], record.x], np.r_[np.c_[U, X][20:], [[np.nan] * 2], np.c_[U, X][:20]]
    )


@pytest.mark.parametrize("form", ["hh:mm:ss", "[h]:mm:ss", "h:mm:ss AM/PM", "General"])
@pytest.mark.parametrize("cycle", [1, 9], ids=["starts again", "counts on"])
@pytest.mark.parametrize("from_1904", [False, True])
def test_a_workbooks_time_of_day_passes_midnight(form, cycle, from_1904):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True, "date_1904": from_1904}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["Time", "level"])
        sheet.write_column(
            1, 0, (86_100 + 10 * np.arange(ROWS)) / 86_400 % cycle, book.add_format({"num_format": form})
        )
        sheet.write_column(1, 1, X)
    record = select(read(file.getvalue()))
    assert (record.x[:, 0].tolist(), record.sample_time) == (X.tolist(), 10)


def test_a_short_table_beside_a_long_one_needs_the_sheet_but_settings_do_not():
    rows, settings = [["a", "b"], *[[k, k % 7] for k in range(400)]], [[f"gain {k}", k] for k in range(30)]
    with pytest.raises(DataError, match=r"log\.xlsx: .*'Short' \(21 rows\), 'Long' \(401 rows\); set sheet"):
        read(saved(workbook, Short=rows[:21], Long=rows), name="log.xlsx")
    assert read(saved(workbook, Settings=settings, Short=rows[:21])).notes == ("the table is on sheet 'Short'",)


@pytest.mark.parametrize("name", ["Parquet", "TDMS", "EDF", "v7", "v7.3"])
def test_too_many_cells_are_refused_before_they_are_read(monkeypatch, matlab, name):
    content = FILES.get(name) or matlab(WORKSPACES["vectors"], name)
    monkeypatch.setattr(limits, "MAX_CELLS", 50)
    for reader in ("polars.read_parquet", "nptdms.TdmsFile.read", "edfio.read_edf", "matio.load_from_mat"):
        monkeypatch.delattr(reader)
    with pytest.raises(DataError, match="more than 50 cells"):
        read(content)


def test_small_files_that_would_unpack_to_gigabytes_are_refused(matlab, tmp_path):
    packed = zlib.compress(struct.pack("<II", 14, 3 << 30))
    with pytest.raises(DataError, match="unpacks to 3,221,225,472 bytes"):
        read(matlab({})[:128] + struct.pack("<II", 15, len(packed)) + packed)
    matlab(WORKSPACES["vectors"], "v7.3")
    with h5py.File(tmp_path / "log.mat", "a") as file:
        file.create_dataset("inner/huge", (2**30,), float, compression="gzip")
    with pytest.raises(DataError, match="unpacks to 8,589,93"):
        read((tmp_path / "log.mat").read_bytes())


def test_long_texts_count_towards_what_parquet_unpacks_to(monkeypatch):
    content = saved(pl.DataFrame({"level": X, "note": [str(k) * 50_000 for k in range(ROWS)]}).write_parquet)
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 10 * len(content))
    with pytest.raises(DataError, match=r"unpacks to 5,50\d,\d+ bytes"):
        read(content)


def test_a_time_vector_times_only_vectors_of_about_its_length():
    table = read(saved(savemat, {"t": T[:-1], "u": U[:-1], "y": X, "other": np.r_[X, X]}))
    assert select(table, ["u"], ["y"]).sample_time == 0.25
    assert select(table, outputs=["other"]).sample_time is None
    with pytest.raises(DataError, match="'other' has no times"):
        select(table, ["u"], ["other"])


def test_a_matlab_file_cannot_reach_into_another(matlab, tmp_path):
    matlab(WORKSPACES["vectors"], "v7.3")
    with h5py.File(tmp_path / "log.mat", "a") as file:
        file["other"] = h5py.ExternalLink(str(tmp_path / "other.mat"), "/level")
    with pytest.raises(DataError, match="refers to data in other places"):
        read((tmp_path / "log.mat").read_bytes())


@settings(max_examples=300)
@given(
    st.sampled_from(sorted(FILES | SIMPLE_FILES)),
    st.integers(20, 6000),
    st.binary(min_size=1, max_size=4),
    st.booleans(),
)
def test_a_damaged_file_gives_a_record_or_a_data_error(name, place, noise, cut):
    content = (FILES | SIMPLE_FILES)[name]
    place %= len(content)
    try:
        record = select(read(content[:place] + (b"" if cut else noise + content[place + len(noise) :])))
    except DataError:
        return
    assert len(record.x) == len(record.u) > 0
