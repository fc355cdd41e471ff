"""When alerts open and end, on a simulated clock."""

from hypothesis import given, settings
from hypothesis import strategies as st

from stallscope.analysis.incidents.result import HostState, Spell
from stallscope.workflows.alerts.changes import Changes
from stallscope.workflows.alerts.rules import Rules
from stallscope.workflows.alerts.state import Alert, State
from tests.analysis.synthetic import T0, S
from tests.workflows.alerts.results import result_of, victim


def told(stalls, until, seen=lambda now: now, is_down=lambda now: False, status="live", **options):
    """Each event with its time. A stall lasts the two seconds up to its time. All is in seconds."""
    state, changes, events = State(), Changes(Rules(S)), []
    for now in range(0, until, 5):
        if is_down(now):
            changes = Changes(Rules(S))
            continue
        spells = [Spell(T0 + (at - 2) * S, T0 + at * S, 2 * S) for at in sorted(stalls) if at <= seen(now)]
        hosts = {"a": HostState(status, T0 + seen(now) * S, {})}
        result = result_of({"hog": [victim("a", spells)]} if spells else {}, hosts, **options)
        found = changes.look(state, result, T0 + now * S)
        changes.note(state, found, T0 + now * S)
        for change in found:
            state.known[change.id].opening = Alert("opened", "", "", {}, {}) if change.opens else None
            events.append(("opened" if change.opens else "ended", now))
    return events


def test_it_opens_once_and_ends_a_minute_after_its_last_stall():
    assert told([10, 30, 80], 600) == [("opened", 10), ("ended", 140)]


def test_what_was_over_before_the_first_look_is_no_news():
    assert told([-300], 100) == [] and told([-300, -20], 100) == [("opened", 0), ("ended", 40)]


def test_what_began_and_ended_while_the_watch_was_down_is_told():
    assert told([100], 600, is_down=lambda now: 50 < now < 400) == [("opened", 400), ("ended", 405)]


def test_it_does_not_end_while_its_hosts_data_is_late():
    assert told([10], 600, seen=lambda now: now if now > 300 else min(now, 20))[1:] == [("ended", 305)]


def test_it_ends_when_its_collector_is_stopped():
    assert told([10], 100, status="stopped") == [("opened", 10), ("ended", 15)]


def test_one_whose_culprit_may_yet_be_named_waits_for_a_window():
    assert told([10], 100, is_settled=False) == [("opened", 25), ("ended", 70)]


def test_a_cause_that_comes_every_three_minutes_stays_open():
    assert [event for event, _ in told(range(10, 3600, 180), 3600)] == ["opened", "ended"] * 2 + ["opened"]


@settings(max_examples=25)
@given(st.sets(st.integers(1, 900), min_size=1, max_size=12), st.sets(st.integers(1, 15)))
def test_events_alternate_and_no_stall_is_left_out_whenever_it_restarts(stalls, minutes_down):
    events = told(stalls, 3000, is_down=lambda now: now // 60 in minutes_down)
    assert [event for event, _ in events] == ["opened", "ended"] * (len(events) // 2)
    assert events[-1][1] >= max(stalls) + 60 and len(events) <= 2 * len(stalls)
