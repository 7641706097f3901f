"""The streams and Parquet against the CSV, as pyarrow, Polars, pandas and DuckDB read them."""

import collections
import subprocess
import sys

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from conftest import FIXTURES, csv_of, in_order, plain, program

import trace_convert

KINDS = {
    "states": ["state"],
    "messages": ["message", "unmatched_send", "unmatched_receive"],
    "events": ["event", "counter"],
}


def test_the_three_tables_are_the_rows_of_the_csv(trace):
    run = trace_convert.open(trace)
    rows = plain(run.rows())
    csv = csv_of(trace, rows.schema)
    assert csv.num_rows > 0
    assert rows.equals(csv)
    tables = {name: plain(getattr(run, name)()) for name in KINDS}
    for name, kinds in KINDS.items():
        assert tables[name].equals(csv.filter(pc.field("kind").isin(kinds))), name
    assert sum(table.num_rows for table in tables.values()) == csv.num_rows


def test_a_selection_has_the_rows_of_the_same_cut():
    trace = FIXTURES / "mpe/stencil"
    part = trace_convert.open(trace).select(ranks=range(3), start=0.01)
    part = part.select(ranks=[1, 2, 3], end=0.02)
    assert part.ranks == [1, 2]
    for name in ["states", "messages"]:
        table = plain(getattr(part, name)())
        csv = csv_of(trace, table.schema, "--ranks", "1-2", "--from", 0.01, "--until", 0.02)
        assert table.num_rows > 0
        assert table.equals(csv.filter(pc.field("kind").isin(KINDS[name])))


@pytest.mark.parametrize("options", [[], ["--waits", "--halves"]])
def test_parquet_is_the_csv_to_each_reader(trace, options, tmp_path):
    path = tmp_path / "run.parquet"
    program("convert", trace, "-o", path, *options)
    table = pq.read_table(path)
    assert table.equals(csv_of(trace, table.schema, *options))
    assert plain(pl.read_parquet(path)).equals(table)
    assert plain(duckdb.sql(f"FROM '{path}'")).equals(table)
    assert pq.read_metadata(path).row_group(0).column(0).compression == "ZSTD"


def test_parquet_of_many_row_groups_has_true_statistics(long_trace, tmp_path):
    path = tmp_path / "run.parquet"
    run = trace_convert.open(long_trace, clock="recorded")
    run.export(path)
    rows, file = plain(run.rows()), pq.ParquetFile(path)
    assert file.num_row_groups > 1
    assert file.read().equals(rows)
    assert plain(pl.read_parquet(path)).equals(rows)
    assert plain(duckdb.sql(f"FROM '{path}'")).equals(rows)
    for number in range(file.num_row_groups):
        group = file.read_row_group(number)
        for name in ["rank", "start_s", "id", "tag"]:
            column = file.metadata.row_group(number).column(group.column_names.index(name))
            said = column.statistics
            assert {"min": said.min, "max": said.max} == pc.min_max(group[name]).as_py()
            assert said.null_count == group[name].null_count


def test_an_empty_table_has_its_columns(tmp_path):
    nothing = trace_convert.open(FIXTURES / "mpe/user").select(start=1000)
    nothing.export(tmp_path / "empty.parquet")
    columns = nothing.states().columns
    assert pl.read_parquet(tmp_path / "empty.parquet").shape == (0, len(columns))
    assert pl.DataFrame(nothing.states()).shape == (0, len(columns))
    assert list(nothing.states().to_pandas()) == columns


def test_each_consumer_takes_a_stream(trace):
    rows = trace_convert.open(trace).rows(waits=True)
    table = plain(rows)
    assert plain(pl.DataFrame(rows)).equals(table)
    assert plain(duckdb.sql("FROM rows")).equals(table)
    frame = rows.to_pandas()
    assert not any(pd.api.types.is_object_dtype(kind) for kind in frame.dtypes)
    assert plain(pa.Table.from_pandas(frame, preserve_index=False)).equals(table)


def test_ids_join_a_message_to_the_calls_around_its_ends():
    run = trace_convert.open(FIXTURES / "released/recorder-order")
    states = {row["id"]: row for row in pa.table(run.states()).to_pylist()}
    messages = pa.table(run.messages()).to_pylist()
    assert len(states) == run.info()["states"]
    assert len(messages) == run.info()["messages"] > 0
    for message in messages:
        send, receive = states[message["send_call_id"]], states[message["receive_call_id"]]
        assert (send["rank"], receive["rank"]) == (message["rank"], message["peer_rank"])
        assert send["start_s"] <= message["start_s"] <= send["end_s"]
        assert receive["start_s"] <= message["end_s"] <= receive["end_s"]


def test_waits_add_up_to_the_report():
    run = trace_convert.open(FIXTURES / "mpe/stencil")
    by_wait, by_call = collections.Counter(), collections.Counter()
    for wait in pa.table(run.waits()).to_pylist():
        by_wait[wait["rank"]] += wait["duration_s"] * (wait["pattern"] != "finalize")
    for call in pa.table(run.states(waits=True)).to_pylist():
        assert (call["wait_s"] is not None) == call["name"].startswith("MPI_")
        assert bool(call["wait_s"]) == (call["wait_cause_rank"] is not None)
        by_call[call["rank"]] += (call["wait_s"] or 0) * (call["wait_pattern"] != "finalize")
    reported = {rank["rank"]: rank["wait_s"] for rank in run.report()["ranks"]}
    assert sum(reported.values()) > 0
    assert by_wait == pytest.approx(reported)
    assert by_call == pytest.approx(reported)
    assert "wait_s" not in run.states().columns


def test_any_output_can_be_exported(tmp_path):
    run = trace_convert.open(FIXTURES / "mpe/skew")
    for name in ["a.pftrace", "a.json.gz", "a.clog2", "a.slog2", "a.csv"]:
        run.export(tmp_path / name, exclude="MPI_Comm_*")
        expected = ["--to", name[2:], "-o", "-", "--exclude", "MPI_Comm_*"]
        assert (tmp_path / name).read_bytes() == program(
            "convert", FIXTURES / "mpe/skew", *expected
        )
    run.export(tmp_path / "archive/traces.otf2")
    again = trace_convert.open(tmp_path / "archive")
    assert in_order(again.messages()).num_rows == run.info()["messages"]


def test_the_module_needs_no_other_package():
    script = "import sys, trace_convert; print({'pandas', 'pyarrow', 'dask'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script]) == b"set()\n"
