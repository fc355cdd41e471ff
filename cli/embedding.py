"""Lets a Python caller lend a report command its store, and take its JSON."""

from __future__ import annotations

import sys
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from stallscope.store import Store


@dataclass(frozen=True)
class Caller:
    store: Store
    output: TextIO


# Not a redirection of standard output, which would catch what other threads print.
caller: ContextVar[Caller | None] = ContextVar("caller", default=None)


def json_stream() -> TextIO:
    return found.output if (found := caller.get()) else sys.stdout
