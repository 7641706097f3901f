"""A run as Dask data frames, of which each partition reads the files of a few ranks.

>>> trace_convert.open("logs/").save_clocks("run.clocks")
>>> trace_convert.dask.open("logs/", saved_clocks="run.clocks").messages()

The workers need this package, and must see the files under the same absolute paths.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

import dask.dataframe as dd
import pyarrow as pa

from . import _run
from ._table import to_pandas

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["PartitionedRun", "open"]

_Rows = Literal["states", "events", "halves"]


def open(
    inputs: _run.Inputs, *, saved_clocks: _run.Path, events_per_partition: int = 2_000_000
) -> PartitionedRun:
    """Shares out the ranks of a run whose clocks have been saved.

    Args:
        inputs: The files or folders that the clocks were fitted to.
        saved_clocks: A file from `Run.save_clocks` or `trace-convert clocks`.
        events_per_partition: The most records that a partition reads, unless one rank has more.
    """
    paths = [os.path.abspath(path) for path in _run.path_list(inputs)]
    counts = _run.read_clocks(saved_clocks).event_counts()
    groups = _group(counts, events_per_partition)
    return PartitionedRun(paths, os.path.abspath(saved_clocks), groups)


class PartitionedRun:
    """The tables of `trace_convert.Run`, with the same rows in another order. `open` makes it."""

    def __init__(self, paths: list[str], saved_clocks: str, groups: list[list[int]]) -> None:
        self._paths, self._saved_clocks, self._groups = paths, saved_clocks, groups
        # One rank gives the columns, and shows at once if the clocks are those of another run.
        self._sample = _run.open(paths, saved_clocks=saved_clocks, ranks=groups[0][:1])
        # Clocks that are saved anew under the same name must not find the results of the old ones.
        self._version = os.stat(saved_clocks).st_mtime_ns

    def states(self) -> dd.DataFrame:
        """The states."""
        return self._frame("states")

    def events(self) -> dd.DataFrame:
        """The events that take no time, and the values of counters."""
        return self._frame("events")

    def messages(self, *, halves: bool = False) -> dd.DataFrame:
        """The messages, and the sends and receives that have no partner.

        Joining the halves shuffles them among the workers, which `halves` spares.
        """
        frame = self._frame("halves")
        if halves:
            return frame
        joined: dd.DataFrame = frame.shuffle("message_key").map_partitions(
            _join, meta=self._meta("halves").drop(columns="message_key")
        )
        return joined

    def _frame(self, rows: _Rows) -> dd.DataFrame:
        source = (self._paths, self._saved_clocks, rows, self._version)
        frame: dd.DataFrame = dd.from_map(
            _read, self._groups, args=source, meta=self._meta(rows), label=f"trace-{rows}"
        )
        return frame

    def _meta(self, rows: _Rows) -> pd.DataFrame:
        return _plain_frame(pa.schema(_table(self._sample, rows)).empty_table())


def _group(counts: Iterable[tuple[int, int]], most_events: int) -> list[list[int]]:
    """Neighbouring ranks, in groups of up to `most_events`."""
    groups: list[list[int]] = []
    room = 0
    for rank, events in counts:
        if not groups or events > room:
            groups.append([])
            room = most_events
        groups[-1].append(rank)
        room -= events
    return groups


def _table(run: _run.Run, rows: _Rows) -> object:
    if rows == "halves":
        return run.messages(halves=True)
    return run.states() if rows == "states" else run.events()


def _read(
    ranks: list[int], paths: list[str], saved_clocks: str, rows: _Rows, _version: int
) -> pd.DataFrame:
    # Dask decides how many partitions are read at once.
    run = _run.open(paths, saved_clocks=saved_clocks, ranks=ranks, threads=1)
    return _plain_frame(pa.table(_table(run, rows)))


def _plain_frame(table: pa.Table) -> pd.DataFrame:
    """Names become strings, since each partition would have categories of its own."""
    fields = [
        field.with_type(pa.string()) if pa.types.is_dictionary(field.type) else field
        for field in table.schema
    ]
    return to_pandas(table.cast(pa.schema(fields)))


def _join(halves: pd.DataFrame) -> pd.DataFrame:
    """Makes whole messages of the halves in a partition, which has both of any that belong together."""
    halves = halves.reset_index(drop=True)
    is_send = halves["kind"] == "send"
    keys = halves.pop("message_key").dropna()
    pairs = (keys[is_send].rename_axis("send").reset_index()).merge(
        keys[~is_send].rename_axis("receive").reset_index(), on="message_key"
    )
    sends, receives = pairs["send"].to_numpy(), pairs["receive"].to_numpy()

    # A half's own time is its `end_s`. A persistent send that was logged after it had arrived
    # counts from its `start_s`, which is when its call began.
    sent, arrived = halves["end_s"].to_numpy()[sends], halves["end_s"].to_numpy()[receives]
    late = sends[arrived < sent]
    start = halves["end_s"].copy()
    start.iloc[late] = halves["start_s"].to_numpy()[late]

    halves["kind"], halves["start_s"] = "unmatched_" + halves["kind"], start
    halves.loc[sends, "kind"] = "message"
    halves.loc[sends, "end_s"] = arrived
    halves.loc[sends, "peer_thread"] = halves["thread"].array[receives]
    halves.loc[sends, "receive_call_id"] = halves["receive_call_id"].array[receives]
    halves["duration_s"] = halves["end_s"] - halves["start_s"]
    return halves.drop(index=receives)
