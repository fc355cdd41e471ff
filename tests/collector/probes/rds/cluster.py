"""Two linked guests, one on each kernel, whose collectors publish to one broker and one store."""

import json
import time
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

from stallscope.collector.privileged.priority import NICE
from tests.guest.lab import BROKER_URL, RDS_TRAFFIC, LinkedGuests
from tests.tracing import Recording, running, wait_until
from tests.transport.servers import Broker

NODES = ("node1", "node2")
PROBES = "sched,irq,rds"


class Cluster:
    def __init__(self, pair, collectors):
        self.pair, self.collectors = pair, collectors
        self.periods = {}

    def other(self, guest):
        return self.pair.b if guest is self.pair.a else self.pair.a

    def load_modules(self, rdma):
        """Returns once both probes have attached, and a window has begun since."""
        for guest in self.pair.guests:
            guest.start_rds(rdma=rdma)
        for collector in self.collectors:
            collector.wait_for_line("attached to rds" + " and rds_rdma" * rdma + " and rds_tcp")
        time.sleep(1)

    @contextmanager
    def collectors_taking_turns(self):
        """At its own priority an emulated collector keeps ksoftirqd waiting for up to 170 ms a window."""
        self._renice(0)
        yield
        self._renice(NICE)

    def _renice(self, nice):
        for guest, collector in zip(self.pair.guests, self.collectors, strict=True):
            keeper = f"$(cat /proc/{collector.pid}/task/*/children)"
            threads = f"for pid in {collector.pid} {keeper}; do ls /proc/$pid/task; done"
            guest.run(f"renice --priority {nice} --pid $({threads})")

    @contextmanager
    def period(self, name):
        """Notes the block's start and end in `periods`, in epoch seconds."""
        start = time.time()
        yield
        self.periods[name] = start, time.time()


@contextmanager
def cluster(directory, store, rdma=False, probes=PROBES, ahead_s=0):
    """The store holds all that the collectors saw once the block has ended. node2's clock may be ahead."""
    started = int(time.time())
    with ExitStack() as stack:
        broker = stack.enter_context(Broker(directory / "broker", hosts=NODES))
        stack.enter_context(running("aggregate", "--store", store, env=broker.environment("aggregator")))
        port = urlsplit(broker.urls[0]).port
        pair = stack.enter_context(LinkedGuests("6.1", kernel_b="6.12", rdma=rdma, broker_port=port))
        if ahead_s:
            pair.b.run(["date", "--set", f"+{ahead_s} seconds"])
        collectors = [
            guest.start(
                ["stallscope", "collect", "--window", "1s", "--detail", "off", "--probes", probes],
                env=broker.environment(guest.name) | {"STALLSCOPE_NATS": BROKER_URL},
            )
            for guest in pair.guests
        ]
        for collector in collectors:
            collector.wait_for_line("ready")
        yield Cluster(pair, collectors)
        for collector in collectors:
            assert "Traceback" not in collector.stop().stderr, collector.stderr
        wait_until(lambda: _ended_runs(store, started) == len(NODES), "the last windows")


def _ended_runs(store, since):
    return len(Recording(store).sql(f"SELECT 1 FROM collector_health WHERE ended_cleanly AND time > {since}"))


def traffic(guest, role, program=RDS_TRAFFIC, **options):
    """Starts rds_traffic. A list repeats its option, and True is a flag."""
    words = []
    for name, given in options.items():
        for value in given if isinstance(given, list | tuple) else [given]:
            words += [f"--{name}"] if value is True else [f"--{name}", value]
    return guest.start([*program, role, *words])


def ready(processes):
    for process in processes:
        process.wait_for_line("^ready")
    return processes


def counted(process):
    """What a sender or receiver that has ended says it did, per connection."""
    return json.loads(process.wait().stdout)["connections"]
