"""The broker of `up` and `demo`."""

import asyncio
import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from stallscope.common.errors import StallscopeError
from stallscope.transport.broker import BrokerError
from stallscope.transport.connection import connected
from stallscope.transport.local_broker import local_broker
from tests.aggregator.batches import summary
from tests.aggregator.conftest import deliver, ingesting, totals
from tests.transport.servers import eventually, listens

pytestmark = pytest.mark.waits


def port_of(url):
    return int(url.rpartition(":")[2])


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
