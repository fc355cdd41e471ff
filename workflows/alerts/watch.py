"""The loop: asks for the incidents, finds what has changed, and queues the alerts."""

from __future__ import annotations

import hashlib
import logging
import os
import re
import signal
import socket
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stallscope import store as stores
from stallscope.analysis.incidents.past import Past
from stallscope.analysis.incidents.report import REFRESH_S, REPORT, IncidentsRequest
from stallscope.analysis.incidents.result import Incidents
from stallscope.analysis.shared.report import FILTERS
from stallscope.analysis.shared.result import Question
from stallscope.common import times
from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.logs import ProblemLog
from stallscope.common.paths import WEB_ADDRESS
from stallscope.render.links import address
from stallscope.workflows.alerts.changes import Change, Changes
from stallscope.workflows.alerts.receivers import Alertmanager, Receiver, Webhook, deliver, enqueue
from stallscope.workflows.alerts.rules import Rules
from stallscope.workflows.alerts.state import Alert, Known, Outbox, State, StateFile, open_state
from stallscope.workflows.answers import up_to_date

log = logging.getLogger(__name__)

BLIND_AFTER_NS = times.MINUTE  # of a store that can't be read, until that is an alert
MOST_CAUGHT_UP_NS = times.DAY
_USUAL_REACH_NS = 50 * times.MINUTE  # of the default range, with a margin
_SPOOL_TIME_NS = 10 * times.MINUTE  # for a host that is back to deliver what it had kept
_BLIND = "store"
_MOST_FOCUSED = 10  # in one look; each costs a report


@dataclass(frozen=True)
class AlertSettings:
    webhooks: Sequence[str] = ()
    alertmanagers: Sequence[str] = ()
    link: str = f"http://{WEB_ADDRESS}/"
    state: Path | None = None
    thresholds: Sequence[str] = ()
    silences: Sequence[str] = ()


def send_alerts(options: Mapping[str, Any], location: str, settings: AlertSettings) -> None:
    """Until SIGINT or SIGTERM. `options` are the report's."""
    request = REPORT.parse(options)
    if request.selection.since is not None:
        raise UsageError("Alerts go on from where they left off, and take no range", "Drop --since")
    if not re.fullmatch(r"https?://[^\s?#]+", settings.link):
        raise UsageError(
            f"--link {settings.link!r} is not a URL", "Give the address of `stallscope serve`, with no token"
        )
    rules = Rules.parse(request.threshold, settings.thresholds, settings.silences, request.selection.zone)
    receivers = [
        kind(url, place)
        for kind, urls in ((Webhook, settings.webhooks), (Alertmanager, settings.alertmanagers))
        for place, url in enumerate(urls, 1)
    ]
    asked = Question.of("incidents", **{name: options.get(name) for name in (*FILTERS, "service")})
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with (
        open_state(settings.state or _default_state(asked.command(location))) as file,
        ExitStack() as threads,
    ):
        watch = Watch(location, request, rules, receivers, file, settings.link)
        for receiver in receivers:
            thread = threading.Thread(target=deliver, args=(receiver, file, stop), name=receiver.name)
            thread.start()
            threads.callback(thread.join)
        threads.callback(stop.set)
        watch.look(time.time_ns())
        log.info("ready: alerts go to %s", " and ".join(receiver.label for receiver in receivers))
        while not stop.wait(REFRESH_S):
            watch.look(time.time_ns())
    log.info("stopped")


def _default_state(command: str) -> Path:
    home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(home, "stallscope", f"alerts-{hashlib.sha256(os.fsencode(command)).hexdigest()[:10]}.json")


