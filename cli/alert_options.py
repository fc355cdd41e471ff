"""What the command `incidents` has beyond its report: alerts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from stallscope.common.config import RULE
from stallscope.common.errors import UsageError
from stallscope.common.logs import LogLevel, set_up_logging
from stallscope.common.options import Option, parameters_of
from stallscope.common.paths import WEB_ADDRESS

_THRESHOLD = "Another threshold for some alerts, as in 'service=db* lost=5s'. The first that fits counts."
_SILENCE = "Send no alerts for some, as in 'host=lab* label=role=test until=2027-03-01'."
_STATE = "Where what has been sent is kept. Default: in ~/.local/state/stallscope."


@dataclass(frozen=True)
class _AlertOptions:
    webhook: Annotated[Sequence[str], Option("With --watch, post each opening and end here.", "URL")] = ()
    alertmanager: Annotated[Sequence[str], Option("With --watch, send alerts to this one.", "URL")] = ()
    link: Annotated[str, Option("The address of `stallscope serve`, for alerts.", "URL")] = (
        f"http://{WEB_ADDRESS}/"
    )
    alert_threshold: Annotated[Sequence[str], Option(_THRESHOLD, RULE)] = ()
    silence: Annotated[Sequence[str], Option(_SILENCE, RULE)] = ()
    state: Annotated[Path | None, Option(_STATE, "FILE")] = None
    log_level: Annotated[LogLevel, Option("The least severe messages that alerts log.", "LEVEL")] = (
        LogLevel.INFO
    )


PARAMETERS = list(parameters_of(_AlertOptions))


def alert_if_asked(given: Mapping[str, Any], store: str, typed: Sequence[str]) -> bool:
    """`typed` are the options on the command line. The configuration's must not stop a plain listing."""
    own = _AlertOptions(**{each.name: given[each.name] or each.default for each in PARAMETERS})
    if not (given["watch"] and (own.webhook or own.alertmanager)):
        for each in (each for each in PARAMETERS if each.name in typed):
            raise UsageError(f"{each.flag} is for alerts", "Give --watch, and --webhook or --alertmanager")
        return False
    from stallscope.workflows.alerts.watch import AlertSettings, send_alerts  # help need not wait for it

    set_up_logging(own.log_level)
    options = {name: value for name, value in given.items() if not hasattr(own, name)}
    settings = AlertSettings(
        own.webhook, own.alertmanager, own.link, own.state, own.alert_threshold, own.silence
    )
    send_alerts(options, store, settings)
    return True
