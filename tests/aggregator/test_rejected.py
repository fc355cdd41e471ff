import json
import os
import socket
import struct
import zlib
from unittest import mock

import pytest
import zstandard

from stallscope.cli.main import run
from stallscope.schemas import batch as batch_format
from stallscope.store import QueryFailed
from stallscope.transport.broker import REJECTED_STREAM
from tests.aggregator.batches import detail, summary
from tests.aggregator.conftest import deliver, ingesting, totals
from tests.transport.servers import eventually

pytestmark = pytest.mark.waits

SUBJECT = "stallscope.v1.summary.a"


@pytest.fixture
def rejected(broker, capsys):
    def command(*arguments, status=0):
        with mock.patch.dict(os.environ, broker.environment("operator")):
            assert run(["rejected", *arguments]) == status
        return capsys.readouterr()

    return command


def listed(rejected):
    return json.loads(rejected("list", "--format", "json").out)["rejected"]


def expanding_too_far():
    stored = zstandard.compress(bytes(batch_format.MAX_EXPANDED_BYTES + 1))
    return struct.pack("<8sHIII", batch_format.MAGIC, 1, len(stored), 0, zlib.crc32(stored)) + stored


def test_bad_batches_are_set_aside_with_their_reasons_and_block_nothing(broker, store, rejected):
    good = summary(0).payload
    bad = {
        "not a stallscope batch": b"",
        "checksum": good[:-1] + bytes([good[-1] ^ 1]),
        "larger than the limit": good.ljust(2**20, b"x"),
        "expands past": expanding_too_far(),
        "format version 9": good[:8] + b"\x09" + good[9:],
        "of the host 'b'": summary(0, "b").payload,
        "claims to be detail": detail(0).payload,
    }
    with ingesting(broker.settings("aggregator"), store) as ingest:
        assert "No batch is set aside" in rejected("list").out
        for payload in bad.values():
            broker.publish("a", SUBJECT, payload)
        broker.publish("a", SUBJECT, good, {"Status": "404", "Stallscope-Sent": "9" * 19})
        assert ingest.wait_until_stored(60)
    assert totals(store) == (1, 1000, 0)
    for row, (reason, payload) in zip(reversed(listed(rejected)), bad.items(), strict=True):
        assert reason in row["reason"]
        assert (row["host"], row["tier"], row["bytes"]) == ("a", "summary", len(payload))
    assert "top 2 of 7" in rejected("list", "--top", "2").out
    assert rejected("replay").out == "Replayed: 6\nLeft, because they were too large to keep whole: 1\n"


def test_a_batch_of_a_newer_version_is_stored_by_a_replay_after_the_upgrade(
    broker, store, rejected, monkeypatch
):
    with monkeypatch.context() as newer:
        newer.setattr(batch_format, "VERSION", 2)
        payload = summary(0).payload
    with ingesting(broker.settings("aggregator"), store) as ingest:
        broker.publish("a", SUBJECT, payload)
        assert ingest.wait_until_stored(60)
        (row,) = listed(rejected)
        assert "No batch is set aside as 99" in rejected("replay", str(row["id"]), "99", status=2).err
        monkeypatch.setattr(batch_format, "VERSION", 2)
        rejected("replay", str(row["id"]))
        assert ingest.wait_until_stored(60)
    assert (totals(store), listed(rejected)) == ((1, 1000, 0), [])


def test_a_batch_that_the_store_refuses_is_found_among_the_others(broker, store, sink_for, rejected):
    class Picky:
        rolling_up = store.rolling_up

        def insert(self, batches, **stamps):
            if any(batch.header.sequence == 13 for batch in batches):
                raise QueryFailed("Unlucky", name="INCORRECT_DATA")
            store.insert(batches, **stamps)

    with ingesting(broker.settings("aggregator"), Picky()) as ingest:
        deliver(sink_for(broker.settings("a")), *map(summary, range(20)))
        assert ingest.wait_until_stored(60)
    assert totals(store)[0] == 19
    assert [row["reason"] for row in listed(rejected)] == ["The store refused the batch: Unlucky"]


@pytest.mark.parametrize("headers", [b"NATS/1.0", b"NATS/1.0 \xff\xff\xff x\r\n\r\n"])
def test_malformed_headers_block_nothing(broker, store, headers):
    settings, payload = broker.settings("a"), summary(0).payload
    login = json.dumps({"user": settings.user, "pass": settings.password, "headers": True}).encode()
    publish = b"HPUB %s %d %d" % (SUBJECT.encode(), len(headers), len(headers + payload))
    with (
        ingesting(broker.settings("aggregator"), store),
        socket.create_connection(("127.0.0.1", int(broker.urls[0].rpartition(":")[2]))) as raw,
    ):
        raw.sendall(b"CONNECT %s\r\n%s\r\n%s%s\r\n" % (login, publish, headers, payload))
        eventually(lambda: totals(store)[0] + broker.backlog(REJECTED_STREAM) == 1)


def test_a_broker_that_no_aggregator_has_used_or_that_is_down(broker, rejected):
    assert "No aggregator has used" in rejected("list", status=1).err
    broker.kill()
    assert "Connection refused" in rejected("replay", status=1).err
