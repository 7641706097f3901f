"""The report, as data, as text and as a page."""

from __future__ import annotations

import html
from typing import Any


class Report(dict[str, Any]):
    """The keys of `trace-convert report --json`. It prints as text, and a notebook shows its page."""

    __module__ = "trace_convert"

    html: str
    """The page that `trace-convert report -o run.html` writes."""

    def __init__(self, keys: dict[str, Any], text: str, page: str) -> None:
        super().__init__(keys)
        self._text, self.html = text, page

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        # A frame keeps the page's style and the notebook's apart.
        return (
            f'<iframe sandbox title="MPI report" srcdoc="{html.escape(self.html)}" '
            'style="width: 100%; height: 48em; border: 0; resize: vertical"></iframe>'
        )
