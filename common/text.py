"""Names as harmless text. Any user of a traced host chooses them, and root's terminal shows them."""

from __future__ import annotations

import difflib
import os
import shlex
import sys
from collections.abc import Iterable


def plain(text: str) -> str:
    """The text on one line, with control and invisible characters spelt out (`\\n`, `\\x1b`)."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shell_word(word: str) -> str:
    """Printable, and exact in bash, zsh and ksh."""
    if word.isprintable():
        return shlex.quote(word)
    pieces = (
        c if c.isprintable() and c not in "'\\" else "".join(f"\\x{byte:02x}" for byte in os.fsencode(c))
        for c in word
    )
    return "$'" + "".join(pieces).replace("\\x0a", "\\n") + "'"


def say(message: str) -> None:
    """A line on standard error."""
    print(plain(message), file=sys.stderr, flush=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"warning: {warning}")


def nearest(word: str, known: Iterable[str]) -> str:
    """A question that offers the known names most like the word; empty if none is close."""
    names = sorted(set(known))
    core = word.strip("*?").lower()
    close = [name for name in names if core and core in name.lower()]
    close += difflib.get_close_matches(word, names)
    offered = [f"'{plain(name)}'" for name in dict.fromkeys(close)][:3]
    return f"Did you mean {' or '.join(offered)}?" if offered else ""


def listed(names: Iterable[str], limit: int = 3) -> str:
    """`a, b, c and 5 more`."""
    items = [plain(name) for name in names]
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
