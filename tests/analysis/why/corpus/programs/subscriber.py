"""A JetStream consumer that pulls from an empty stream. Each pull is answered when it expires."""

import json
import socket
import sys

with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as server, server.makefile("rb") as lines:

    def ask(subject, **fields):
        body = json.dumps(fields)
        server.sendall(f"PUB $JS.API.{subject} inbox {len(body)}\r\n{body}\r\n".encode())
        heading = next(line for line in lines if b"MSG inbox" in line)
        return lines.read(int(heading.split()[-1]) + 2)

    server.sendall(b'CONNECT {"verbose": false, "headers": true}\r\nSUB inbox 1\r\n')
    ask("STREAM.CREATE.jobs", name="jobs", storage="memory")
    config = {"durable_name": "worker", "ack_policy": "explicit"}
    ask("CONSUMER.DURABLE.CREATE.jobs.worker", stream_name="jobs", config=config)
    for _ in range(int(sys.argv[2])):
        for _ in range(10):
            assert b"404" in ask("CONSUMER.MSG.NEXT.jobs.worker", batch=1, no_wait=True)
        assert b"408" in ask("CONSUMER.MSG.NEXT.jobs.worker", batch=1, expires=3 * 10**8)
