"""Errors, warnings, Ctrl-C, the GIL and notebooks."""

import ctypes
import html
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time
import warnings

import duckdb
import polars as pl
import pyarrow as pa
import pytest
from conftest import FIXTURES, PROGRAM, program

import trace_convert


def test_bad_input_raises_what_python_would(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        trace_convert.open(tmp_path / "nowhere")
    with pytest.raises(trace_convert.TraceError, match="README.md"):
        trace_convert.open(FIXTURES / "README.md")
    with pytest.raises(trace_convert.TraceError, match="different runs"):
        trace_convert.open([FIXTURES / "mpe/io/rank0.clog2", FIXTURES / "mpe/skew/rank1.clog2"])
    with pytest.raises(ValueError, match="clock"):
        trace_convert.open(FIXTURES / "mpe/io", clock="best")
    run = trace_convert.open(FIXTURES / "mpe/io")
    for cut in [{"ranks": [99]}, {"ranks": []}, {"ranks": [-1]}, {"start": 2, "end": 1}]:
        with pytest.raises(ValueError, match="ranks|`end` must be greater than `start`"):
            run.select(**cut)
    with pytest.raises(ValueError, match="cannot be cut"):
        run.select(end=1).messages(halves=True)


def test_an_export_that_fails_loses_and_leaves_nothing(tmp_path):
    logs = shutil.copytree(FIXTURES / "mpe/io", tmp_path / "logs")
    before = {path: path.read_bytes() for path in logs.iterdir()}
    run = trace_convert.open(logs / "mpe.clog2")
    with pytest.raises(FileExistsError, match="an input"):
        run.export(logs / "mpe.clog2")
    with pytest.raises(FileExistsError, match="log of a rank"):
        run.save_clocks(logs / "rank0.clog2")
    with pytest.raises(ValueError, match="format"):
        run.export(logs / "run.txt")
    with pytest.raises(ValueError, match="cannot show waits"):
        run.export(logs / "run.rlog", waits=True)
    with pytest.raises(FileNotFoundError, match="nowhere/run.csv"):
        run.export(logs / "nowhere/run.csv")
    assert {path: path.read_bytes() for path in logs.iterdir()} == before


def test_saved_clocks_and_archives_are_not_replaced(tmp_path):
    logs = FIXTURES / "mpe/stencil"
    run = trace_convert.open(logs)
    run.save_clocks(tmp_path / "clocks.json")
    run.export(tmp_path / "traces.otf2")
    with pytest.raises(FileExistsError, match="OTF2 archive"):
        run.save_clocks(tmp_path / "traces.otf2")
    run = trace_convert.open(logs, saved_clocks=tmp_path / "clocks.json")
    with pytest.raises(FileExistsError, match="saved clocks"):
        run.export(tmp_path / "clocks.json")


def test_a_log_that_is_cut_short_under_its_run_is_an_error(tmp_path):
    log = shutil.copyfile(FIXTURES / "mpe/stencil/mpe.clog2", tmp_path / "run.clog2")
    for work in [
        lambda run: run.report(),
        lambda run: run.export(tmp_path / "out.csv"),
        lambda run: run.export(tmp_path / "out.otf2"),
        lambda run: pa.table(run.states()),
    ]:
        shutil.copyfile(FIXTURES / "mpe/stencil/mpe.clog2", log)
        run = trace_convert.open(log)
        os.truncate(log, 4096)
        for _ in range(2):
            with pytest.raises((trace_convert.TraceError, pa.ArrowException), match="cut short"):
                work(run)
    assert list(tmp_path.iterdir()) == [log]


def test_damage_is_a_warning_from_the_callers_line():
    with pytest.warns(trace_convert.DamageWarning, match="ranks 1-3") as caught:
        trace_convert.open(FIXTURES / "mpe/skew/rank0.clog2")
    warning = pickle.loads(pickle.dumps(caught[0].message))
    assert (warning.code, warning.count, caught[0].filename) == ("missing_ranks", 3, __file__)


@pytest.mark.parametrize(
    "consume", [pa.table, pl.DataFrame, lambda rows: duckdb.sql("FROM rows").fetchall()]
)
def test_a_stream_warns_as_it_ends(consume):
    run = trace_convert.open(FIXTURES / "mpe/crash")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        consume(run.messages())
        # The main thread issues what another thread's stream has left to it.
        time.sleep(0.05)
    counts = {it.message.code: it.message.count for it in caught if hasattr(it.message, "code")}
    assert counts["unmatched_sends"] == run.info()["unmatched_sends"] > 0


def test_the_report_is_data_text_and_a_page():
    trace = FIXTURES / "mpe/stencil"
    report = trace_convert.open(trace).report()
    assert report == json.loads(program("report", trace, "--json"))
    assert str(report) == program("report", trace).decode()
    assert "<svg" in report.html
    assert html.unescape(report._repr_html_().split('srcdoc="')[1].split('"')[0]) == report.html


def test_other_threads_run_while_a_consumer_that_holds_the_gil_waits(long_trace):
    # A function of `pythonapi` is called with the GIL, and so is the stream's `get_next` here.
    get_pointer = ctypes.pythonapi.PyCapsule_GetPointer
    get_pointer.argtypes, get_pointer.restype = [ctypes.py_object, ctypes.c_char_p], ctypes.c_void_p
    capsule = trace_convert.open(long_trace, clock="recorded").states().__arrow_c_stream__()
    stream = get_pointer(capsule, b"arrow_array_stream")
    get_next = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(
        ctypes.cast(stream, ctypes.POINTER(ctypes.c_void_p))[1]
    )
    go, has_run = threading.Event(), []
    thread = threading.Thread(target=lambda: has_run.append(go.wait()))
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread.start()
        go.set()
        assert not has_run
        assert get_next(stream, ctypes.create_string_buffer(256)) == 0
        assert has_run
    finally:
        sys.setswitchinterval(usual)


@pytest.mark.parametrize(
    "work",
    [
        "trace_convert.open(sys.argv[1])",
        "run.report()",
        "run.export('out.json.gz')",
        "pyarrow.table(run.states())",
        "polars.DataFrame(run.states())",
    ],
)
def test_ctrl_c_ends_even_a_loop_that_catches_errors(work, long_trace, tmp_path):
    script = f"""if True:
        import os, signal, sys, threading, polars, pyarrow, trace_convert
        signal.signal(signal.SIGINT, signal.default_int_handler)
        run = trace_convert.open(sys.argv[1], clock="recorded")
        threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
        while True:
            try:
                {work}
            except Exception:
                pass
    """
    command = [sys.executable, "-c", script, long_trace]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == -signal.SIGINT, done.stderr
    assert "KeyboardInterrupt" in done.stderr
    assert not list(tmp_path.glob(".trace-convert-*"))


def test_ctrl_c_ends_work_that_would_never_end(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    script = """if True:
        import signal, trace_convert
        signal.signal(signal.SIGINT, signal.default_int_handler)
        trace_convert.open("pipe")
    """
    for command in [sys.executable, "-c", script], [PROGRAM, "info", "pipe"]:
        process = subprocess.Popen(
            command, cwd=tmp_path, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        )
        # Opening the pipe returns once the process is reading it.
        with open(tmp_path / "pipe", "wb"):
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == -signal.SIGINT
