"""The flight recorder's options, for `collect` and `up`."""

from __future__ import annotations

from typing import Annotated

import typer

from stallscope.cli.options import Command, duration_option, size_option, with_options
from stallscope.collector.recorder.settings import DEFAULT_THRESHOLDS_NS, RecorderSettings
from stallscope.common.errors import UsageError
from stallscope.common.options import duration
from stallscope.common.times import parse_duration

_DEFAULTS = RecorderSettings()
_DEFAULT_TRIGGERS = ",".join(f"{cause}={ns // 10**9}s" for cause, ns in DEFAULT_THRESHOLDS_NS.items())


def parse_triggers(text: str) -> dict[str, int]:
    """`wait=200ms,work=off` changes those two defaults; `off` clears all, and others may follow it."""
    thresholds = dict(DEFAULT_THRESHOLDS_NS)
    for item in filter(None, map(str.strip, text.split(","))):
        cause, _, value = map(str.strip, item.partition("="))
        if item == "off":
            thresholds.clear()
        elif cause not in DEFAULT_THRESHOLDS_NS or not value:
            raise UsageError(
                f"{item!r} is not a trigger", f"Give --triggers off, or as in {_DEFAULT_TRIGGERS}"
            )
        elif value == "off":
            thresholds.pop(cause, None)
        else:
            thresholds[cause] = parse_duration(value)
    return thresholds


def _settings(
    triggers: Annotated[
        str,
        typer.Option(
            metavar="RULES",
            help="The stalls that start a capture, as CAUSE=LENGTH or CAUSE=off, with commas; or off.",
        ),
    ] = _DEFAULT_TRIGGERS,
    trigger_interval: Annotated[
        int, duration_option("The least time between two captures of one cause.")
    ] = duration(f"{_DEFAULTS.interval_ns // (60 * 10**9)}m"),
    recorder_bytes: Annotated[
        int | None, size_option("The most that the flight recorder holds. By default 12MB to 44MB, by CPUs.")
    ] = None,
    recorder_cpu: Annotated[
        int,
        typer.Option(
            metavar="PERCENT", help="It compresses, to hold more, while the collector uses less of one core."
        ),
    ] = _DEFAULTS.cpu_percent,
) -> RecorderSettings:
    return RecorderSettings(recorder_bytes, recorder_cpu, parse_triggers(triggers), trigger_interval)


def with_recorder(command: Command) -> Command:
    """Replaces the command's `recorder` parameter with the options that make one."""
    return with_options(command, "recorder", _settings)
