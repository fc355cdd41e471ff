"""One line on the terminal that says what a slow report is doing. There is one, as there is one terminal."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from math import ceil

from stallscope.common.text import counted, plain

QUIET_FOR_S = 2.0
# No more often than a collector wakes by itself, so that --live's trace is not disturbed.
_REDRAW_S = 1.0


class _Indicator:
    def __init__(self) -> None:
        self.step: tuple[str, float | None] = ("Starting", None)
        self.queries = 0
        self._began = time.monotonic()
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._run, name="progress", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def end(self) -> None:
        self._ended.set()
        self._thread.join()

    def _text(self) -> str:
        (what, ends), now = self.step, time.monotonic()
        parts = [f"{now - self._began:.0f} s so far"]
        if ends is not None:
            parts.insert(0, f"{max(0, ceil(ends - now))} s left")
        if self.queries:
            parts.append(f"{counted(self.queries, 'query', 'queries')} done")
        return f"{plain(what)} ({', '.join(parts)})"

    def _run(self) -> None:
        if self._ended.wait(QUIET_FOR_S) or _in_background():
            return
        with suppress(OSError), _line() as draw:  # the terminal may hang up
            draw(self._text())
            while not self._ended.wait(_REDRAW_S) and not _in_background():
                draw(self._text())


_current: _Indicator | None = None


@contextmanager
def shown(*, preload: bool = False) -> Iterator[None]:
    """Shows the line if the block is slow, and erases it. What else goes to `sys.stderr` appears above it.

    With `preload`, what draws it is imported now, and not in the middle of a trace.
    """
    global _current
    if not sys.stderr.isatty():
        yield
        return
    if preload:
        import rich.live  # noqa: F401
    indicator = _Indicator()
    indicator.start()
    try:
        _current = indicator
        yield
    finally:
        _current = None
        indicator.end()


def is_on() -> bool:
    return _current is not None


def doing(what: str, for_s: float | None = None) -> None:
    """Names the step that begins. One whose length is known is counted down."""
    if indicator := _current:
        indicator.step = what, None if for_s is None else time.monotonic() + for_s


def query_done() -> None:
    if indicator := _current:
        indicator.queries += 1


def erase() -> None:
    """Ends the line before its block does."""
    if indicator := _current:
        indicator.end()


@contextmanager
def _line() -> Iterator[Callable[[str], None]]:
    from rich.console import Console  # most reports are over before they need it
    from rich.live import Live
    from rich.text import Text

    console = Console(file=sys.stderr, soft_wrap=True, markup=False, emoji=False, highlight=False)
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        console.show_cursor()  # or Ctrl-Z and SIGTERM would leave it hidden
        yield lambda text: live.update(Text(text, no_wrap=True, overflow="ellipsis"), refresh=True)


def _in_background() -> bool:
    """The line would then overwrite the shell's prompt."""
    try:
        return os.tcgetpgrp(2) != os.getpgrp()
    except OSError:  # not this session's terminal
        return False
