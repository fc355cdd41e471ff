import asyncio
import signal
from contextlib import suppress

import nats.errors
import pytest

from stallscope.cli.main import run
from stallscope.transport.broker import BrokerError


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


def test_a_reset_with_data_still_to_send_is_noticed_as_a_lost_connection(broker):
    (node,) = broker.nodes

    async def publish_through_a_reset(connection):
        client = connection.client
        node.child.send_signal(signal.SIGSTOP)
        await client.publish("stallscope.v1.summary.a", b"unread, so that the end is a reset")
        await asyncio.sleep(0.1)
        node.end()
        with suppress(nats.errors.ConnectionClosedError):
            while True:
                await client.publish("stallscope.v1.summary.a", b"unsent")
                await asyncio.sleep(0)
        async with asyncio.timeout(30):
            await connection.until_lost()

    with pytest.raises(BrokerError, match="was lost"):
        broker.call("a", publish_through_a_reset)
