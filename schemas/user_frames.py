"""A user stack, and what it shows by the table in runtime_frames.txt."""

from __future__ import annotations

import enum
import re
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib import resources
from typing import NamedTuple

from stallscope.schemas.tables.stacks import FRAME_SEPARATOR

_FILE = re.compile(r"(.*?)\+0x[0-9a-f]+|\[[^]]*\]|")
_SOURCE_LINE = re.compile(r"\+0x[0-9a-f]+ (.+:[0-9]+)")
_UNNAMED = re.compile(r"\[.*\]$|.*\+0x[0-9a-f]+$")
_INNERMOST_BRACKETS = re.compile(r"(?<!operator)(?<!operator<)<[^<>]*>|(?<!operator)\([^()]*\)( const)?")
_OF_SCRIPTS = ("py::", "JS:", "LazyCompile:", "Function:")


class Meaning(enum.StrEnum):
    NONE = ""  # the program's own frame, or a stack that says nothing
    RUNTIME = "runtime"
    WORK = "work"
    NAP = "nap"
    LOCK = "lock"
    SAFEPOINT = "safepoint"


@cache
def rules() -> list[tuple[Meaning, str, str]]:
    lines = resources.files(__package__).joinpath("runtime_frames.txt").read_text().splitlines()
    rows = (re.split(r"  +", line) for line in lines if line and not line.startswith("#"))
    return [(Meaning(meaning), file, function) for meaning, file, function in rows]


@cache
def _glob(text: str) -> re.Pattern[str]:
    return re.compile(re.escape(text).replace(r"\*", ".*").replace(r"\|", "|"), re.DOTALL)


def bare_name(function: str) -> str:
    """Without its result, parameters and template arguments."""
    if function.startswith(_OF_SCRIPTS):
        return function
    name, count = function.replace("(anonymous namespace)::", ""), 1
    while count and ("::" in name or name.endswith(")")) and not name.startswith("<"):
        name, count = _INNERMOST_BRACKETS.subn("", name)
    return (name if name == function or "operator " in name else name.rpartition(" ")[2]) or function


@lru_cache(4096)
def _meaning(function: str, file: str) -> Meaning:
    name = bare_name(function)
    fitting = (
        meaning
        for meaning, files, names in rules()
        if _glob(files).fullmatch(file) and _glob(names).fullmatch(name)
    )
    return next(fitting, Meaning.NONE)


def meaning_of(function: str, location: str) -> Meaning:
    found = _FILE.match(location)
    return _meaning(function, (found[1] or found[0]) if found else "")


def is_own(function: str, location: str) -> bool:
    """Whether it is the program's, and has a name."""
    return not meaning_of(function, location) and not _UNNAMED.match(function)


def with_line(function: str, location: str) -> str:
    line = _SOURCE_LINE.search(location)
    return f"{function} ({line[1]})" if line else function


class UserStack(NamedTuple):
    """Innermost first, as they are stored."""

    user_frames: str = ""
    user_locations: str = ""

    @classmethod
    def of(cls, frames: Iterable[Iterable[str]]) -> UserStack:
        return cls(*map(FRAME_SEPARATOR.join, zip(*frames, strict=True)))

    def __bool__(self) -> bool:
        return bool(self.user_frames)

    def frames(self) -> list[tuple[str, str]]:
        functions, locations = (text.split(FRAME_SEPARATOR) for text in self)
        return list(zip(functions, locations + [""] * len(functions), strict=False)) if self else []

    def fields(self, whose: str) -> dict[str, list[str] | None]:
        """As a report's result has them."""
        frames = self.frames()
        return {
            f"{whose}_frames": [function for function, _ in frames] or None,
            f"{whose}_locations": [location for _, location in frames] or None,
        }

    def shows(self) -> Meaning:
        found = set()
        for function, location in self.frames():
            if is_own(function, location):
                break
            found.add(meaning_of(function, location))
        return next(
            (each for each in (Meaning.SAFEPOINT, Meaning.WORK, Meaning.LOCK, Meaning.NAP) if each in found),
            Meaning.NONE,
        )

    def function(self) -> str:
        """The innermost that is the program's own and has a name; else empty."""
        return next((bare_name(frame[0]) for frame in self.frames() if is_own(*frame)), "")
