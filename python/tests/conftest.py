"""What the tests share. They test the installed wheel, and its program, on the fixtures."""

from __future__ import annotations

import io
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
FIXTURES = CHECKOUT / "fixtures"
PROGRAM = Path(sysconfig.get_path("scripts")) / "trace-convert"

# Between them these have a crash, threads, communicators, cargoes, counters, receives that
# overtake, and formats that hold whole messages.
INPUTS = [
    "mpe/comms",
    "mpe/crash",
    "mpe/skew",
    "mpe/threads",
    "mpe/user",
    "mpe/user/mpe.slog2",
    "mpip/dwarfcode",
    "otf2/eztrace-mixed",
    "otf2/python-devices",
    "released/recorder-communicators",
    "released/recorder-deadlock",
    "released/recorder-order",
    "rlog/nested4",
]


@pytest.fixture(params=INPUTS)
def trace(request: pytest.FixtureRequest) -> Path:
    return FIXTURES / request.param


@pytest.fixture
def launcher() -> list[str]:
    """The command that starts MPI programs."""
    if "MPIEXEC" not in os.environ:
        pytest.skip("needs MPIEXEC, and mpi4py for that MPI")
    return ["timeout", "120", *os.environ["MPIEXEC"].split()]


def program(*arguments: object) -> bytes:
    """What the installed program prints."""
    done = subprocess.run([PROGRAM, *map(str, arguments)], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def plain(table: object) -> pa.Table:
    """Any Arrow stream as a table whose texts are plain strings."""
    if isinstance(table, pl.DataFrame):
        table = table.cast({pl.Categorical: pl.String})
    table = pa.table(table)
    is_number = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
    kinds = [
        it if any(test(it) for test in is_number) else pa.string() for it in table.schema.types
    ]
    return table.cast(pa.schema(zip(table.column_names, kinds)))


def csv_of(trace: Path, schema: pa.Schema, *options: object) -> pa.Table:
    """The program's CSV, as pyarrow reads it, without the guard before a name like a formula."""
    text = program("convert", trace, "--to", "csv", "-o", "-", *options)
    reading = pyarrow.csv.ConvertOptions(
        column_types=schema, strings_can_be_null=True, null_values=[""]
    )
    return pyarrow.csv.read_csv(io.BytesIO(text.replace(b"'=", b"=")), convert_options=reading)


def in_order(table: object) -> pa.Table:
    table = plain(table)
    return table.sort_by([(name, "ascending") for name in table.column_names])


@pytest.fixture(scope="session")
def long_trace(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A run of many batches, which the installed recorder logs without MPI."""
    folder = tmp_path_factory.mktemp("long")
    script = """if True:
        import ctypes, trace_convert
        for step in range(300_000):
            with trace_convert.region("step"), trace_convert.region(f"part {step % 300}"):
                if step % 1000 == 0:
                    ctypes.CDLL(None).MPE_Log_send(0, step, 8)
    """
    recorder = PROGRAM.parents[1] / "lib/libtrace_record.so"
    settings = {"LD_PRELOAD": str(recorder), "TRACE_RECORD_DIR": str(folder)}
    settings["TRACE_RECORD_DEPTH"] = "0"
    subprocess.run([sys.executable, "-c", script], env={**os.environ, **settings}, check=True)
    return folder
