"""What the files of `stallscope nats-config` allow, on a real nats-server with TLS."""

import asyncio
import logging
import queue
import signal
import subprocess

import pytest

from stallscope.cli.main import run
from stallscope.schemas.columns import Tier
from stallscope.transport.broker import CAPTURE_SUBJECT, STREAMS, BrokerError, inbox_prefix
from stallscope.transport.connection import Denied
from stallscope.transport.local_broker import find_server
from stallscope.transport.subjects import subject
from tests.aggregator.batches import summary
from tests.aggregator.conftest import deliver, ingesting, totals
from tests.transport.servers import Broker, certificate, eventually

pytestmark = pytest.mark.waits

SUMMARIES = STREAMS[Tier.SUMMARY]
ODD_HOST = 'db 1.é/*>"$x'


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path / "broker", hosts=("a", "b", ODD_HOST), tls=True) as started:
        yield started


async def nothing(connection):
    return True


def test_a_host_publishes_only_as_itself(broker, store, sink_for, caplog):
    with ingesting(broker.settings("aggregator"), store) as ingest:
        deliver(sink_for(broker.settings(ODD_HOST), ODD_HOST), summary(0, ODD_HOST))
        impostor = sink_for(broker.settings("a"), "b")
        impostor.put(summary(0, "b"))
        eventually(lambda: "may not publish to stallscope.v1.summary.b" in caplog.text)
        assert ingest.wait_until_stored(60)
    assert impostor.pending() == 1
    assert store.query("SELECT DISTINCT host FROM batches") == [{"host": ODD_HOST}]


@pytest.mark.parametrize("who", ["a", "operator"])
def test_only_the_aggregator_manages_the_streams(broker, who):
    for call in (f"STREAM.PURGE.{SUMMARIES}", f"CONSUMER.MSG.NEXT.{SUMMARIES}.aggregators"):
        with pytest.raises(Denied):
            broker.publish(who, f"$JS.API.{call}", b"")


@pytest.mark.parametrize("wanted", [">", "stallscope.v1.summary.b", f"{inbox_prefix('aggregator')}.>"])
def test_a_host_reads_nothing_of_others(broker, wanted):
    async def listen(connection):
        await connection.client.subscribe(wanted)
        async with asyncio.timeout(60):
            while not connection.client.last_error:
                await asyncio.sleep(0.01)
        return str(connection.client.last_error)

    assert "permissions violation for subscription" in broker.call("a", listen)


def test_an_operator_starts_a_capture_and_a_host_cannot(broker, store, sink_for):
    requests = queue.Queue()

    def answering(host):
        return lambda payload, reply: requests.put(payload) or reply(host.encode())

    with ingesting(broker.settings("aggregator"), store):
        for host in "ab":
            sink_for(broker.settings(host), host, on_capture=answering(host))
    with pytest.raises(Denied):
        broker.publish("a", CAPTURE_SUBJECT, b"from a host")

    async def misdirect_acknowledgements(connection):
        for reply in (CAPTURE_SUBJECT, f"$JS.API.STREAM.PURGE.{SUMMARIES}"):
            await connection.client.publish(subject(Tier.SUMMARY, "a"), summary(0).payload, reply=reply)
        await connection.request(subject(Tier.SUMMARY, "a"), summary(1).payload)

    async def capture(connection):
        inbox = connection.client.new_inbox()
        answers = await connection.client.subscribe(inbox)
        await connection.client.publish(CAPTURE_SUBJECT, b"from an operator", reply=inbox)
        return {(await answers.next_msg(60)).data for _ in "ab"}

    broker.call("a", misdirect_acknowledgements)
    assert broker.call("operator", capture) == {b"a", b"b"}
    assert list(requests.queue) == [b"from an operator"] * 2
    assert broker.backlog(SUMMARIES) == 3


