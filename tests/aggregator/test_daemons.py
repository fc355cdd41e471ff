"""`stallscope aggregate`, its options and metrics, and the broker of `up` and `demo`."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from dataclasses import replace
from http.client import HTTPConnection

import pytest

from stallscope.cli.main import run
from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.metrics import Metric, serve_metrics
from stallscope.transport.broker import BrokerError
from stallscope.transport.connection import connected
from stallscope.transport.local_broker import local_broker
from tests.aggregator.batches import summary
from tests.aggregator.conftest import deliver, ingesting, totals
from tests.transport.servers import STALLSCOPE, Process, eventually, free_port

pytestmark = pytest.mark.waits


def get(port, path="/metrics"):
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("GET", path)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def port_of(url):
    return int(url.rpartition(":")[2])


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_aggregate_waits_for_the_broker_serves_metrics_and_stops_cleanly(broker, sink_for, tmp_path):
    variables, port = broker.environment("aggregator"), free_port()
    password = variables.pop("STALLSCOPE_NATS_PASSWORD")
    (tmp_path / "password").write_text(f"{password}\n")
    variables["STALLSCOPE_NATS"] += f",nats://127.0.0.1:{free_port()}"
    options = ["--store", tmp_path / "store", "--metrics", port, "--log-level", "debug"]
    command = [STALLSCOPE, "aggregate", "--nats-password-file", tmp_path / "password", *options]
    broker.kill()
    aggregator = Process(command, tmp_path / "log", "ready", os.environ | variables).start(wait=False)
    try:
        eventually(lambda: "Connection refused" in aggregator.output())
        assert "stallscope_broker_connected 0\n" in get(port)[1]
        broker.start()
        aggregator.await_ready()
        deliver(sink_for(broker.settings("a")), summary(0))
        eventually(lambda: 'stallscope_stored_rows_total{tier="summary"} 2\n' in get(port)[1])
        assert aggregator.end(signal.SIGTERM) == 0
    finally:
        aggregator.end()
    assert password not in aggregator.output() and "Traceback" not in aggregator.output()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "No broker is named"),
        (["--nats", "nats://me:s3cret@127.0.0.1:1"], "holds a credential"),
        (["--nats", "http://127.0.0.1:1"], "not valid"),
        (["--nats", "nats://me:s3cret"], "not valid"),
        (["--nats", "127.0.0.1:1", "--nats-user", "me"], "go together"),
        (["--nats", "127.0.0.1:1", "--nats-password-file", "s3cret"], "Cannot read"),
        (["--nats", "127.0.0.1:1", "--nats-ca", "/dev/null"], "cannot be used"),
        (["--nats", "127.0.0.1:1", "--nats-key", "key.pem"], "no certificate"),
    ],
)
def test_wrong_broker_options(capsys, arguments, message):
    assert run(["rejected", "list", *arguments]) == 2
    error = capsys.readouterr().err
    assert message in error and "s3cret" not in error


def test_metrics_are_escaped_and_survive_bad_clients():
    with serve_metrics("0", lambda: [Metric("odd", "gauge", "Odd", {'a"\n\\': 1}, "name")]) as port:
        socket.create_connection(("127.0.0.1", port)).close()
        assert get(port, "/")[0] == 404
        assert '# TYPE stallscope_odd gauge\nstallscope_odd{name="a\\"\\n\\\\"} 1\n' in get(port)[1]
        with pytest.raises(StallscopeError, match="in use"), serve_metrics(f"127.0.0.1:{port}", list):
            pass
    assert not listens(port)
    with pytest.raises(UsageError), serve_metrics("localhost", list):
        pass


def test_the_local_broker_needs_its_credential_and_keeps_its_streams(tmp_path, store, sink_for):
    async def anonymously(settings):
        async with connected(replace(settings, user=None, password=None), None, "test"):
            pass

    directory = tmp_path / 'a "broker" é'
    with local_broker(directory) as first:
        with pytest.raises(BrokerError, match="refused the credentials"):
            asyncio.run(anonymously(first))
        with pytest.raises(StallscopeError, match="Another broker"), local_broker(directory):
            pass
        taken = port_of(first.urls[0])
        with pytest.raises(StallscopeError, match="in use"), local_broker(tmp_path / "second", taken):
            pass
        with ingesting(first, store):
            sink = sink_for(first)
        deliver(sink, summary(0))
        sink.close()
    assert not listens(taken)
    assert not any(path.stat().st_mode & 0o077 for path in [directory, *directory.rglob("*")])
    with local_broker(directory) as second, ingesting(second, store) as ingest:
        assert ingest.wait_until_stored(60)
    assert (totals(store)[0], second.password) == (1, first.password)


def test_the_local_broker_ignores_ctrl_c_and_dies_with_its_parent(tmp_path):
    script = """
import pathlib, signal, sys
from stallscope.transport.local_broker import local_broker
with local_broker(pathlib.Path(sys.argv[1])) as settings:
    signal.signal(signal.SIGINT, lambda *_: print("interrupted", flush=True))
    print(settings.urls[0], flush=True)
    sys.stdin.read()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], process_group=0, **pipes) as parent:
        port = port_of(parent.stdout.readline())
        os.killpg(parent.pid, signal.SIGINT)
        assert parent.stdout.readline() == "interrupted\n"
        assert listens(port)
        parent.kill()
        eventually(lambda: not listens(port))
