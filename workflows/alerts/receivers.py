"""Where alerts go. Each receiver has its own queue and thread, so one that is down holds up no other."""

from __future__ import annotations

import base64
import http.client
import json
import logging
import threading
import time
import urllib.error
import urllib.request
from collections import deque
from collections.abc import Sequence
from datetime import UTC
from typing import Any
from urllib.parse import unquote, urlsplit

from stallscope.common import times
from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.logs import ProblemLog
from stallscope.common.text import plain
from stallscope.common.version import __version__
from stallscope.workflows.alerts.state import Alert, Outbox, StateFile

log = logging.getLogger(__name__)

MOST_WAITING, MOST_A_MINUTE = 10_000, 20
_TIMEOUT_S, _LONGEST_PAUSE_S = 10, 30
_OF_THE_MESSAGE = (400, 413, 422)  # no other try would mend these


class _Rejected(StallscopeError):
    pass


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow one with a GET, and the alert would seem delivered."""

    def redirect_request(self, *_: Any) -> None:
        return None


class Receiver:
    flag = ""

    def __init__(self, url: str, place: int) -> None:
        self.name = f"{self.flag[2:]} {place}"  # of its queue, which so outlasts a corrected URL
        try:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError
            if not url.isascii() or any(letter <= " " for letter in url):
                raise ValueError
        except ValueError:  # no message repeats it, as it may hold a secret
            raise UsageError(
                f"The URL of {self.flag} is malformed", "Write it as http://HOST:PORT/PATH"
            ) from None
        self._parts = parts._replace(netloc=parts.netloc.rpartition("@")[2])
        self.label = f"the {self.flag[2:]} at {self._parts.netloc}"
        self._headers = {"Content-Type": "application/json", "User-Agent": f"stallscope/{__version__}"}
        if parts.username is not None:
            login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            self._headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"

    def due(self, outbox: Outbox, now: int) -> list[Alert]:
        raise NotImplementedError

    def send(self, alerts: Sequence[Alert], now: int) -> None:
        raise NotImplementedError

    def _post(self, path: str, content: object, headers: dict[str, str] | None = None) -> None:
        url = self._parts._replace(path=path).geturl()
        request = urllib.request.Request(url, json.dumps(content).encode(), self._headers | (headers or {}))
        try:
            urllib.request.build_opener(_NoRedirects).open(request, timeout=_TIMEOUT_S).close()
        except urllib.error.HTTPError as error:
            error.close()
            kind = _Rejected if error.code in _OF_THE_MESSAGE else StallscopeError
            raise kind(f"There was HTTP status {error.code} from {self.label}") from None
        except (OSError, http.client.HTTPException, UnicodeError) as error:
            cause = getattr(error, "reason", error)
            raise StallscopeError(
                f"Can't reach {self.label} ({getattr(cause, 'strerror', None) or cause})"
            ) from None


class Webhook(Receiver):
    flag = "--webhook"

    def __init__(self, url: str, place: int) -> None:
        super().__init__(url, place)
        self._sent_at: deque[int] = deque(maxlen=MOST_A_MINUTE)

    def due(self, outbox: Outbox, now: int) -> list[Alert]:
        is_spent = len(self._sent_at) == MOST_A_MINUTE and 0 <= now - self._sent_at[0] < times.MINUTE
        return [] if is_spent else outbox.waiting[:1]

    def send(self, alerts: Sequence[Alert], now: int) -> None:
        (alert,) = alerts
        text = f"{'Ended: ' * (alert.event == 'ended')}{plain(alert.incident['text'])}"
        content = {
            "event": alert.event,
            "key": alert.key,
            "text": text,
            "link": alert.link,
            "incident": alert.incident,
        }
        self._post(self._parts.path, content, {"Idempotency-Key": f"{alert.key}-{alert.event}"})
        self._sent_at.append(now)


class Alertmanager(Receiver):
    """It forgets alerts when it restarts, so open ones are repeated. It notifies of each only once."""

    flag = "--alertmanager"
    REPEATED_NS, LASTS_NS = 30 * times.SECOND, times.DAY
    # It tells nobody of an alert that ends within its group_wait, which is 30 s by default.
    SHORTEST_NS = 45 * times.SECOND
    _AT_ONCE = 200

    def __init__(self, url: str, place: int) -> None:
        super().__init__(url, place)
        self._repeated_at = 0

    def due(self, outbox: Outbox, now: int) -> list[Alert]:
        due, busy = [], set()
        for alert in outbox.waiting:  # an incident's alerts go one at a time, and in order
            told_at, _ = outbox.told.get(alert.key, (0, None))
            is_early = alert.event == "ended" and 0 <= now - told_at < self.SHORTEST_NS
            due += [alert] * (alert.incident["id"] not in busy and not is_early)
            busy.add(alert.incident["id"])
        if due or 0 <= now - self._repeated_at < self.REPEATED_NS:
            return due[: self._AT_ONCE]
        self._repeated_at = now
        return [alert for _, alert in outbox.told.values()]

    def send(self, alerts: Sequence[Alert], now: int) -> None:
        base = self._parts.path.rstrip("/").removesuffix("/api/v2/alerts")
        self._post(f"{base}/api/v2/alerts", [self._posted(alert, now) for alert in alerts])

    def _posted(self, alert: Alert, now: int) -> dict[str, Any]:
        incident = alert.incident
        # A host's clock may be ahead of the receiver's, which refuses an alert that ends before it starts.
        ends = now + self.LASTS_NS if alert.event == "opened" else now - times.SECOND
        starts = min(times.parse_time(incident["since"], UTC, 0), ends - times.SECOND, now)
        return {
            "labels": alert.labels,
            "annotations": {
                "summary": plain(incident["text"]),
                "command": plain(incident["command"]),
                "hosts": ", ".join(incident["hosts"][:20]),
                "link": alert.link,
            },
            "startsAt": times.iso_time(starts, UTC),
            "endsAt": times.iso_time(ends, UTC),
            "generatorURL": alert.link,
        }


def enqueue(outbox: Outbox, alert: Alert) -> None:
    outbox.waiting.append(alert)
    if len(outbox.waiting) > MOST_WAITING:
        log.error(
            "Over %d alerts wait, so the oldest is dropped: %s", MOST_WAITING, outbox.waiting.pop(0).key
        )


def deliver(receiver: Receiver, file: StateFile, stop: threading.Event) -> None:
    """Until `stop`. An alert leaves the queue only once the receiver has taken it."""
    problems = ProblemLog("Its alerts wait", f"Alerts reach {receiver.label} again")
    pause_s = 0.0
    while not stop.wait(pause_s):
        now = time.time_ns()
        with file.reading() as state:
            alerts = receiver.due(state.outboxes[receiver.name], now)
        try:
            if alerts:
                receiver.send(alerts, now)
                problems.clear()
        except _Rejected as error:
            log.error("%s, so this is dropped: %s", error, " ".join(each.incident["text"] for each in alerts))
        except StallscopeError as error:
            problems.report(error)
            pause_s = min(max(1, 2 * pause_s), _LONGEST_PAUSE_S)
            continue
        pause_s = 0.05 if alerts else 0.5
        if alerts:
            with file.changing() as state:
                _note_sent(state.outboxes[receiver.name], alerts, now)


def _note_sent(outbox: Outbox, alerts: Sequence[Alert], now: int) -> None:
    for alert in alerts:
        if alert in outbox.waiting:
            outbox.waiting.remove(alert)
        if alert.event == "opened":
            outbox.told.setdefault(alert.key, (now, alert))
        else:
            outbox.told.pop(alert.key, None)
