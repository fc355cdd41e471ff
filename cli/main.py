"""The entry point: finds the command, runs it, and turns every expected failure into a message."""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from stallscope.cli import catalog
from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.version import __version__

INTERRUPTED = 130
PIPE_CLOSED = 141


def main() -> NoReturn:
    exit_with(lambda: _dispatch(sys.argv[1:]))


def exit_with(work: Callable[[], int]) -> NoReturn:
    _fill_closed_streams()
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a thread's name need not fit the terminal's encoding
            stream.reconfigure(errors="backslashreplace")
    sys.exit(_status_of(work))


def _fill_closed_streams() -> None:
    """Or the next file to be opened would take a closed one's number, and get what is written there."""
    for name, flags, mode in (
        ("stdin", os.O_RDONLY, "r"),
        ("stdout", os.O_RDONLY, "w"),
        ("stderr", os.O_WRONLY, "w"),
    ):
        if getattr(sys, name) is None:  # output is opened for reading, so that losing a result is an error
            setattr(sys, name, os.fdopen(os.open(os.devnull, flags), mode))


def run(arguments: Sequence[str]) -> int:
    """Runs one command line and returns its exit status."""
    return _status_of(lambda: _dispatch(list(arguments)))


def _status_of(work: Callable[[], int]) -> int:
    try:
        status = work()
        sys.stdout.flush()
        return status
    except StallscopeError as error:
        _explain(error)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        _discard_output()
        return PIPE_CLOSED
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        cause = f"{error.strerror or error}{where}"
        try:
            sys.stdout.flush()
        except OSError:
            _discard_output()
        if error.errno == errno.EBADF and sys.__stdout__ is None:
            cause = "Standard output is closed"
        _explain(StallscopeError(cause))
        return 1


def _discard_output() -> None:
    """Python flushes standard output once more as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _dispatch(arguments: list[str]) -> int:
    if instruction := os.environ.get(catalog.COMPLETION_VARIABLE):
        from stallscope.cli.completion import answer

        return answer(instruction)

    # --config belongs to each command, but people also put it first.
    leading = 2 if arguments[:1] == ["--config"] else int("".join(arguments[:1]).startswith("--config="))
    name, *rest = arguments[leading:] or [""]
    if name == "--version":
        print(f"stallscope {__version__}")
        return 0
    if name in ("", "-h", "--help"):
        print(catalog.overview(), file=sys.stdout if name else sys.stderr)
        return 0 if name else 2

    if name != "record":  # whose command inherits the environment
        # numpy would start a spinning thread for each CPU; `collect` drops privileges thread by thread.
        os.environ["OPENBLAS_NUM_THREADS"] = "1"

    from stallscope.cli.invoke import invoke  # typer alone takes longer to import than --help may

    return invoke(name, [*arguments[:leading], *rest])


def _explain(error: StallscopeError) -> None:
    from stallscope.common.text import plain

    for label, message in (("error", error.cause), ("fix", error.fix)):
        if message:
            print(f"{label}: " + "\n".join(map(plain, message.split("\n"))), file=sys.stderr)
