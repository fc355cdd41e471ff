"""Services under a guest's systemd, and the steps of install.md."""

import re
import time

from tests.tracing import wait_until

PATIENCE_S = 900


def log_of(guest, unit):
    """Since it was last started."""
    run = f"_SYSTEMD_INVOCATION_ID=$(systemctl show --property InvocationID --value {unit})"
    return guest.run(f"journalctl --output cat {run}").stdout


def wait_for(guest, unit, pattern="ready"):
    def logged():
        time.sleep(3)  # asking costs an emulated guest a second
        status = guest.run(["systemctl", "show", "--property", "NRestarts,ActiveState", unit]).stdout
        is_well = set(status.split()) == {"NRestarts=0", "ActiveState=active"}
        assert is_well, status + guest.run(["journalctl", "--unit", unit]).stdout
        return re.search(pattern, log := log_of(guest, unit)) and log

    # A guest answers before its boot has started every unit.
    guest.run(["systemctl", "is-system-running", "--wait"], check=False, timeout=PATIENCE_S)
    return wait_until(logged, f"{pattern!r} from {unit}", PATIENCE_S)


def check_nothing_lost(recording, runs):
    """Each run has every batch from its first to the one with which it ended."""
    streams = recording.sql(
        "SELECT run, tier, max(sequence) + 1 - uniqExact(sequence) AS missing FROM batches GROUP BY run, tier"
    )
    assert not any(row["missing"] for row in streams), streams
    ended = recording.sql("SELECT DISTINCT run FROM collector_health WHERE ended_cleanly")
    assert {row["run"] for row in streams} == {row["run"] for row in ended} and len(ended) == runs


def commands_in(page, first_words):
    """The block of a page of the manual that has these words, as a script."""
    (block,) = (
        each for each in re.findall(r"```sh\n(.*?)```", page.read_text(), re.S) if first_words in each
    )
    return block


def packages_for_debian(page):
    row = re.search(r"Debian 12 or later.*`apt install --no-install-recommends (.*?)`", page.read_text())
    return row[1].split()
