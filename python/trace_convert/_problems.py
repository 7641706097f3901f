"""What is raised and what is warned of."""

from __future__ import annotations

import inspect
import warnings


class TraceError(Exception):
    """The files are no trace, do not belong together, or hold what an output cannot."""

    __module__ = "trace_convert"


class TraceWarning(UserWarning):
    """Something was left out, closed or guessed."""

    __module__ = "trace_convert"

    code: str
    """A name for its kind, such as `unmatched_sends`, which is the same in every release."""
    count: int
    """How often it happened."""


class DamageWarning(TraceWarning):
    """A file is damaged or a rank is missing, and the rest was read."""

    __module__ = "trace_convert"


def warn(text: str, code: str, count: int, is_damage: bool) -> None:
    """Issues one of the library's warnings, from the line that called into this package."""
    warning = DamageWarning(text) if is_damage else TraceWarning(text)
    warning.code, warning.count = code, count
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)
