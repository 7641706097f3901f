"""Saved clocks and Dask against one process."""

import shutil

import pyarrow as pa
import pytest
from conftest import FIXTURES, in_order
from distributed import Client, LocalCluster

import trace_convert
import trace_convert.dask


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        assert len(client.nthreads()) == 2
        yield client


def computed(frame):
    return in_order(pa.Table.from_pandas(frame.compute(), preserve_index=False))


def test_two_workers_give_the_tables_of_one_process(trace, client, tmp_path):
    run = trace_convert.open(trace)
    run.save_clocks(tmp_path / "run.clocks")
    parts = trace_convert.dask.open(
        trace, saved_clocks=tmp_path / "run.clocks", events_per_partition=1
    )
    assert parts.states().npartitions == len(run.ranks)
    for name in ["states", "events", "messages"]:
        assert computed(getattr(parts, name)()).equals(in_order(getattr(run, name)())), name


def test_a_part_reads_no_other_ranks_file(tmp_path):
    logs = shutil.copytree(FIXTURES / "mpe/comms", tmp_path / "logs")
    run = trace_convert.open(logs, mmap=False)
    run.save_clocks(tmp_path / "run.clocks")
    shutil.copy(FIXTURES / "mpe/skew/rank0.clog2", logs)
    part = trace_convert.open(logs, saved_clocks=tmp_path / "run.clocks", ranks=[2])
    expected = run.select(ranks=[2]).rows(halves=True)
    assert in_order(part.rows(halves=True)).equals(in_order(expected))
    with pytest.raises(ValueError, match="serve only to convert"):
        part.report()
    with pytest.raises(trace_convert.TraceError, match="not of these files: rank 0"):
        trace_convert.dask.open(logs, saved_clocks=tmp_path / "run.clocks")
