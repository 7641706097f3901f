"""MPI traces as tables, with their clocks repaired.

>>> run = trace_convert.open("logs/")
>>> polars.DataFrame(run.states())

`trace_convert.dask` shares a run out among the workers of a cluster.
"""

from ._native import VERSION as __version__  # noqa: N811
from ._problems import DamageWarning, TraceError, TraceWarning
from ._region import region
from ._report import Report
from ._run import Run, open
from ._table import Table

__all__ = [
    "DamageWarning",
    "Report",
    "Run",
    "Table",
    "TraceError",
    "TraceWarning",
    "__version__",
    "open",
    "region",
]
