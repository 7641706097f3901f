"""Rows as an Arrow stream."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import _native

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


class Table:
    """Rows for whatever takes an Arrow stream, such as `polars.DataFrame`, `pyarrow.table` or DuckDB.

    It holds no data. Each use reads the trace again, a batch at a time.
    """

    __module__ = "trace_convert"

    def __init__(self, native: _native.Table) -> None:
        self._native = native

    @property
    def columns(self) -> list[str]:
        """The names of the columns, in order."""
        return self._native.columns()

    def to_pandas(self) -> pd.DataFrame:
        """All of it as a data frame, with names as categories. It needs pandas and pyarrow."""
        import pyarrow as pa

        frame = to_pandas(pa.table(self))
        for name in frame.select_dtypes("category"):
            frame[name] = frame[name].cat.remove_unused_categories()
        return frame

    def __arrow_c_schema__(self) -> object:
        return self._native.schema()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._native.stream()

    def __repr__(self) -> str:
        return f"<trace_convert.Table of {', '.join(self.columns)}>"


def to_pandas(table: pa.Table) -> pd.DataFrame:
    """Converts to types that can be empty, so that no integer turns float and no cell is an object."""
    import pandas as pd
    import pyarrow as pa

    types = {
        pa.int32(): pd.Int32Dtype(),
        pa.int64(): pd.Int64Dtype(),
        pa.bool_(): pd.BooleanDtype(),
        pa.string(): pd.StringDtype("pyarrow"),
    }
    return table.to_pandas(types_mapper=types.get)
