"""Opening a run, and all that can be taken from it."""

from __future__ import annotations

import functools
import json
import operator
import os
from collections.abc import Iterable
from typing import Any, Literal, Union

from . import _native
from ._report import Report
from ._table import Table

Path = Union[str, "os.PathLike[str]"]
Inputs = Union[Path, Iterable[Path]]


def open(
    inputs: Inputs,
    *,
    clock: Literal["auto", "recorded"] = "auto",
    saved_clocks: Path | None = None,
    ranks: Iterable[int] | None = None,
    threads: int | None = None,
    temp_dir: Path | None = None,
    mmap: bool = True,
) -> Run:
    """Opens the files of one run, in any format, and repairs their clocks.

    Args:
        inputs: A file, a folder of per-rank logs, or several of those.
        clock: With "recorded", only the shifts that the files record are applied.
        saved_clocks: A file from `Run.save_clocks`, which is applied in place of a repair.
        ranks: The ranks to keep. With saved clocks, only their CLOG2 files are read.
        threads: How many may work at once, by default up to four.
        temp_dir: The folder for unnamed scratch files.
        mmap: Whether the files are mapped, and so must not change while the run is in use. If not,
            they are read into memory.

    Raises:
        OSError: A file cannot be read.
        TraceError: The files are no trace, or not those of one run.
    """
    if clock not in ("auto", "recorded"):
        raise ValueError(f'clock is "auto" or "recorded", and not {clock!r}')
    if saved_clocks is not None and clock != "auto":
        raise ValueError("saved clocks take the place of `clock`; give one of the two")
    saved = None if saved_clocks is None else read_clocks(saved_clocks)
    kept = None if ranks is None else _rank_list(ranks)
    native = _native.Run(path_list(inputs), clock == "auto", saved, kept, threads, temp_dir, mmap)
    return Run(native, kept, None, None)


class Run:
    """A trace with its clocks repaired, or some ranks and time of one. `open` makes it."""

    __module__ = "trace_convert"

    def __init__(
        self, native: _native.Run, ranks: list[int] | None, start: float | None, end: float | None
    ) -> None:
        self._native, self._ranks, self._start, self._end = native, ranks, start, end

    @property
    def ranks(self) -> list[int]:
        """The world ranks that are kept and have a log."""
        return self._native.ranks()

    @property
    def origin_s(self) -> float:
        """The time in the tables of the whole run's first record, from which `select` counts."""
        return self._native.origin()

    def select(
        self,
        *,
        ranks: Iterable[int] | None = None,
        start: float | None = None,
        end: float | None = None,
    ) -> Run:
        """Keeps some of the ranks, and the time from `start` to `end` in seconds after `origin_s`.

        It reads nothing, and the times stay those of the whole run. States are clipped to the window.
        """
        kept = self._ranks if ranks is None else _rank_list(ranks)
        if kept is not None and self._ranks is not None:
            kept = sorted(set(kept) & set(self._ranks))
        start = max((it for it in (start, self._start) if it is not None), default=None)
        end = min((it for it in (end, self._end) if it is not None), default=None)
        return Run(self._native.select(kept, start, end), kept, start, end)

    def states(self, *, waits: bool = False) -> Table:
        """The states. With `waits`, each MPI call has its waiting time and the cause."""
        return Table(self._native.table("states", waits, False))

    def messages(self, *, halves: bool = False) -> Table:
        """The messages, and the sends and receives that have no partner, as `kind` says.

        With `halves`, each send and each receive has a row, and the two share a `message_key`.
        """
        return Table(self._native.table("messages", False, halves))

    def events(self) -> Table:
        """The events that take no time, and the values of counters, as `kind` says."""
        return Table(self._native.table("events", False, False))

    def rows(self, *, waits: bool = False, halves: bool = False) -> Table:
        """The states, messages and events together, as the CSV has them, in one pass."""
        return Table(self._native.table("rows", waits, halves))

    def waits(self) -> Table:
        """Each stretch in which a thread waited for another rank, with its pattern and its cause."""
        return Table(self._native.table("waits", False, False))

    def info(self) -> dict[str, Any]:
        """The keys of `trace-convert info --json`: counts, damage, clocks and why a job hangs."""
        keys: dict[str, Any] = json.loads(self._native.info())
        return keys

    def report(self, *, verbose: bool = False) -> Report:
        """Where the time went, and who waited for whom. `verbose` lengthens the text and the page."""
        keys, text, page = self._native.report(verbose)
        return Report(json.loads(keys), text.decode(), page.decode())

    def export(
        self,
        path: Path,
        *,
        waits: bool = False,
        halves: bool = False,
        overview: bool = False,
        include: str | Iterable[str] = (),
        exclude: str | Iterable[str] = (),
        min_duration: float = 0.0,
    ) -> None:
        """Writes the format that the extension names, with the options of `trace-convert convert`.

        The file appears whole or not at all, and never replaces an input or the log of a rank.
        """
        if not min_duration >= 0:
            raise ValueError(f"min_duration is a number of seconds, and not {min_duration!r}")
        kept, dropped = ([it] if isinstance(it, str) else list(it) for it in (include, exclude))
        self._native.export(path, waits, halves, overview, kept, dropped, min_duration)

    def save_clocks(self, path: Path) -> None:
        """Writes the clocks of the whole run, for `open` and `trace_convert.dask` to apply elsewhere."""
        self._native.save_clocks(path)

    def __repr__(self) -> str:
        return f"<trace_convert.Run, ranks: {len(self.ranks)}; {self._native.describe_clocks()}>"


def path_list(inputs: Inputs) -> list[Path]:
    """One path or several, as a list."""
    return [inputs] if isinstance(inputs, (str, os.PathLike)) else list(inputs)


def read_clocks(path: Path) -> _native.SavedClocks:
    """Reads saved clocks, once for all the parts of a run that a worker opens in turn."""
    status = os.stat(path)
    return _read_clocks(os.path.abspath(path), (status.st_ino, status.st_size, status.st_mtime_ns))


@functools.lru_cache(maxsize=1)
def _read_clocks(path: str, _version: tuple[int, int, int]) -> _native.SavedClocks:
    return _native.SavedClocks(path)


def _rank_list(ranks: Iterable[int]) -> list[int]:
    numbers = sorted({operator.index(rank) for rank in ranks})
    if numbers and not 0 <= numbers[0] <= numbers[-1] < 2**32:
        raise ValueError(f"ranks count from 0, and these go from {numbers[0]} to {numbers[-1]}")
    return numbers
