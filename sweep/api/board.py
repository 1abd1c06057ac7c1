"""Where progress goes: standard error, or a notebook's cell."""

import sys
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.text import Text


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would end the user's program, and the training with it."""
        self.quiet = True


def _console() -> Console:
    """Users' text is never read as markup."""
    return _Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True, force_jupyter=False)


def note(text: str) -> None:
    _console().print(text)


class Board:
    """Lines that are redrawn in place. In a log or a pipe nothing can be, and `is_live` is false."""

    def __init__(self) -> None:
        self._console = _console()
        self._in_notebook = "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")
        self.is_live = self._in_notebook or self._console.is_terminal
        self.height = self._console.height
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._cell: Any = None

    def show(self, text: str) -> None:
        if not self._in_notebook:
            self._live.start()
            self._live.update(Text(text, no_wrap=True), refresh=True)
        elif self._cell:
            self._cell.update({"text/plain": text}, raw=True)
        else:
            self._cell = sys.modules["IPython.display"].display({"text/plain": text}, raw=True, display_id=True)

    def note(self, text: str) -> None:
        self._console.print(text)

    def close(self) -> None:
        if self._cell:
            self.show("")
        self._live.stop()
