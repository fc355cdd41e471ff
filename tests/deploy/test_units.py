"""All five units in one guest: installed as the first release's install.md says, and then upgraded."""

import json
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from tests.deploy import services
from tests.deploy.services import PATIENCE_S
from tests.guest import roots
from tests.guest.host import CHECKOUT
from tests.guest.lab import RDS_TRAFFIC, Guest
from tests.tracing import Recording, wait_until

pytestmark = [pytest.mark.guest, pytest.mark.thorough, pytest.mark.timeout(3600)]

FIRST_RELEASE = "c67246a"
MANUAL = CHECKOUT / "docs/install.md"
DAEMONS = "stallscope-aggregate stallscope-collect"
RECEIVE = "receive --transport tcp --local 10.8.0.11"
SEND = "send --transport tcp --local 10.8.0.1 --peer 10.8.0.11 --count 100"
# What the manual leaves to its reader. The broker's name leads to an address that is not the one it binds.
SET_UP = r"""
systemctl disable --now nats-server
echo 127.0.0.1 nats.example.com >>/etc/hosts
echo db1 >hosts.txt
install -d /etc/stallscope/nats
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
    -addext subjectAltName=DNS:nats.example.com -out cert.pem -keyout key.pem
install -m 644 cert.pem /etc/stallscope/ca.pem
sed -i 's/^# nats-ca/nats-ca/' /etc/stallscope/config.toml
{credentials}
install -g stallscope-nats -m 640 nats/*.conf cert.pem key.pem /etc/stallscope/nats/
install -m 600 nats/aggregator.env /etc/stallscope/
install -m 600 nats/hosts/db1.env /etc/stallscope/host.env
systemctl enable --now stallscope-nats {daemons}
"""
RECEIVER = """
from http.server import *
class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        print(self.rfile.read(int(self.headers["Content-Length"])).decode(), flush=True)
        self.send_response(200)
        self.end_headers()
HTTPServer(("127.0.0.1", 9093), Handler).serve_forever()
"""
FIRST_PAGE = """
import urllib.request
token = open("/var/lib/stallscope-serve/token").read().strip()
headers = {"Authorization": f"Bearer {token}"}
asked = urllib.request.Request("http://127.0.0.1:9473/api/hosts", headers=headers)
print(urllib.request.urlopen(asked).read().decode())
"""