def test_refusals_name_the_cause_and_no_secret(broker, tmp_path, sink_for, caplog):
    caplog.set_level(logging.DEBUG, "stallscope")
    (tmp_path / "other").mkdir()
    with pytest.raises(BrokerError, match="--nats-ca"):
        broker.call("a", nothing, ca_file=certificate(tmp_path / "other")[0])
    with pytest.raises(BrokerError, match="refused the credentials"):
        broker.call("a", nothing, user=None, password=None)
    wrong = broker.settings("a", password="not-for-logs")
    sink_for(wrong, wait_s=0)
    eventually(lambda: "refused the credentials" in caplog.text)
    assert "not-for-logs" not in caplog.text + repr(wrong)


def test_tls_is_never_silently_dropped(broker, tmp_path):
    with Broker(tmp_path / "plain") as plain, pytest.raises(BrokerError, match="does not offer TLS"):
        plain.call("a", nothing, ca_file=broker.cert)


def test_hosts_are_added_and_removed_while_the_rest_go_on(broker, store, sink_for, tmp_path):
    def files():
        return {path: path.read_bytes() for path in broker.directory.glob("**/*.env")}

    before, server = files(), (broker.directory / "nats-server.conf").read_bytes()
    removed = broker.settings("b")
    with ingesting(broker.settings("aggregator"), store) as ingest:
        old = sink_for(broker.settings("a"))
        deliver(old, summary(0))
        (tmp_path / "hosts").write_text("# new\nc\n\na\n")
        assert run(["nats-config", str(broker.directory), "--hosts-file", str(tmp_path / "hosts")]) == 0
        assert before.items() < files().items()
        assert (broker.directory / "nats-server.conf").read_bytes() == server
        (broker.directory / "hosts/b.env").unlink()
        assert run(["nats-config", str(broker.directory)]) == 0
        broker.nodes[0].child.send_signal(signal.SIGHUP)
        eventually(lambda: "Reloaded server configuration" in broker.nodes[0].output())
        deliver(sink_for(broker.settings("c"), "c"), summary(0, "c"))
        deliver(old, summary(1))
        assert ingest.wait_until_stored(60)
    assert totals(store)[0] == 3
    with pytest.raises(BrokerError, match="refused the credentials"):
        broker.call("a", nothing, user=removed.user, password=removed.password)


def test_a_cluster_with_tls_gets_private_files_that_the_server_accepts(tmp_path, capsys):
    cert, key = map(str, certificate(tmp_path))
    out = tmp_path / "out dir"
    nodes = ["--node", "nats1.example", "--node", "[::1]:5000", "--tls-cert", cert, "--tls-key", key]
    assert run(["nats-config", str(out), *nodes, "--host", "é" * 126, "--host", "../x", "--host", "A.b"]) == 0
    configs = list(out.glob("nats-server-*.conf"))
    assert len(configs) == 2 and len(list(out.glob("hosts/*.env"))) == 3
    for config in configs:
        subprocess.run([find_server(), "-t", "-c", config], check=True, capture_output=True)
    assert not any(path.stat().st_mode & 0o077 for path in [out, *out.rglob("*")])
    password = (out / "operator.env").read_text().split("=")[-1].strip()
    assert password not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--node", "10.0.0.1"], "in the clear"),
        (["--node", "localhost:x"], "not valid"),
        (["--node", "localhost", "--node", "localhost:4222"], "twice"),
        (["--listen", "0.0.0.0"], "in the clear"),
        (["--listen", "0.0.0.0:4222"], "not an IP address"),
        (["--route-cert", "cert.pem"], "--route-key"),
        (["--tls-cert", "cert.pem"], "--tls-key"),
        (["--host", ""], "not a host name"),
        (["--hosts-file", "/nonexistent"], "Cannot read"),
    ],
)
def test_wrong_usage_writes_nothing(tmp_path, capsys, arguments, message):
    assert run(["nats-config", str(tmp_path / "out"), *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
