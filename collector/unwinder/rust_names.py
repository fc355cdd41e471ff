"""The path in a symbol of Rust's second mangling scheme, `_R...`, without its generic arguments."""

from __future__ import annotations

import re
import string

_DIGITS = string.digits + string.ascii_lowercase + string.ascii_uppercase
_NUMBER, _LENGTH = re.compile(r"([0-9a-zA-Z]{0,12})_"), re.compile(r"u?(0|[1-9][0-9]{0,5})_?")
_CONSTANT = re.compile(r"p|[a-z]n?[0-9a-f]*_")
_MOST_STEPS = 2000


def rust_path(symbol: str) -> str | None:
    try:
        return _Reader(symbol.removeprefix("_R")).path()
    except (ValueError, IndexError, RecursionError):
        return None


class _Reader:
    def __init__(self, text: str) -> None:
        self._text, self._at, self._steps = text, 0, 0

    def _next(self) -> str:
        self._at, self._steps = self._at + 1, self._steps + 1
        if self._steps > _MOST_STEPS:  # references back can go round, or multiply
            raise ValueError
        return self._text[self._at - 1]

    def _takes(self, letter: str) -> bool:
        return self._text[self._at : self._at + 1] == letter and bool(self._next())

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str]:
        if not (found := pattern.match(self._text, self._at)):
            raise ValueError
        self._at = found.end()
        return found

    def _number(self) -> int:
        digits = self._match(_NUMBER)[1]
        return bool(digits) + sum(
            _DIGITS.index(digit) * int(62**at) for at, digit in enumerate(reversed(digits))
        )

    def _skip_number_after(self, letter: str) -> None:
        if self._takes(letter):
            self._number()

    def _name(self) -> str:
        self._skip_number_after("s")
        length = int(self._match(_LENGTH)[1])
        self._at += length
        return self._text[self._at - length : self._at]

    def path(self) -> str:
        """Or a type, of which only a path has a name here."""
        match letter := self._next():
            case "C":
                return self._name()
            case "N":
                is_closure, outer, name = self._next() == "C", self.path(), self._name()
                return f"{outer}::{'{{closure}}' if is_closure else name}" if name or is_closure else outer
            case "M" | "X" | "Y":
                if letter != "Y":  # where the impl block is
                    self._skip_number_after("s")
                    self.path()
                own, trait = self.path(), self.path() if letter != "M" else ""
                return own or trait
            case "I":
                generic = self.path()
                self._skip_list()
                return generic
            case "B":
                back, after = self._number(), self._at
                self._at = back
                found, self._at = self.path(), after
                return found
            case "R" | "Q" | "P" | "O" | "S":
                self._skip_number_after("L")
                return self.path()
        self._skip_type(letter)
        return ""

    def _skip_type(self, letter: str) -> None:
        if letter == "A":
            self.path()
            self._skip_constant()
        elif letter == "T":
            self._skip_list()
        elif letter == "F":
            self._skip_number_after("G")
            self._takes("U")
            if self._takes("K") and not self._takes("C"):
                self._name()
            self._skip_list()
            self.path()
        elif letter == "D":
            self._skip_number_after("G")
            while not self._takes("E"):
                self.path()
                while self._takes("p"):
                    self._name()
                    self.path()
            self._skip_number_after("L")
        elif not letter.islower():
            raise ValueError

    def _skip_list(self) -> None:
        while not self._takes("E"):
            if self._takes("L"):
                self._number()
            elif self._takes("K"):
                self._skip_constant()
            else:
                self.path()

    def _skip_constant(self) -> None:
        self._match(_NUMBER if self._takes("B") else _CONSTANT)
