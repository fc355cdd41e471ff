"""The image, the Compose file and the DaemonSet, under Debian 13's Docker and a real kubelet, in a guest."""

import json
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from tests.deploy import services
from tests.deploy.containers import cluster, images
from tests.deploy.services import PATIENCE_S
from tests.guest.host import CHECKOUT
from tests.guest.lab import BROKER_URL, Guest
from tests.tracing import Recording, running, wait_until
from tests.transport.servers import Broker

pytestmark = [pytest.mark.guest, pytest.mark.thorough, pytest.mark.timeout(3600)]

MANUAL = CHECKOUT / "docs/install.md"
COMPOSE = "cd /root/stallscope/deploy/containers; docker compose"
STORING = "aggregator clickhouse"
SPIN = "printf {} >/proc/$$/comm; while :; do :; done"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """With the image built, as install.md says."""
    folder = tmp_path_factory.mktemp("containers")
    plane, broker = cluster.ControlPlane(folder / "kubernetes"), Broker(folder / "broker", hosts=["node1"])
    disk = images.disk(folder, cluster.put_kubelet)
    ports = {"broker_port": urlsplit(broker.urls[0]).port, "ports": [plane.port]}
    with Guest("6.12", name="node1", root=disk, systemd=True, memory_mb=6144, avx2=True, **ports) as guest:
        images.load(guest)
        build, start = services.commands_in(MANUAL, "docker build").split("\n\n")
        guest.run(build, cwd="/root/stallscope", timeout=3 * PATIENCE_S)
        yield SimpleNamespace(guest=guest, start=start, plane=plane, broker=broker, folder=folder)
    disk.unlink()


def _until_logged(guest, command, pattern):
    def logged():
        log = guest.run(f"sleep 5; {command} 2>&1", check=False).stdout
        assert "Traceback" not in log and "error:" not in log, log
        return pattern in log and log

    return wait_until(logged, f"{pattern!r} from {command}", PATIENCE_S)


def test_compose_stores_what_a_collector_in_a_container_sees_of_the_host_and_of_other_containers(node):
    guest = node.guest
    # The manual's `stallscope` is the image's here, since the guest has no other.
    in_image = 'docker run --rm --network host -v "$PWD:$PWD" -w "$PWD" stallscope'
    script = services.commands_in(MANUAL, "docker compose up").replace("stallscope nats", f"{in_image} nats")
    guest.run(script, cwd="/root/stallscope", timeout=2 * PATIENCE_S)
    _until_logged(guest, f"{COMPOSE} logs aggregator", "ready")
    guest.run("install -D /root/stallscope/deploy/containers/nats/hosts/node1.env /etc/stallscope/host.env")
    guest.run(f"{COMPOSE} pause {STORING}")  # emulated, they would leave the collector no time
    guest.run(node.start.replace("tls://nats.example.com", "nats://127.0.0.1"))
    log = _until_logged(guest, "docker logs stallscope", "ready")
    assert "with sched, disk, irq, priorities, stacks, waits, workqueues, requests, user_stacks" in log

    with guest.start(["taskset", "-c", "1", "sh", "-c", SPIN.format("victim")]) as victim:
        hog = "docker run --detach --name backup --network none --cpuset-cpus 1 --cpu-shares 20000"
        guest.run([*hog.split(), "debian:12-slim", "sh", "-c", SPIN.format("hog")])
        guest.run("sleep 20; docker rm --force backup")
    guest.run(f"docker stop --time {PATIENCE_S} stallscope", timeout=2 * PATIENCE_S)
    guest.run(f"{COMPOSE} unpause {STORING}")

    def report(arguments):
        command = f"{COMPOSE} run --rm --no-deps -T migrate {arguments} --format json"
        return json.loads(guest.run(command, timeout=PATIENCE_S).stdout)

    wait_until(
        lambda: report("sql 'SELECT 1 FROM collector_health WHERE ended_cleanly'")["rows"], "its end", 600
    )
    top = report(f"thieves --pid {victim.pid}")["thieves"][0]
    assert (top["name"], top["unit_name"]) == ("hog", "container backup")
    assert "hog" in {row["comm"] for row in report("thieves --container backup")["threads"]}
    # Older than the collector, and outside its container.
    assert [row["comm"] for row in report("thieves --tid 1")["threads"]] == ["systemd"]
    guest.run(f"{COMPOSE} down --timeout 1; docker rm stallscope")


