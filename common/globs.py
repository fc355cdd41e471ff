"""Shell-style patterns (`*`, `?`, `[a-c]`, `[!a-c]`) as regular expressions for ClickHouse."""

from __future__ import annotations

import re
import string
from collections.abc import Iterable

_PIECE = re.compile(r"\[(!?+)(.[^]]*)\]|.", re.DOTALL)
_MEMBER = re.compile(r"(.)(?:-(.))?", re.DOTALL)


def is_glob(pattern: str) -> bool:
    return any(special in pattern for special in "*?[")


def to_regex(patterns: Iterable[str]) -> str:
    """Matches a whole name that fits any of the patterns or equals one, as a thread named `[x]` does."""
    choices = [form for pattern in patterns for form in (_translated(pattern), _literal(pattern))]
    return f"(?s)^(?:{'|'.join(dict.fromkeys(choices))})$"


def _translated(pattern: str) -> str:
    pieces = []
    for piece in _PIECE.finditer(pattern):
        if piece[2] is None:
            pieces.append({"*": ".*", "?": "."}.get(piece[0]) or _literal(piece[0]))
            continue
        spans = [(low, high or low) for low, high in _MEMBER.findall(piece[2])]
        members = "".join(f"{_literal(low)}-{_literal(high)}" for low, high in spans if low <= high)
        if members:
            pieces.append(f"[{'^' if piece[1] else ''}{members}]")
        else:  # only backward ranges, which hold nothing
            pieces.append("." if piece[1] else r"[^\s\S]")
    return "".join(pieces)


def _literal(text: str) -> str:
    # Not as \xHH: older ClickHouse takes the digits for text that every match must hold.
    return "".join(f"\\{c}" if c in string.punctuation and c != "_" else c for c in text)
