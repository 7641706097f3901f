"""Marking the phases of a program in the recorder's log."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Callable


def _from_recorder(name: str) -> Callable[[bytes], object]:
    """A function of the recorder if `record` has preloaded that, or else one that does nothing."""
    try:
        function = ctypes.PyDLL(None)[name]
    except AttributeError:
        return lambda _: None
    function.argtypes, function.restype = [ctypes.c_char_p], None
    return function


_begin = _from_recorder("trace_record_begin")
_end = _from_recorder("trace_record_end")


class region(contextlib.ContextDecorator):  # noqa: N801
    """A state in the recorder's log, as a `with` block or a decorator.

    It does nothing in a program that is not being recorded. Regions may nest, and each must end on
    the thread that began it. The log keeps 31 bytes of the name.
    """

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError('a region needs a name, as in region("solve")')
        self._name = name.encode(errors="replace")

    def __enter__(self) -> None:
        _begin(self._name)

    def __exit__(self, *_: object) -> None:
        _end(self._name)
