"""Real faults in real services: from the kernel to a list, an alert, and a stack in a browser."""

import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.browser import chromium, opened
from tests.tracing import running, wait_until
from tests.web import walks
from tests.workflows.alerts.receivers import alertmanager
from tests.workflows.on_call import CULPRITS, on_call

pytestmark = pytest.mark.kernel


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("on-call")
    with ExitStack() as stack:
        services, pipeline = stack.enter_context(on_call(folder))
        manager = stack.enter_context(alertmanager(folder))
        # What stalls among this machine's other processes is not ours to judge.
        ours = [f"--pid={pid}" for pid in services.pids]
        pipeline.wait_for_data(time.time_ns() + 3 * 10**9)
        healthy = pipeline.report("incidents", *ours)["incidents"]
        words = [
            "--watch",
            "--alertmanager",
            manager.url,
            "--store",
            pipeline.store,
            "--state",
            folder / "state",
        ]
        stack.enter_context(running("incidents", *words, "--link", pipeline.address.partition("?")[0], *ours))
        services.break_three(3)
        services.end_job()
        pipeline.wait_for_data(time.time_ns())
        faulty = pipeline.report("incidents", *ours)["incidents"]
        yield SimpleNamespace(healthy=healthy, faulty=faulty, manager=manager, address=pipeline.address)


def test_healthy_services_have_no_incident(seen):
    assert seen.healthy == []


def test_three_faults_are_exactly_three_incidents(seen):
    assert sorted((row["name"], row["relation"]) for row in seen.faulty) == sorted(CULPRITS.items())
    assert all(row["new"] and row["ongoing"] and not row["background"] for row in seen.faulty)


@pytest.mark.browser
def test_the_first_page_and_an_alerts_link_lead_to_the_culprits_stack(seen):
    link = wait_until(lambda: seen.manager.notified("firing").get("postgres"), "its alert")["generatorURL"]
    with chromium() as browser, opened(browser, seen.address) as page:
        for walk in (walks.by_clicks, walks.by_keyboard):
            assert "pq_getbyte" in walk(page, "while holding the lock")
            page.goto(seen.address)
        page.goto(link)
        assert "pq_getbyte" in page.inner_text(".stack.culprit")


@pytest.mark.thorough
def test_alertmanager_is_told_of_each_culprit_and_of_its_end(seen):
    wait_until(lambda: len(seen.manager.notified("resolved")) >= len(CULPRITS), "the ends")
    fired = seen.manager.notified("firing")
    assert fired.keys() == seen.manager.notified("resolved").keys() == CULPRITS.keys()
    assert all(name in alert["annotations"]["summary"] for name, alert in fired.items())