def _disk(folder):
    """pip needs its index, so it runs before the boot."""
    base = roots.bare(
        "bookworm",
        (*roots.LAB, *roots.SYSTEMD, *services.packages_for_debian(MANUAL), "nats-server", "openssl"),
    )
    with roots.disk(base, folder / "root.img", 8) as root:
        (root / "root/old").mkdir()
        old = subprocess.check_output(
            ["git", "-c", "safe.directory=*", "archive", FIRST_RELEASE], cwd=CHECKOUT
        )
        subprocess.run(["tar", "-x"], input=old, cwd=root / "root/old", check=True)
        steps = services.commands_in(root / "root/old/docs/install.md", "-m venv").replace(
            "PYTHON", "python3"
        )
        steps = steps.replace("install .", "install '.[embedded]'").replace("stallscope doctor", "#")
        steps = steps.replace("systemctl daemon-reload", "")
        roots.run_in(root, steps, "/root/old")
        roots.copy_checkout(root / "root/new")
        roots.run_in(root, "/opt/stallscope/bin/pip wheel --wheel-dir ../wheels '.[web]'", "/root/new")
    return folder / "root.img"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder, seen = tmp_path_factory.mktemp("units"), SimpleNamespace()
    (folder / "shared").mkdir()
    disk = _disk(folder)
    hardware = {"memory_mb": 4096, "avx2": True, "own_time": True, "share": [folder / "shared"]}
    with Guest(name="db1", root=disk, systemd=True, **hardware) as guest:

        def run(script):
            return guest.run(
                script, cwd="/root", timeout=PATIENCE_S, env={"STALLSCOPE_BCC_PYTHON": ""}
            ).stdout

        def wait_for_daemons():
            for unit in DAEMONS.split():
                services.wait_for(guest, unit)
            wait_until(lambda: _has_delivered(run), "a batch to be stored", PATIENCE_S)

        run(SET_UP.format(credentials=services.commands_in(MANUAL, "--hosts-file"), daemons=DAEMONS))
        wait_for_daemons()

        upgrade = services.commands_in(CHECKOUT / "docs/operations.md", "systemctl stop")
        offline = "export PIP_NO_INDEX=1 PIP_FIND_LINKS=/root/wheels"
        run(f"cd new; {offline}\n" + upgrade.replace("FILE", "$(echo /root/wheels/stallscope-*.whl)"))
        wait_for_daemons()
        guest.reboot()
        wait_for_daemons()

        guest.start_rds(rdma=False)
        services.wait_for(guest, "stallscope-collect", "attached to rds")
        with guest.start([*RDS_TRAFFIC, *RECEIVE.split()]) as receiver:
            receiver.wait_for_line("^ready")
            guest.run([*RDS_TRAFFIC, *SEND.split()])

        run("systemctl stop stallscope-collect")
        seen.doctor = json.loads(run("stallscope doctor --format json"))
        ended = "stallscope sql --format json 'SELECT 1 FROM collector_health WHERE ended_cleanly'"
        wait_until(lambda: len(json.loads(run(ended))["rows"]) == 3, "the last window", PATIENCE_S)
        run("systemctl stop stallscope-aggregate")
        run(f"tar -C /var/lib/stallscope-aggregate -cf {folder}/shared/store.tar store")

        # A collector that dies gives the alerts something to tell.
        run(f"systemctl start {DAEMONS}")
        wait_for_daemons()
        run("systemctl kill --signal KILL stallscope-collect; systemctl stop stallscope-collect")
        with guest.start(["python3", "-c", RECEIVER]) as alerts:
            run(services.commands_in(MANUAL, "alerts.env").replace("\ncat ", "\n# "))
            services.wait_for(guest, "stallscope-serve")
            seen.page = json.loads(guest.run(["python3", "-c", FIRST_PAGE], timeout=PATIENCE_S).stdout)
            seen.alert = alerts.wait_for_line("StallscopeSilentHost", PATIENCE_S)
    disk.unlink()
    shutil.unpack_archive(folder / "shared/store.tar", folder)
    subprocess.run(["chown", "-R", "0:0", folder / "store"], check=True)
    seen.recording = Recording(folder / "store")
    return seen


def _has_delivered(run):
    """By the aggregator's own metrics, since it was last started."""
    fetch = "import urllib.request as u; print(u.urlopen('http://127.0.0.1:9472/metrics').read().decode())"
    lines = run(f'sleep 5; python3 -c "{fetch}"').splitlines()
    return any(
        line.startswith("stallscope_stored_batches_total") and float(line.split()[-1]) for line in lines
    )


def test_an_upgrade_from_the_first_release_and_a_reboot_lose_nothing(fleet):
    services.check_nothing_lost(fleet.recording, runs=3)


def test_doctor_finds_every_probe_and_the_units_own_settings(fleet):
    checks = {row["name"]: row["available"] for row in fleet.doctor["probes"] + fleet.doctor["services"]}
    assert {name for name, is_well in checks.items() if not is_well} == {"clock"}  # a guest has no NTP


def test_the_rds_probe_attaches_late_inside_the_units_sandbox(fleet):
    assert sum(row["send_msg"] or 0 for row in fleet.recording.report("rds")["connections"]) == 100


def test_the_web_interface_and_the_alerts_read_the_aggregators_store(fleet):
    assert [row["host"] for row in fleet.page["hosts"]] == ["db1"]
    assert "db1 stopped reporting" in fleet.alert
