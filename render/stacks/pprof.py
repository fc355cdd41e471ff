"""pprof's profile.proto, gzipped. It has two values for each stack: switches, and time off the CPU."""

import gzip
from collections.abc import Iterable
from datetime import UTC

from stallscope.analysis.stacks.result import Stacks
from stallscope.common import times
from stallscope.render.page import Page
from stallscope.render.stacks.folded import paths

_LABELS = ("state", "syscall", "reason")


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _message(*fields: tuple[int, int | bytes]) -> bytes:
    return b"".join(
        _varint(tag << 3) + _varint(value)
        if isinstance(value, int)
        else _varint(tag << 3 | 2) + _varint(len(value)) + value
        for tag, value in fields
    )


def _packed(numbers: Iterable[int]) -> bytes:
    return b"".join(map(_varint, numbers))


def write(page: Page, result: Stacks) -> None:
    texts, functions = {"": 0}, dict[str, int]()

    def text(word: str) -> int:
        return texts.setdefault(word, len(texts))

    fields: list[tuple[int, int | bytes]] = [
        (1, _message((1, text(kind)), (2, text(unit))))
        for kind, unit in (("switches", "count"), ("off_cpu", "nanoseconds"))
    ]
    for path, row in paths(result):
        places = (functions.setdefault(frame, len(functions) + 1) for frame in reversed(path))
        labels = [(3, _message((1, text(key)), (2, text(row[key])))) for key in _LABELS if row.get(key)]
        fields.append(
            (2, _message((1, _packed(places)), (2, _packed([row["count"], row["off_cpu_ns"]])), *labels))
        )
    # A location and its function have the same id. With no system name, pprof leaves the name as it is.
    fields += [(4, _message((1, number), (4, _message((1, number))))) for number in functions.values()]
    fields += [(5, _message((1, number), (2, text(name)))) for name, number in functions.items()]
    fields += [(9, times.parse_time(result.range["since"], UTC, 0)), (10, result.range["duration_ns"])]
    fields += [(13, text(warning)) for warning in result.warnings]
    fields.append((14, text("switches" if result.order == "count" else "off_cpu")))
    fields += [(6, word.encode(errors="backslashreplace")) for word in texts]
    page.stream.buffer.write(gzip.compress(_message(*fields), mtime=0))
