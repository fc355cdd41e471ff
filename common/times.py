"""Durations, times and zones as people type them. Every result is in integer nanoseconds."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from fractions import Fraction
from zoneinfo import ZoneInfo

from stallscope.common.errors import UsageError

SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
# 2200-01-01: well inside what 64 bits of nanoseconds hold.
LATEST = 7_258_118_400 * SECOND
# The last day of 1999: a trace with no date is stored in the year 2000.
_PLAUSIBLE_FROM = 946_598_400 * SECOND
_PLAUSIBLE_AHEAD = 365 * DAY

# 2106. The index holds dates and minutes, which wrap round soon after.
_LAST_SQL_TIME = 4_291_747_200 * SECOND
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = {
    name: ns
    for names, ns in {
        "ns": 1,
        "us µs": 10**3,
        "ms": 10**6,
        "s sec secs second seconds": SECOND,
        "m min mins minute minutes": MINUTE,
        "h hr hrs hour hours": HOUR,
        "d day days": DAY,
        "w week weeks": 7 * DAY,
    }.items()
    for name in names.split()
}
_NUMBER = r"(?:[0-9]{1,20}(?:\.[0-9]{1,20})?|\.[0-9]{1,20})"
_TERM = re.compile(rf"({_NUMBER}) *([a-zµ]+) *")
_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_DAY_AND_CLOCK = re.compile(r"([a-z]+)? *(?:([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})(\.[0-9]{1,9})?)?)?")


def parse_duration(text: str) -> int:
    """`30s`, `1.5h` or `1h30m`. Only zero may come without a unit."""
    found = _duration(text.strip())
    if found is None:
        raise UsageError(
            f"{text!r} is not a duration", "Give a number and a unit, as in 500ms, 30s, 1h30m or 7d"
        )
    if found > LATEST:
        raise UsageError(f"The duration {text!r} is too long", "Give one under 200 years")
    return found


def _duration(text: str) -> int | None:
    if text == "0":
        return 0
    terms = _TERM.findall(text)
    if not terms or _TERM.sub("", text) or any(unit not in _UNITS for _, unit in terms):
        return None
    return round(sum(Fraction(number) * _UNITS[unit] for number, unit in terms))


def parse_zone(text: str | None) -> tzinfo:
    """An IANA name, `UTC`, an offset such as `+05:30`, or `local`."""
    if text is None or text == "local":
        return _local_zone()
    if text.upper() in ("UTC", "Z"):
        return UTC
    if offset := re.fullmatch(r"([+-])([01][0-9]|2[0-3])(?::?([0-5][0-9]))?", text):
        span = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(-span if offset[1] == "-" else span)
    try:
        return ZoneInfo(text)
    except (KeyError, ValueError, OSError) as error:
        raise UsageError(
            f"{text!r} is not a time zone",
            "Give a name such as UTC or Europe/Paris, or an offset such as +05:30",
        ) from error


def _local_zone() -> tzinfo:
    # The zone's rules, not today's offset, so that last week's times survive a change of the clocks.
    name = os.environ.get("TZ", "").lstrip(":") or os.path.realpath("/etc/localtime")
    try:
        return ZoneInfo(name.rpartition("zoneinfo/")[2])
    except (KeyError, ValueError, OSError):
        return datetime.now().astimezone().tzinfo or UTC


def parse_time(text: str, zone: tzinfo, now: int) -> int:
    """`15m`, `2h ago`, `03:00`, `tuesday`, `yesterday 14:30`, `now`, ISO 8601 or epoch seconds."""
    try:
        found = _time(text.strip(), zone, now)
    except (ValueError, OverflowError):
        found = None
    if found is None:
        raise UsageError(
            f"{text!r} is not a time",
            "Give 15m, '2h ago', 03:00, tuesday, an ISO 8601 time such as 2026-03-01T03:00, or epoch seconds",
        )
    if not 0 <= found <= LATEST:
        raise UsageError(f"The time {text!r} is not between 1970 and 2200", "A bare number is epoch seconds")
    return found


def epoch_warnings(text: str, now: int) -> list[str]:
    """For each bare number in a time or a range that is unlikely to be meant as epoch seconds."""
    warnings = []
    for word in (part.strip() for part in text.split("..")):
        ns = round(Fraction(word) * SECOND) if re.fullmatch(_NUMBER, word) else 0
        if 0 < ns < _PLAUSIBLE_FROM or now + _PLAUSIBLE_AHEAD < ns <= LATEST:
            meant = _meant(word)
            advice = f". For {meant[0]}, write {meant[1]}" if meant else ""
            warnings.append(f"{word} is read as epoch seconds, which is {format_time(ns, UTC)} UTC{advice}")
    return warnings


def _meant(number: str) -> tuple[str, str] | None:
    forms = {8: "%Y%m%d", 10: "%Y%m%d%H"}
    with suppress(KeyError, ValueError):
        moment = datetime.strptime(number, forms[len(number)])
        return "the date", moment.isoformat(timespec="minutes").removesuffix("T00:00")
    return (f"{number} minutes ago", f"{number}m") if Fraction(number) < 10**6 else None


def is_ago(text: str) -> bool:
    """Whether it is a time such as `15m` or `2h ago`."""
    return bool(_ago(text.strip()))


def _ago(text: str) -> int | None:
    return _duration(re.sub(r" *ago$", "", text))


def _time(text: str, zone: tzinfo, now: int) -> int | None:
    lowered = text.lower()
    if lowered == "now":
        return now
    if re.fullmatch(f"@?{_NUMBER}", text):
        return round(Fraction(text.lstrip("@")) * SECOND)
    if (ago := _ago(text)) is not None:
        return now - ago
    if lowered.startswith("last ") and (named := _DAY_AND_CLOCK.fullmatch(lowered[5:].strip())):
        is_weekday = any(weekday.startswith(named[1] or "?") for weekday in _WEEKDAYS)
        return (
            _latest(named, zone, _midnight(to_datetime(now, zone).date(), zone) - 1) if is_weekday else None
        )
    if text and (named := _DAY_AND_CLOCK.fullmatch(lowered)):
        return _latest(named, zone, now)
    # datetime keeps only microseconds.
    fraction = re.search(r"(?<=:[0-9]{2}:[0-9]{2})[.,]([0-9]{1,9})[0-9]*", text)
    moment = datetime.fromisoformat((text.replace(fraction[0], "") if fraction else text).upper())
    nanoseconds = int(fraction[1].ljust(9, "0")) if fraction else 0
    return _nanoseconds(moment if moment.tzinfo else moment.replace(tzinfo=zone)) + nanoseconds


def _latest(named: re.Match[str], zone: tzinfo, now: int) -> int | None:
    """The last such day and time of day that is not in the future."""
    day, hour, minute, second, fraction = named.groups()
    clock = time(int(hour or 0), int(minute or 0), int(second or 0))
    today = to_datetime(now, zone).date()

    def at(days_ago: int) -> int:
        then: date = today - timedelta(days=days_ago)
        return _nanoseconds(datetime.combine(then, clock, zone)) + int(Fraction(fraction or 0) * SECOND)

    if day in ("today", "yesterday"):
        return at(day == "yesterday")
    if day is None:
        return at(0) if at(0) <= now else at(1)
    for number, weekday in enumerate(_WEEKDAYS):
        if len(day) >= 3 and weekday.startswith(day):
            back = (today.weekday() - number) % 7
            return at(back) if at(back) <= now else at(back + 7)
    return None


def _midnight(day: date, zone: tzinfo) -> int:
    return _nanoseconds(datetime.combine(day, time(), zone))


def parse_day(text: str, zone: tzinfo, now: int) -> tuple[int, int] | None:
    """The whole of `tuesday`, `last tuesday`, `yesterday` or a date. None if it is another kind of time."""
    start = parse_time(text, zone, now)
    if not re.fullmatch(r"(?!now)[a-z ]+|[0-9]{4}-[0-9]{2}-[0-9]{2}", text.strip().lower()):
        return None
    return start, _midnight(to_datetime(start, zone).date() + timedelta(days=1), zone)


def parse_range(text: str, zone: tzinfo, now: int) -> tuple[int | None, int | None]:
    """`A..B`; either side may be left out."""
    first, dots, last = (part.strip() for part in text.partition(".."))
    if not dots or not (first or last):
        raise UsageError(f"{text!r} is not a range", "Give two times, as in 03:00..03:15 or 2h..1h")
    return parse_bounds(first or None, last or None, zone, now)


def parse_bounds(
    first: str | None, last: str | None, zone: tzinfo, now: int
) -> tuple[int | None, int | None]:
    since = None if first is None else parse_time(first, zone, now)
    until = None if last is None else parse_time(last, zone, now)
    if since is None or until is None or last is None:
        return since, until
    if re.fullmatch(r"[0-9]{1,2}:[0-9:.]+", last):
        # A bare time of day is the first one after the start: "tuesday 03:00..03:15".
        until = parse_time(last, zone, since)
        if until < since:
            midnight = datetime.combine(to_datetime(until, zone).date() + timedelta(days=2), time(), zone)
            until = parse_time(last, zone, _nanoseconds(midnight) - 1)
    if until <= since:
        raise UsageError(
            f"The range from {format_time(since, zone)} to {format_time(until, zone)} is empty",
            "Put the earlier time first",
        )
    return since, until


def _nanoseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1) * 1000


def to_datetime(ns: int, zone: tzinfo) -> datetime:
    return (_EPOCH + timedelta(microseconds=ns // 1000)).astimezone(zone)


def format_time(ns: int, zone: tzinfo) -> str:
    return to_datetime(ns, zone).strftime("%Y-%m-%d %H:%M:%S")


def sql_time(ns: int) -> str:
    """A time to compare a column with, in a form that the index understands.

    It is text, because ClickHouse up to 26.7 sends a time to the shards as digits, and misreads small ones.
    """
    ns = min(max(0, ns), _LAST_SQL_TIME)
    return f"{format_time(ns, UTC)}.{ns % SECOND:09}"


def iso_time(ns: int, zone: tzinfo) -> str:
    """ISO 8601 with its offset and as many digits as it takes to be exact."""
    text = to_datetime(ns, zone).isoformat(timespec="seconds")
    return text[:19] + f".{ns % SECOND:09}".rstrip("0").rstrip(".") + text[19:]
