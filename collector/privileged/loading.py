"""Runs the loader, as often as it takes to leave out only the probes that are at fault."""

from __future__ import annotations

import os
import socket
import sys
from typing import NamedTuple

from . import channel
from .spec import Descriptors, Loaded, ProbeSpec, Refusal, Refused, still_wanted

BCC_PYTHON_VARIABLE = "STALLSCOPE_BCC_PYTHON"
_PYTHONS = ("/usr/bin/python3", "/usr/libexec/platform-python", sys.executable)


class _Attempt(NamedTuple):
    loaded: Loaded
    descriptors: Descriptors
    failure: Refusal | None  # of the whole unit


def launch_arguments(python: str, module: str, descriptor: int, *flags: str) -> list[str]:
    """Runs `main(descriptor)` of a module in this package without the rest of stallscope."""
    parent = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    code = (
        f"import sys; sys.path.append({parent!r}); from privileged.{module} import main; main({descriptor})"
    )
    return [python, "-I", *flags, "-c", code]


def load_healthy(specs: list[ProbeSpec], maps: dict[str, int]) -> tuple[Loaded, Descriptors]:
    """Each spec comes after those that it requires."""
    attempt = _attempt(specs, maps)
    refused = attempt.loaded["refused"]
    if attempt.failure and len(still_wanted(specs, refused)) > 1:
        _refuse_the_broken(specs, maps, refused)
        attempt = _attempt(still_wanted(specs, refused), maps)
        refused.update(attempt.loaded["refused"])
    if attempt.failure:
        refused.update({spec["name"]: attempt.failure for spec in still_wanted(specs, refused)})
    attempt.loaded["refused"] = refused
    return attempt.loaded, attempt.descriptors


def _refuse_the_broken(specs: list[ProbeSpec], maps: dict[str, int], refused: dict[str, Refusal]) -> None:
    """Adds the probes to the unit one by one, each time in a new process, since LLVM can end one.

    Where a unit fails does not say who broke it: one probe's header may hook into another's program.
    """
    for count, spec in enumerate(specs, 1):
        if spec in (unit := still_wanted(specs[:count], refused)):
            trial = _attempt(unit, maps)
            for descriptor in trial.descriptors.values():
                os.close(descriptor)
            refused.update(trial.loaded["refused"])
            if trial.failure:
                refused.setdefault(spec["name"], trial.failure)


def _attempt(specs: list[ProbeSpec], maps: dict[str, int]) -> _Attempt:
    chosen = os.environ.get(BCC_PYTHON_VARIABLE)
    for python in (chosen,) if chosen else _PYTHONS:
        if attempt := _run_loader(python, specs, maps):
            return attempt
    raise Refused(
        "No Python here can import bcc",
        "Install the distribution's python3-bpfcc (Debian, Ubuntu) or python3-bcc (RHEL, "
        f"Oracle Linux), never PyPI's bcc, or set {BCC_PYTHON_VARIABLE} to the Python that has it",
    )


def _run_loader(python: str, specs: list[ProbeSpec], maps: dict[str, int]) -> _Attempt | None:
    """None if that Python is missing, or has no bcc."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.set_inheritable(True)
        try:
            pid = os.posix_spawnp(python, launch_arguments(python, "loader", theirs.fileno()), os.environ)
        except OSError:
            return None
        theirs.close()
        try:
            channel.send(ours, [specs, list(maps)], descriptors=list(maps.values()))
            answer, _, descriptors = channel.receive(ours)
        except (EOFError, OSError):
            died = f"The probe loader died under {python}", "It needs Python 3.9 and 200 MB"
            return _Attempt(Loaded(refused={}, skipped={}), {}, died)
        finally:
            os.waitpid(pid, 0)
    if not answer:
        return None
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    loaded, held_as, failure = answer
    return _Attempt(loaded, dict(zip(map(tuple, held_as), descriptors)), failure)
