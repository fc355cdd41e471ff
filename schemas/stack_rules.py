"""The collector's --stacks option: which switches take a stack, and how many a second at most."""

from __future__ import annotations

import difflib
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

from stallscope.common.errors import UsageError
from stallscope.schemas.syscalls import MACHINES, syscall_names

DEFAULT_RATE, HIGHEST_RATE = 2000, 1_000_000  # stacks a second on each CPU
MOST_SYSCALLS = 15  # stacks.h has room for these and io_submit
SUBMIT_SYSCALLS = ("io_submit", "io_uring_enter")
STATES = ("blocked", "sleep", "preempted")
_ALIASES = {"default": ("blocked", "submit"), "all": STATES}
_GRAMMAR = (
    "Give a list of default, all, blocked, sleep, preempted, submit, SYSCALL, SYSCALL:STATE, user and rate=N"
)


@cache
def known_syscalls() -> frozenset[str]:
    """On any supported machine, so that one setting serves a mixed fleet."""
    return frozenset(name for machine in MACHINES for name in syscall_names(machine).values())


def nearest_names(name: str, known: Collection[str]) -> str:
    bare = name.lower().removeprefix("__x64_").removeprefix("__arm64_").removeprefix("sys_")
    close = [bare] if bare in known else difflib.get_close_matches(bare, sorted(known))
    return f"Did you mean {' or '.join(close)}?" if close else ""


@dataclass(frozen=True)
class Rules:
    states: frozenset[str]  # wherever the thread is
    calls: frozenset[tuple[str, str]]  # a system call and a state
    submit: bool
    rate: int
    user: bool = False  # whether the user stack is taken too

    @classmethod
    def parse(cls, text: str) -> Rules:
        states: set[str] = set()
        calls: set[tuple[str, str]] = set()
        submit, rate = False, DEFAULT_RATE
        words = text.replace(",", " ").split()
        if not words:
            raise UsageError("--stacks is empty", _GRAMMAR)
        if all(word.startswith("rate=") or word == "user" for word in words):
            words.append("default")
        for word in (meant for typed in words for meant in _ALIASES.get(typed, (typed,))):
            if word.startswith("rate="):
                rate = _rate(word)
            elif word == "submit":
                submit = True
            elif word in STATES:
                states.add(word)
            elif word != "user":
                calls.update(_call(word))
        if len({name for name, _ in calls}) > MOST_SYSCALLS:
            raise UsageError(
                f"--stacks names more than {MOST_SYSCALLS} system calls", "Name fewer, or a state instead"
            )
        return cls(frozenset(states), frozenset(calls), submit, rate, "user" in words)

    def __str__(self) -> str:
        """What `parse` reads, with no aliases: stored rows must keep their meaning if a default changes."""
        words = [state for state in STATES if state in self.states] + ["submit"] * self.submit
        for name in sorted({name for name, _ in self.calls}):
            states = [state for state in STATES if (name, state) in self.calls]
            words += [name] if len(states) == len(STATES) else [f"{name}:{state}" for state in states]
        return ",".join([*words, *["user"] * self.user, f"rate={self.rate}"])

    def covers(self, syscall: str, state: str) -> bool:
        """Whether such switches take a stack; for io_uring_enter, at least those that submit."""
        submits = self.submit and syscall in SUBMIT_SYSCALLS
        return state in self.states or (syscall, state) in self.calls or submits


def _rate(word: str) -> int:
    digits = word.removeprefix("rate=")
    if not (digits.isascii() and digits.isdigit() and len(digits) < 10 and 1 <= int(digits) <= HIGHEST_RATE):
        raise UsageError(
            f"--stacks {word!r} is not a rate", f"Give stacks a second for each CPU, from 1 to {HIGHEST_RATE}"
        )
    return int(digits)


def _call(word: str) -> list[tuple[str, str]]:
    name, colon, state = word.partition(":")
    if word in ("off", "none"):
        raise UsageError(f"--stacks has no rule {word!r}", "To take no stacks, leave stacks out of --probes")
    if name not in known_syscalls():
        hint = nearest_names(name, {*known_syscalls(), *STATES, *_ALIASES, "submit", "user"} - {name})
        raise UsageError(f"--stacks has no rule or system call {name!r}", hint or _GRAMMAR)
    if colon and state not in STATES:
        raise UsageError(f"--stacks has no state {state!r}", f"The states are {', '.join(STATES)}")
    return [(name, each) for each in ([state] if colon else STATES)]
