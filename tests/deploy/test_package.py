"""The Debian package's whole life under systemd, with the unit's hardening and the guest's own bcc."""

from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from tests.deploy import hosts, services
from tests.guest import installed, roots
from tests.guest.lab import BROKER_URL, Guest
from tests.tracing import Recording, running, wait_until
from tests.transport.servers import Broker

pytestmark = [pytest.mark.guest, pytest.mark.timeout(1500)]

UNIT = "stallscope-collect"
SETTINGS = {
    "STALLSCOPE_NATS": BROKER_URL,
    "STALLSCOPE_COLLECT_WINDOW": "1s",
    "STALLSCOPE_COLLECT_DETAIL": "always",
}
EVERY_FILE = "find /etc /usr /var -xdev -path '*stallscope*' -prune"


@pytest.fixture(scope="module")
def life(tmp_path_factory):
    folder, seen = tmp_path_factory.mktemp("package"), SimpleNamespace()
    broker = Broker(folder / "broker", hosts=["db1"])
    with roots.disk(installed.with_systemd(), folder / "root.img") as root:
        package = installed.package(root / "root").name
        hosts.build_shop(root / "root")
    port = urlsplit(broker.urls[0]).port
    with Guest(name="db1", root=folder / "root.img", systemd=True, broker_port=port, own_time=True) as guest:
        variables = "".join(
            f"{name}={value}\n" for name, value in (broker.environment("db1") | SETTINGS).items()
        )
        guest.run("install -D -m 600 /dev/stdin /etc/stallscope/host.env", input=variables)
        guest.run(f"apt-get install --yes /root/{package}")
        seen.log = services.wait_for(guest, UNIT)

        # The broker is down, so all of this must wait in the spool, through a reboot.
        seen.truth = hosts.play(guest, "/root/shop", lambda: guest.run(["sleep", "1"]))
        seen.processes = _processes(guest)
        guest.reboot()
        services.wait_for(guest, UNIT)

        seen.recording = Recording(folder / "store")
        with broker, running("aggregate", "--store", folder / "store", env=broker.environment("aggregator")):
            spooled = "ls /var/lib/stallscope-collect/spool | grep -c batch || true"
            wait_until(lambda: int(guest.run(f"sleep 1; {spooled}").stdout) <= 2, "the spool to empty")
            guest.run("apt-get purge --yes stallscope-collector")
            ended = "SELECT 1 FROM collector_health WHERE ended_cleanly"
            wait_until(lambda: len(seen.recording.sql(ended)) == 2, "the last window")
        seen.left = guest.run(EVERY_FILE).stdout.split(), guest.run("ls /etc/stallscope").stdout.split()
        seen.state = guest.run(["systemctl", "is-active", UNIT], check=False).stdout.strip()
    (folder / "root.img").unlink()
    return seen


def _processes(guest):
    """Each one's user and nice value."""
    script = f"""for pid in $(cat /sys/fs/cgroup/system.slice/{UNIT}.service/cgroup.procs); do
        echo $(stat -c %U /proc/$pid/task/$pid) $(cut -d ' ' -f 19 /proc/$pid/stat); done"""
    return sorted(guest.run(script).stdout.splitlines())


@pytest.mark.parametrize("check", hosts.CHECKS)
def test_the_unit_traces_as_well_as_a_shell_does(life, check):
    check(life.recording, life.truth)


def test_every_probe_loads_and_each_process_has_its_user_and_priority(life):
    assert "with sched, disk, irq, priorities, stacks, waits, workqueues, requests, user_stacks" in life.log
    assert life.processes == ["nobody 0", "root -20", "stallscope -20"]


def test_a_reboot_loses_nothing(life):
    services.check_nothing_lost(life.recording, runs=2)


def test_purging_leaves_only_the_credential_that_it_did_not_bring(life):
    assert life.left == (["/etc/stallscope"], ["host.env"]) and life.state == "inactive"
