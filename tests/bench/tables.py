"""Reading a CSV file of ten channels and a clock, beside NumPy's reader and a bare Polars call that checks nothing."""

import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from infoloop.tables.files import read_table
from infoloop.tables.records import select
from tests.bench.harness import duration, in_fresh_process


def ours(path):
    with path.open("rb") as file:
        return select(read_table(file)).x


READERS = {
    "infoloop": ours,
    "numpy.loadtxt": lambda path: np.loadtxt(path, delimiter=",", skiprows=1),
    "polars.read_csv": lambda path: pl.read_csv(path).to_numpy(),
}


def processor_seconds(name, path):
    READERS[name](path.with_name("warm.csv"))  # Imports are no part of reading.
    start = time.process_time()
    READERS[name](path)
    return time.process_time() - start


def rows(quick):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        for count in (10_000, 100_000) if quick else (100_000, 1_000_000):
            channels = pl.from_numpy(np.random.default_rng(0).standard_normal((count, 10)))
            channels.insert_column(0, pl.Series("time", np.arange(count) / 100)).write_csv(path)
            channels.head(100).write_csv(path.with_name("warm.csv"))
            for name in READERS:
                seconds, megabytes = in_fresh_process(processor_seconds, name, path)
                yield {"rows": count, "reader": name, "processor time": duration(seconds), "peak MB": megabytes}
