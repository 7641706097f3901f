"""The examples of the manual, run in order on a real MPI program."""

import os
import re
import subprocess
import sys

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import CHECKOUT, PROGRAM, in_order, plain, program

import trace_convert


def blocks(page, language, docs="docs"):
    text = (CHECKOUT / docs / page).read_text()
    found = re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert found, page
    return found


def run_python(script, folder):
    (folder / "example.py").write_text(script)
    subprocess.run([sys.executable, "example.py"], cwd=folder, check=True, timeout=300)


@pytest.mark.parametrize("docs", ["docs", "fixtures/released/31b38fc/examples"])
def test_the_examples_work_on_a_recorded_program(docs, launcher, tmp_path):
    app, *examples = blocks("python.md", "python", docs)
    (tmp_path / "app.py").write_text(app)
    command = [*launcher, "-n", "2", sys.executable, "app.py"]
    subprocess.run([PROGRAM, "record", "-o", "logs", "--", *command], cwd=tmp_path, check=True)

    run = trace_convert.open(tmp_path / "logs")
    states = run.states().to_pandas()
    depths = states.groupby("name", observed=True).depth.agg(["size", "max"]).T.to_dict("list")
    assert [depths[name] for name in ["solve", "exchange", "MPI_Sendrecv"]] == [
        [20, 0],
        [20, 0],
        [20, 1],
    ]
    lines = states.groupby("name", observed=True).line.unique()
    for name, code in [("MPI_Sendrecv", "world.Sendrecv("), ("solve", 'region("solve")')]:
        [line] = lines[name]
        assert code in app.splitlines()[line - 1]
    assert pa.table(run.messages())["bytes"].to_pylist() == [800] * 20

    run_python("\n".join(examples), tmp_path)
    assert pq.read_metadata(tmp_path / "run.parquet").num_rows > 20
    program("convert", tmp_path / "logs", "-o", tmp_path / "run.csv")
    [outputs] = (CHECKOUT / docs).rglob("outputs.md")
    run_python("\n".join(blocks(outputs, "python", docs)), tmp_path)
    run_python("\n".join(blocks("clusters.md", "python", docs)), tmp_path)
    assert in_order(pq.read_table(tmp_path / "messages")).equals(in_order(run.messages()))


def test_the_job_array_and_its_join_give_the_messages(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.symlink(CHECKOUT / "fixtures/mpe/comms", "logs")
    prepare, job = blocks("clusters.md", "sh")
    job = job.replace("1000", "2").replace("999", "1")
    script = f"{prepare}\nfor SLURM_ARRAY_TASK_ID in 0 1 2; do\n{job}\ndone"
    monkeypatch.setenv("PATH", str(PROGRAM.parent), prepend=os.pathsep)
    subprocess.run(["sh", "-euc", script], check=True)
    joined = in_order(duckdb.sql(blocks("clusters.md", "sql")[0]))
    messages = plain(trace_convert.open("logs").messages())
    messages = messages.filter(pa.compute.field("kind") == "message")
    assert joined.num_rows > 0
    assert joined.equals(in_order(messages.select(joined.column_names)))


def test_a_region_does_nothing_in_a_program_that_is_not_recorded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert trace_convert.region("double")(lambda number: 2 * number)(21) == 42
    assert not os.listdir()


def test_a_c_program_builds_with_the_installed_recorder(tmp_path):
    prefix = PROGRAM.parents[1]
    source = """#include <trace_record.h>
        int main(void) { trace_record_begin("solve"); trace_record_end("solve"); }"""
    flags = [f"-I{prefix}/include/trace-record", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
    compiler = ["cc", "-DTRACE_RECORD_NO_MPI", "-xc", "-", *flags, "-ltrace_record"]
    subprocess.run(compiler, input=source, text=True, cwd=tmp_path, check=True)
    subprocess.run(["./a.out"], cwd=tmp_path, check=True)
    assert pa.table(trace_convert.open(tmp_path).states())["name"].to_pylist() == ["solve"]
