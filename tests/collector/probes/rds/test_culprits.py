"""The faults of thieves.py, as `rds --stalls`, `why` and `incidents` tell them."""

from datetime import datetime

import pytest

from tests.collector.probes.rds.thieves import HOGGED, PAUSE_MS, PAUSED, PAUSES, STARVED, STOPPED

pytestmark = [pytest.mark.guest, pytest.mark.alone, pytest.mark.timeout(1200)]

# The period, the sender's host, and the culprit: whose pid it has, its name, its relation and its host.
FAULTS = {
    STARVED: ("readers", "node1", "hog", "backup", "neighbour", "node2"),
    STOPPED: ("readers", "node2", "reader", "python3", "stopped", "node1"),
    HOGGED: ("hogged", "node1", "hog", "encoder", "neighbour", "node2"),
}
CULPRIT = ("culprit_pid", "name", "relation", "culprit_host")


def culprit(played, tos):
    _, _, role, *rest = FAULTS[tos]
    return played.pids[role, tos], *rest


def finding_on(played, recording, tos, period):
    until = f"{played.periods[period][1]:.3f}"
    report = recording.report("rds", "--stalls", "--tos", tos, "--until", until)
    assert len(report["findings"]) == 1, report["evidence"]
    return report["findings"][0]


@pytest.mark.parametrize("tos", FAULTS)
def test_the_finding_names_the_culprit_on_its_host(played, recording, tos):
    period, sender, *_ = FAULTS[tos]
    finding = finding_on(played, recording, tos, period)
    assert tuple(finding[name] for name in CULPRIT) == culprit(played, tos), finding
    assert finding["hosts"] == [sender]
    assert (finding["held_up"], finding["cpu"]) == (("completions", 1) if tos == HOGGED else ("reader", None))


@pytest.mark.parametrize("twin", ["readers twin", "hogged twin", "paused twin"])
def test_a_twin_gets_no_finding(played, recording, twin):
    start, end = played.periods[twin]
    since = f"{start + 1:.3f}..{end - 1:.3f}"  # the outer windows reach into other scenes
    assert any(row["recv_msg"] for row in recording.report("rds", "--since", since)["connections"])
    assert recording.report("rds", "--stalls", "--since", since)["evidence"] == []


@pytest.mark.parametrize("tos", [STARVED, STOPPED])
def test_why_follows_a_sender_to_the_other_host(played, recording, tos):
    report = recording.report("why", "--host", FAULTS[tos][1], "--pid", played.pids["sender", tos])
    (verdict,) = report["verdict"]
    assert tuple(verdict[name] for name in CULPRIT) == culprit(played, tos), verdict["text"]
    assert f"because the reader python3 (pid {played.pids['reader', tos]})" in verdict["text"]
    assert tuple(report["stalls"][0][name] for name in CULPRIT) == culprit(played, tos)


def test_each_culprit_is_an_incident(played, recording):
    since = f"{played.periods['readers twin'][0]:.3f}..{played.periods['hogged'][1]:.3f}"
    found = {
        (row["name"], row["relation"]) for row in recording.report("incidents", "--since", since)["incidents"]
    }
    assert found == {(name, relation) for _, _, _, name, relation, _ in FAULTS.values()}


def test_pauses_of_the_link_are_found_with_their_times_and_blamed_on_nobody(played, recording):
    finding = finding_on(played, recording, PAUSED, "paused")
    assert (finding["kind"], finding["name"]) == ("gaps", None), finding
    start, end = played.pauses[0][0], played.pauses[-1][1]
    options = ("--host", "node1", "--tos", PAUSED, "--since", f"{start:.3f}..{end:.3f}")
    # A gap begins with the first message after the pause does, and those are 5 ms apart.
    least_ns = 2**25
    assert least_ns < (PAUSE_MS - 5) * 10**6
    buckets = recording.report("rds", *options)["gaps"]
    assert sum(row["count"] for row in buckets if row["from_ns"] >= least_ns) >= 0.8 * PAUSES
    steps = recording.report("rds", "--interval", "1s", *options)["series"]
    matched = 0
    for step in (step for step in steps if step["longest_gap_ns"] >= least_ns):
        began = datetime.fromisoformat(step["longest_gap_at"]).timestamp()
        ended = began + step["longest_gap_ns"] / 10**9
        matched += any(
            min(ended, until) - max(began, since) > PAUSE_MS / 2000 for since, until in played.pauses
        )
    # A window's longest can also be one of the emulator's own.
    assert matched > len(steps) / 2, (steps, played.pauses)
