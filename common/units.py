"""Numbers as people read them: three significant digits and a unit."""

from __future__ import annotations

# Each unit's name, its length in nanoseconds, and the value from which the next one takes over.
_TIME_UNITS = (
    ("us", 10**3, 999.5),
    ("ms", 10**6, 999.5),
    ("s", 10**9, 120),
    ("min", 60 * 10**9, 120),
    ("h", 3600 * 10**9, 48),
)
_DAYS = ("d", 86400 * 10**9)


def _three_digits(value: float) -> str:
    return f"{value:.2f}" if value < 9.995 else f"{value:.1f}" if value < 99.95 else f"{value:.0f}"


def duration(ns: float) -> str:
    if ns < 0:
        return "-" + duration(-ns)
    if ns < 999.5:
        return f"{ns:.0f}ns" if ns else "0"
    unit, size = next(((unit, size) for unit, size, limit in _TIME_UNITS if ns < size * limit), _DAYS)
    return _three_digits(ns / size) + unit


def count(number: float) -> str:
    if number < 100_000:
        return f"{number:,.0f}"
    return _scaled(number, 1000, ("", "k", "M", "G", "T"))


def size(number: float) -> str:
    return f"{number:.0f}B" if number < 1000 else _scaled(number, 1024, ("B", "KB", "MB", "GB", "TB"))


def _scaled(number: float, step: int, units: tuple[str, ...]) -> str:
    power = 0
    while number >= 999.5 and power < len(units) - 1:
        number, power = number / step, power + 1
    return _three_digits(number) + units[power]


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}" if share < 0.9995 else f"{share:.0%}"


def fine_clock(iso_time: str) -> str:
    """As `clock`, to the microsecond."""
    fraction = iso_time[20:-6] if iso_time[19] == "." else ""
    return f"{clock(iso_time)}.{fraction[:6]:0<6}"


def clock(iso_time: str) -> str:
    """A report's ISO 8601 time without its fraction and offset; the header names the zone."""
    return iso_time[:19].replace("T", " ")
