from collections.abc import Sequence
from os import PathLike
from typing import Literal, final

__all__ = ["VERSION", "Run", "SavedClocks", "Table"]

_Path = str | PathLike[str]

VERSION: str

@final
class SavedClocks:
    def __new__(cls, path: _Path) -> SavedClocks: ...
    def event_counts(self) -> list[tuple[int, int]]: ...

@final
class Table:
    def columns(self) -> list[str]: ...
    def schema(self) -> object: ...
    def stream(self) -> object: ...

@final
class Run:
    def __new__(
        cls,
        paths: Sequence[_Path],
        repairs: bool,
        saved: SavedClocks | None,
        ranks: Sequence[int] | None,
        threads: int | None,
        temp_dir: _Path | None,
        mmap: bool,
    ) -> Run: ...
    def select(
        self, ranks: Sequence[int] | None, start: float | None, end: float | None
    ) -> Run: ...
    def ranks(self) -> list[int]: ...
    def origin(self) -> float: ...
    def describe_clocks(self) -> str: ...
    def table(
        self,
        rows: Literal["rows", "states", "messages", "events", "waits"],
        waits: bool,
        halves: bool,
    ) -> Table: ...
    def info(self) -> bytes: ...
    def report(self, verbose: bool) -> list[bytes]: ...
    def export(
        self,
        path: _Path,
        waits: bool,
        halves: bool,
        overview: bool,
        include: Sequence[str],
        exclude: Sequence[str],
        min_duration: float,
    ) -> None: ...
    def save_clocks(self, path: _Path) -> None: ...
