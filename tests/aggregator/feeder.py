"""A collector's delivery side, fed with made-up batches. Its journal says what it was given.

python -m tests.aggregator.feeder HOST SPOOL JOURNAL DETAIL_ROWS
"""

import itertools
import os
import signal
import sys
import threading
import time
from pathlib import Path

from stallscope.collector.delivery.publisher import NatsSink
from stallscope.transport.broker import BrokerSettings
from tests.aggregator.batches import detail, summary

WINDOW_NS = 100_000_000


def main(host, spool, journal_path, detail_rows):
    urls, user, password = (os.environ[f"STALLSCOPE_NATS{name}"] for name in ("", "_USER", "_PASSWORD"))
    sink = NatsSink(BrokerSettings(tuple(urls.split(",")), user, password), host, Path(spool), 2**30)
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    sink.start(0)
    run = start = time.time_ns()
    print("ready", flush=True)
    with open(journal_path, "ab", buffering=0) as journal:

        def put(batch):
            sink.put(batch)
            journal.write(f"{run} {batch.header.tier.value} {batch.header.sequence}\n".encode())

        for sequence in itertools.count():
            # Windows follow the clock, so that the runs of one host never overlap.
            time.sleep(max(0, start + (sequence + 1) * WINDOW_NS - time.time_ns()) / 1e9)
            stopping = stop.is_set() and sink.flush(120)
            place = {"host": host, "run": run, "start": start, "window_ns": WINDOW_NS}
            put(detail(sequence, rows=int(detail_rows), **place))
            put(summary(sequence, losses=sink.take_losses(), **place))
            if stopping:
                break
    delivered = sink.flush(120)
    sink.close()
    return 0 if delivered else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
