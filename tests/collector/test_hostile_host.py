"""What spoils a guest for other tests: a stepped clock and lockdown."""

import json

import pytest

pytestmark = pytest.mark.guest


@pytest.mark.spoils_guest
@pytest.mark.parametrize("traced_guest", ["6.1"], indirect=True)
@pytest.mark.thorough
def test_a_clock_step_changes_no_duration_and_lockdown_is_named(traced_guest):
    guest = traced_guest.guest
    spinner = guest.start("printf stepper >/proc/$$/comm; while :; do :; done")
    uptimes = guest.run(
        "cat /proc/uptime; sleep 2; date -s '-3 seconds' >&2; sleep 4; cat /proc/uptime"
    ).stdout
    spinner.stop(check=False)
    after = guest.run("cat /proc/uptime").stdout
    recording = traced_guest.recording()

    guest.run("echo confidentiality >/sys/kernel/security/lockdown")
    doctor = guest.run(["stallscope", "doctor", "--format", "json"], check=False)

    windows = recording.sql(
        """SELECT toUnixTimestamp64Nano(time) - clock_offset_ns AS start, window_ns, clock_offset_ns
        FROM health ORDER BY start"""
    )
    assert len({window["clock_offset_ns"] for window in windows}) == 2
    assert [w["start"] + w["window_ns"] for w in windows[:-1]] == [w["start"] for w in windows[1:]]
    first, last = (float(line.split()[0]) for line in uptimes.splitlines())
    (life,) = recording.sql(
        "SELECT sum(run_ns + irq_ns + wait_ns) AS ns FROM thread_time WHERE comm = 'stepper'"
    )
    assert (last - first - 1) * 1e9 < life["ns"] < (float(after.split()[0]) - first + 2) * 1e9

    (sched,) = (row for row in json.loads(doctor.stdout)["probes"] if row["name"] == "sched")
    assert doctor.returncode == 1 and "lockdown" in sched["reason"] and "lockdown=integrity" in sched["fix"]
