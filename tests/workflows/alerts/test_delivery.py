"""Alerts to real receivers that fail, from a watch that is killed."""

import signal
import threading
import time
from contextlib import contextmanager

import pytest

from stallscope.analysis.incidents.report import IncidentsRequest
from stallscope.common.errors import StallscopeError
from stallscope.store import open_store
from stallscope.workflows.alerts import receivers
from stallscope.workflows.alerts.receivers import Alertmanager, Webhook, deliver
from stallscope.workflows.alerts.rules import Rules
from stallscope.workflows.alerts.state import Alert, Outbox, open_state
from stallscope.workflows.alerts.watch import Watch
from tests.analysis.incidents.written import host, locked, shift_to
from tests.analysis.synthetic import S
from tests.store.servers import copy_of_empty_store
from tests.tracing import running, stallscope, wait_until
from tests.transport.servers import free_port
from tests.workflows.alerts.receivers import alertmanager, webhook

pytestmark = [pytest.mark.waits, pytest.mark.one_engine]


def alert(name, event="opened"):
    incident = {
        "id": name,
        "name": name,
        "text": "a\nb",
        "since": "2100-01-01T00:00:00+00:00",
        "command": "",
        "hosts": [],
    }
    return Alert(event, f"{name}-1", "http://127.0.0.1:9473/", incident, {"alertname": "A", "culprit": name})


@contextmanager
def delivering(folder, receiver, alerts):
    stop = threading.Event()
    with open_state(folder / "state.json") as file:
        with file.changing() as state:
            outbox = state.outboxes.setdefault(receiver.name, Outbox())
            outbox.waiting += alerts
        thread = threading.Thread(target=deliver, args=(receiver, file, stop))
        thread.start()
        try:
            yield outbox
        finally:
            stop.set()
            thread.join()


@pytest.mark.parametrize("status", [302, 401, 503])
def test_an_alert_waits_until_its_receiver_takes_it(tmp_path, status):
    with webhook() as hook:
        hook.status, receiver = status, Webhook(hook.url.replace("//", "//me:p%40ss@"), 1)
        with delivering(tmp_path, receiver, [alert("a"), alert("a", "ended")]):
            wait_until(lambda: hook.tries, "a try")
        hook.status = 200
        with delivering(tmp_path, receiver, []) as outbox:
            wait_until(lambda: not outbox.waiting, "both")
    assert [post["text"] for post in hook.posts] == ["a\\nb", "Ended: a\\nb"]
    assert (hook.headers[0]["Authorization"], hook.headers[1]["Idempotency-Key"]) == (
        "Basic bWU6cEBzcw==",
        "a-1-ended",
    )


def test_one_that_is_refused_for_its_content_holds_up_no_other(tmp_path, caplog):
    with webhook() as hook:
        hook.status = 413
        with delivering(tmp_path, Webhook(hook.url, 1), [alert("a")]) as outbox:
            wait_until(lambda: not outbox.waiting, "it to be dropped")
    assert "HTTP status 413" in caplog.text and hook.tries == 1


def test_a_backlog_is_paced():
    with webhook() as hook:
        receiver, outbox, minutes = Webhook(hook.url, 1), Outbox([alert(str(n)) for n in range(50)]), []
        for second in range(150):
            while due := receiver.due(outbox, second * S):
                receiver.send(due, second * S)
                minutes.append(second // 60)
                outbox.waiting.pop(0)
    assert minutes == [0] * 20 + [1] * 20 + [2] * 10


def test_alertmanager_gets_open_ones_again_after_its_restart_and_passes_on_a_short_one(tmp_path, monkeypatch):
    monkeypatch.setattr(Alertmanager, "REPEATED_NS", S // 2)
    monkeypatch.setattr(Alertmanager, "SHORTEST_NS", 4 * S)
    monkeypatch.setattr(receivers, "_LONGEST_PAUSE_S", 0.2)
    port, alerts = free_port(), [alert("lasting"), alert("short"), alert("short", "ended")]
    with delivering(tmp_path, Alertmanager(f"http://127.0.0.1:{port}/", 1), alerts):
        with alertmanager(tmp_path, port) as manager:
            wait_until(lambda: manager.notified("resolved"), "the end")
            assert (manager.notified("firing").keys(), *manager.notified("resolved")) == (
                {"lasting", "short"},
                "short",
            )
        with alertmanager(tmp_path, port) as manager:
            assert [each["labels"]["culprit"] for each in wait_until(manager.firing, "it again")] == [
                "lasting"
            ]


def test_a_store_that_stays_unreadable_is_an_alert_until_it_answers(tmp_path):
    now, receiver = time.time_ns(), Webhook("http://127.0.0.1:1/", 1)
    with open_state(tmp_path / "state.json") as file:
        watch = Watch(str(tmp_path / "store"), IncidentsRequest(), Rules(S), [receiver], file, "http://a/")
        for seconds in (0, 30, 60, 90):
            watch.look(now + seconds * S)
        with queue_of(file, receiver) as waiting:
            assert [each.event for each in waiting] == ["opened"] and "no store" in waiting[0].incident[
                "text"
            ]
        put(tmp_path, host("a"))
        watch.look(now + 95 * S)
        with queue_of(file, receiver) as waiting:
            assert [each.event for each in waiting] == ["opened", "ended"]
        with pytest.raises(StallscopeError, match="Another watch"), open_state(tmp_path / "state.json"):
            pass


@contextmanager
def queue_of(file, receiver):
    with file.reading() as state:
        yield state.outboxes[receiver.name].waiting


def put(folder, run):
    with open_store(copy_of_empty_store(folder)) as store:
        store.insert(run.batches)


def test_a_watch_that_is_killed_with_its_receiver_down_loses_and_repeats_nothing(tmp_path):
    port, shift_ns = free_port(), shift_to(time.time_ns())
    (tmp_path / "config.toml").write_text("[[incidents.silence]]\nlabel.role = 'lab'")
    words = ["incidents", "--watch", "--store", tmp_path / "store", "--state", tmp_path / "state.json"]
    words += ["--webhook", f"http://127.0.0.1:{port}/secret", "--config", tmp_path / "config.toml"]
    words += ["--link", "https://ops.example.com/stalls"]
    # Their data reaches far enough ahead for neither to fall silent meanwhile.
    for name, culprit in (("db", "backup"), ("lab", "toy")):
        stalls = [locked(585, 10, "db", culprit)]
        put(tmp_path, host(name, stalls, [0], False, shift_ns, labels={"role": name}))
    with running(*words) as watch:
        watch.wait_for("Can't reach the webhook")
        assert "secret" not in watch.log
        watch.stop(signal.SIGKILL, -signal.SIGKILL)
    with webhook(port) as hook:
        with running(*words):
            wait_until(hook.events, "the opening")
        put(tmp_path, host("db", [], [70], False, shift_ns, labels={"role": "db"}))
        with running(*words):
            wait_until(lambda: len(hook.posts) > 1, "the end")
    assert hook.events() == [("opened", "backup"), ("ended", "backup")]
    opening = hook.posts[0]
    assert "held by backup" in opening["text"] and opening["key"] == hook.posts[1]["key"]
    assert opening["link"].startswith(
        f"https://ops.example.com/stalls/incidents?id={opening['incident']['id']}&"
    )
    (tmp_path / "state.json").write_text("[]")
    assert "is not a state of alerts" in stallscope(*words, status=1).stderr