class Watch:
    def __init__(
        self,
        location: str,
        request: IncidentsRequest,
        rules: Rules,
        receivers: Sequence[Receiver],
        file: StateFile,
        link: str,
    ) -> None:
        self._location, self._file, self._link = location, file, link.rstrip("/") + "/"
        self._request = replace(
            request,
            selection=replace(request.selection, top=0),
            threshold=rules.lowest_ns,
            past=Past(),
            spells=MOST_CAUGHT_UP_NS // times.MINUTE,
            warns=False,
        )
        self._changes, self._names = Changes(rules), [receiver.name for receiver in receivers]
        self._problems = ProblemLog("Trying again", "The store answers again")
        self._failing_since: int | None = None
        self._catching_up = 0, 0  # from when, and until when that is needed
        with file.changing() as state:
            for name in (name for name in self._names if name not in state.outboxes):
                state.outboxes[name] = Outbox([each.opening for each in state.known.values() if each.opening])

    def look(self, now: int) -> None:
        try:
            with stores.open_store(self._location) as store:
                self._look(store, now)
        except UsageError:
            raise
        except StallscopeError as error:
            self._problems.report(error)
            self._failing_since = self._failing_since or now
            if now - self._failing_since >= BLIND_AFTER_NS:
                self._go_blind(error, self._failing_since, now)
            return
        self._problems.clear()
        self._failing_since = None

    def _look(self, store: stores.Store, now: int) -> None:
        with self._file.reading() as state:
            since = self._since(state, now)
        result = self._ask(
            store, replace(self._request, selection=replace(self._request.selection, since=since))
        )
        with self._file.reading() as state:
            changes = self._changes.look(state, result, now)
            openings = {each.id: state.known[each.id].opening for each in changes if not each.opens}
        alerts = [
            self._alert(store if place < _MOST_FOCUSED else None, change, openings.get(change.id))
            for place, change in enumerate(changes)
        ]
        with self._file.changing() as state:
            state.earliest = state.earliest or now - times.MINUTE
            self._changes.note(state, changes, now)
            for change, alert in zip(changes, alerts, strict=True):
                self._queue(state, change.id, alert)
                if alert.event == "ended" and alert.incident["relation"] == "silent":
                    self._catching_up = change.since, now + _SPOOL_TIME_NS

    def _since(self, state: State, now: int) -> int | None:
        """None for the default range, which is each host's last hour by its own clock."""
        behind, needed_until = self._catching_up
        since = min(state.checked_at or now, behind if now < needed_until else now) - 5 * times.MINUTE
        return None if now - since < _USUAL_REACH_NS else max(since, state.earliest, now - MOST_CAUGHT_UP_NS)

    def _ask(self, store: stores.Store, request: IncidentsRequest) -> Incidents:
        result = up_to_date(REPORT, store, request, quiet=True)
        assert isinstance(result, Incidents)
        return result

    def _alert(self, store: stores.Store | None, change: Change, opening: Alert | None) -> Alert:
        row: Mapping[str, Any] | None = change.row
        if store and change.spells and row and row["relation"] != "silent":
            row = self._only_since(store, change) or row
        if opening:
            last = row if row and change.spells else opening.incident
            return replace(
                opening,
                event="ended",
                incident={**last, "since": opening.incident["since"], "ongoing": False},
            )
        assert row
        question = Question.of("hosts")
        if row["relation"] != "silent":
            since = (change.since - times.MINUTE) // times.SECOND
            question = Question.of("incidents", id=change.id, since=since, threshold=self._threshold())
        key = f"{change.id}-{change.since // times.SECOND}"
        return Alert("opened", key, self._link + address(question), dict(row), _labels(row))

    def _threshold(self) -> str | None:
        ns = self._request.threshold
        return None if ns == IncidentsRequest.threshold else f"{ns // 1000}us"

    def _only_since(self, store: stores.Store, change: Change) -> Mapping[str, Any] | None:
        """The hour's worst stall may be an earlier one, or of a victim that is silenced."""
        victims = [victim for victim, _ in change.spells]
        selection = replace(
            self._request.selection, since=change.since, hosts=sorted({v.host for v in victims})
        )
        services = sorted({victim.service or "" for victim in victims})
        with suppress(StallscopeError):
            request = replace(self._request, selection=selection, id=change.id, service=services, past=None)
            rows = self._ask(store, request).incidents
            return {**rows[0], "new": change.row["new"]} if rows and change.row else None
        return None

    def _go_blind(self, error: StallscopeError, since: int, now: int) -> None:
        text = f"Alerts on {socket.gethostname()} can't read the store: {error.cause}."
        began = times.iso_time(since, self._request.selection.zone)
        row = {"id": _BLIND, "text": text, "since": began, "until": began, "ongoing": True, "new": True}
        row |= {
            "hosts": [],
            "service": None,
            "name": _BLIND,
            "relation": "unreadable",
            "command": "stallscope hosts",
        }
        with self._file.changing() as state:
            known = state.known.setdefault(_BLIND, Known())
            known.active_at = now
            if not known.opening:
                self._queue(
                    state,
                    _BLIND,
                    Alert("opened", f"{_BLIND}-{since // times.SECOND}", self._link, row, _labels(row)),
                )

    def _queue(self, state: State, id: str, alert: Alert) -> None:
        log.info("%s %s: %s", alert.event, id, alert.incident["text"])
        state.known[id].opening = alert if alert.event == "opened" else None
        for name in self._names:
            enqueue(state.outboxes[name], alert)


def _labels(row: Mapping[str, Any]) -> dict[str, str]:
    names = {"silent": "StallscopeSilentHost", "unreadable": "StallscopeBlind"}
    labels = {
        "alertname": names.get(row["relation"], "StallscopeIncident"),
        "incident": row["id"],
        "culprit": row["name"],
        "relation": row["relation"],
        "service": row["service"],
        "host": row["hosts"][0] if len(row["hosts"]) == 1 else None,
        "history": "new" if row["new"] else "chronic",
    }
    return {name: value for name, value in labels.items() if value}
