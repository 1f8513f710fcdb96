import io
import zipfile
from datetime import datetime, timedelta

import numpy as np
import pytest
import xlsxwriter
from scipy.io import savemat

from infoloop.notices import DataError
from infoloop.tables import table as limits
from infoloop.tables.files import read_table
from infoloop.tables.records import select

U, Y = np.random.default_rng(0).integers(-999, 999, 30) / 8, np.random.default_rng(1).integers(-999, 999, (30, 2)) / 8


def saved(write, *args, **kwargs):
    buffer = io.BytesIO()
    write(buffer, *args, **kwargs)
    return buffer.getvalue()


def workbook(file, **sheets):
    with xlsxwriter.Workbook(file, {"default_date_format": "yyyy-mm-dd hh:mm:ss", "in_memory": True}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)


def read(content, **options):
    return read_table(io.BytesIO(content), **options)


TIMES = [datetime(2024, 3, 1) + timedelta(seconds=k / 4) for k in range(30)]
SHEET = [["Run 7"], [], ["when", "u", "y1", "y2"], *zip(TIMES, U, *Y.T, strict=True)]
FILES = {
    "xlsx": saved(workbook, Notes=[["calibrated"]], Log=SHEET),
    "npz": saved(np.savez_compressed, u=U, y=Y, dt=0.25, note="text"),
    "npz, channels first": saved(np.savez, u=U[None], y=Y.T, fs=4),
    "npy with fields": saved(np.save, np.rec.fromarrays([np.arange(30) / 4, U, *Y.T], names="time,u,y1,y2")),
    "mat": saved(savemat, {"u": U, "y": Y, "Ts": 0.25, "note": "text"}, do_compression=True),
}


def test_spaces_in_a_workbooks_cell_part_nothing():
    rows = [["u", "y"], [1, "about 0.25"], *zip(U, Y[:, 0], strict=True)]
    with pytest.raises(DataError, match=r"column 'y', line 2: 'about 0\.25' is not a number"):
        select(read(saved(workbook, Log=rows)))


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_same_record(name):
    record = select(read(FILES[name]))
    np.testing.assert_array_equal(record.x, Y)
    np.testing.assert_array_equal(record.u[:, 0], U)
    assert record.sample_time == 0.25


def test_a_bare_array_has_numbered_columns():
    np.testing.assert_array_equal(select(read(saved(np.save, Y)), outputs=[2]).x[:, 0], Y[:, 1])


def test_structures_and_unequal_lengths_in_mat_files():
    table = read(saved(savemat, {"run": {"u": U, "y": Y}, "check": {"u": U[:20], "y": Y[:20]}}))
    np.testing.assert_array_equal(select(table, ["run.u"], ["run.y"]).x, Y)
    np.testing.assert_array_equal(select(table, ["check.u"], ["check.y"]).x, Y[:20])


def test_a_workbook_with_two_tables_needs_the_sheet():
    content = saved(workbook, First=SHEET, Second=SHEET[:13])
    with pytest.raises(DataError, match=r"ambiguous_file.*First.*Second"):
        read(content)
    assert len(read(content, sheet="Second").lines) == 10


def test_a_spreadsheet_error_is_named_by_its_row():
    with pytest.raises(DataError, match="line 6"):
        select(read(saved(workbook, Log=[*SHEET[:5], [TIMES[2], "2 or 3", 1, 2], *SHEET[6:]])))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no rows of numbers"),
        (b"a,b\n", "no rows of numbers"),
        (b"MATLAB 7.3 MAT-file", "not a readable MATLAB file"),
        (b'{"a": [1, 2]}', "none of SysId's tests"),
        (b"# Created by Octave\n# name: u\n1\n# name: y\n2\n", "-v7"),
        (bytes(range(256)), "not text"),
        (saved(np.save, np.array([{}], object)), "not a readable NumPy array"),
        (saved(np.save, np.ones((1100, 1100), bool)), "1,100 columns"),
        (b"1," * 100_000, "one sample to a line"),
    ],
    ids=range(9),
)
def test_unreadable_files_name_the_cause(content, cause):
    with pytest.raises(DataError, match=cause):
        read(content)


def test_an_archive_is_measured_before_it_is_unpacked(monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 1000)
    monkeypatch.delattr(zipfile.ZipFile, "open")
    for name in ("xlsx", "npz"):
        with pytest.raises(DataError, match="unpacks to"):
            read(FILES[name])