def _pod(namespace, name, container, cpu):
    command = ["taskset", "-c", "1", "sh", "-c", SPIN.format(container).replace("$$", "$$$$")]
    started = {"name": container, "image": "stallscope", "imagePullPolicy": "Never", "command": command}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"namespace": namespace, "name": name},
        "spec": {
            "nodeName": "node1",
            "hostNetwork": True,
            "automountServiceAccountToken": False,
            "containers": [started | {"resources": {"requests": {"cpu": cpu}}}],
        },
    }


def test_the_daemonset_runs_on_a_kubelet_and_reports_name_its_pods(node):
    guest, broker, store = node.guest, node.broker, node.folder / "store"
    pause = """printf 'FROM stallscope\\nENTRYPOINT ["sleep", "infinity"]' | docker build --tag pause -"""
    guest.run(f"{pause}; docker save stallscope pause | ctr -n k8s.io images import -", timeout=PATIENCE_S)
    guest.run("systemctl stop docker.socket docker; rm -rf /var/lib/stallscope-collect")
    credential = (broker.directory / "hosts/node1.env").read_text()
    guest.run("install -D -m 600 /dev/stdin /etc/stallscope/host.env", input=credential)
    manifest = (CHECKOUT / "deploy/kubernetes/daemonset.yaml").read_text()
    manifest = manifest.replace("tls://nats.example.com:4222", BROKER_URL)
    manifest = manifest.replace(
        "registry.example.com/stallscope:0.1.0", "stallscope\n          imagePullPolicy: Never"
    )
    recording = Recording(store)

    def count(view):
        return len(recording.sql(f"SELECT 1 FROM {view}"))

    with (
        broker,
        running("aggregate", "--store", store, env=broker.environment("aggregator")),
        node.plane.running() as plane,
    ):
        plane.kubectl("apply", "--filename", "-", input=manifest)
        for namespace in ("shop", "batch"):
            plane.kubectl("create", "namespace", namespace)
        plane.join(guest)
        _until_logged(guest, "cat /var/log/containers/stallscope-collect-*", "ready")
        for pod in (_pod("shop", "web-0", "server", "10m"), _pod("batch", "report-7", "cruncher", "1")):
            plane.kubectl("create", "--filename", "-", input=json.dumps(pod))
        both = "containers WHERE container IN ('server', 'cruncher')"
        wait_until(lambda: guest.run("sleep 5") and count(both) == 2, "the pods' names", PATIENCE_S)
        guest.run("sleep 20")
        # Emulated, the collector is far behind by now, and needs the CPU and some time to finish.
        for namespace, grace_s in (("shop", 1), ("batch", 1), ("stallscope", PATIENCE_S)):
            plane.kubectl(
                "delete", "pod", "--all", "--wait=false", f"-n={namespace}", f"--grace-period={grace_s}"
            )
        wait_until(lambda: count("collector_health WHERE ended_cleanly"), "its last window", PATIENCE_S)

    (verdict,) = recording.report("why", "--namespace", "shop", "--container", "server")["verdict"]
    assert "pod batch/report-7/cruncher" in verdict["text"], verdict["text"]
    threads = recording.report("thieves", "--pod", "shop/web-*")["threads"]
    assert (
        "pod shop/web-0/server"
        in {row["unit_name"] for row in threads}
        <= {"pod shop/web-0/server", "pod shop/web-0"}
    )
