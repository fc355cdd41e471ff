"""A request for a capture and a host's answers to it, as they travel through the broker: JSON objects.

A reader ignores fields that it does not know, so that a fleet can run mixed versions.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from stallscope.common.errors import UsageError

RECORDER_SPAN_NS = 30 * 10**9
LONGEST_LAST_NS = 3600 * 10**9
LONGEST_NEXT_NS = 600 * 10**9
MOST_PATTERNS = 1000
_LONGEST_TEXT = 300
_LARGEST_MESSAGE = 500_000

# A capture's cause is one of these two, or a trigger's.
REQUEST, PEER = "request", "peer"
STARTED, SHIPPED, REFUSED = "started", "shipped", "refused"


def new_id() -> str:
    return os.urandom(5).hex()


@dataclass(frozen=True)
class Request:
    """Its times are relative to its arrival, so a host with a wrong clock still ships the right span."""

    hosts: Sequence[str] = ()  # globs; none is every host
    last_ns: int = RECORDER_SPAN_NS
    next_ns: int = 0
    peer_of: str = ""  # the host whose RDS stall this follows from, if the aggregator asks
    id: str = field(default_factory=new_id)

    def __post_init__(self) -> None:
        if not _is_number(self.last_ns, LONGEST_LAST_NS) or not _is_number(self.next_ns, LONGEST_NEXT_NS):
            raise UsageError("The span is out of range", "Give --last up to 1h, and --next up to 10min")
        if not self.last_ns and not self.next_ns:
            raise UsageError("The span is empty", "Give --last or --next a length")
        listed = isinstance(self.hosts, list | tuple) and len(self.hosts) <= MOST_PATTERNS
        if not listed or not all(map(_is_text, [*self.hosts, self.peer_of])):
            raise UsageError(
                "A host pattern is not printable, or is over the limits",
                f"Give --host at most {MOST_PATTERNS:,} times, with up to {_LONGEST_TEXT} characters each",
            )
        if not (isinstance(self.id, str) and re.fullmatch("[0-9a-f]{1,32}", self.id)):
            raise UsageError("The capture's id is not hexadecimal")

    def concerns(self, host: str) -> bool:
        return not self.hosts or any(matches(host, pattern) for pattern in self.hosts)

    def encode(self) -> bytes:
        return json.dumps(vars(self), ensure_ascii=False).encode()

    @classmethod
    def decode(cls, payload: bytes) -> Request | None:
        try:
            return cls(**_fields(payload, cls))
        except (UsageError, ValueError):
            return None


@dataclass(frozen=True)
class Answer:
    """A host says `started` at once and `shipped` when the detail is in its spool; or else `refused`."""

    host: str
    state: str
    since: int = 0  # UTC nanoseconds, by the host's clock
    until: int = 0
    missing_ns: int = 0
    reason: str = ""

    def encode(self) -> bytes:
        return json.dumps(vars(self)).encode()

    @classmethod
    def decode(cls, payload: bytes) -> Answer | None:
        try:
            answer = cls(**_fields(payload, cls))
        except ValueError:
            return None
        valid = (
            answer.state in (STARTED, SHIPPED, REFUSED)
            and all(map(_is_text, (answer.host, answer.reason)))
            and all(_is_number(ns, 2**62) for ns in (answer.since, answer.until, answer.missing_ns))
        )
        return answer if valid and answer.host and answer.since <= answer.until else None


def matches(host: str, pattern: str) -> bool:
    return host == pattern or fnmatchcase(host, pattern)


def _fields(payload: bytes, kind: type[Request | Answer]) -> dict[str, Any]:
    if len(payload) > _LARGEST_MESSAGE:
        raise ValueError("too large")
    try:
        given = json.loads(payload)
        return {name: given[name] for name in kind.__dataclass_fields__}
    except (LookupError, TypeError, RecursionError) as error:
        raise ValueError("not such a message") from error


def _is_number(value: object, most: int) -> bool:
    return type(value) is int and 0 <= value <= most


def _is_text(value: object) -> bool:
    return isinstance(value, str) and value.isprintable() and len(value) <= _LONGEST_TEXT
