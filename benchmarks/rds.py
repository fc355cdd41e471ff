"""What a collector with the rds probe takes of qperf's message rate, over soft-RoCE in guests.

In one guest, with one CPU whose clock counts instructions, both ends pay and the figures repeat. Two guests
run by the host's clock, so their rounds vary.
"""

import argparse
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager

from benchmarks import measure
from tests.guest import qperf
from tests.guest.lab import KERNELS, Guest, LinkedGuests

TESTS = {
    "rds_bw (8 KB)": ("rds_bw",),
    "rds_lat (1 byte)": ("rds_lat",),
    "rds_bw -m 1K": ("rds_bw", "-m", 1024),
}
_MAPS_MB = "bpftool map | awk '/memlock/ {sum += $NF} END {print sum / 2^20}'"


@contextmanager
def collectors(guests, command):
    with ExitStack() as stack:
        for guest in guests:
            collector = guest.start(command)
            stack.callback(collector.stop)
            collector.wait_for_line("ready")
            assert "attached to rds and rds_rdma" in collector.stderr, collector.stderr
        time.sleep(2)
        yield


def compare(guests, server, arguments):
    rates = defaultdict(list)

    def run(traced):
        for name, (test, *options) in TESTS.items():
            rates[name, traced].append(
                qperf.measure(guests[0], server, test, arguments.seconds, *options)["msg_rate"]
            )

    qperf.measure(guests[0], server, "rds_lat", 1)  # sets the connection up
    for _ in range(arguments.rounds):
        run(traced=False)
        with collectors(guests, ["stallscope", "collect", "--probes", "rds", "--output", "/tmp/batches"]):
            run(traced=True)
            maps_mb = float(guests[0].run(_MAPS_MB).stdout)
    for name in TESTS:
        plain, traced = rates[name, False], rates[name, True]
        costs = [100 * (1 - with_it / without) for with_it, without in zip(traced, plain, strict=True)]
        print(f"  {name}: {measure.spread(plain)} a second untraced; cost {measure.spread(costs, '.1f')}%")
    print(f"  maps: {maps_mb:.0f} MB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=10, help="of each test; 10 is a whole window")
    parser.add_argument("--kernel", choices=KERNELS, default="6.12")
    arguments = parser.parse_args()
    print("One guest, by instructions:")
    with Guest(arguments.kernel, rdma=True, own_time=True, cpus=1) as guest:
        qperf.serve(guest, "lo")
        compare([guest], guest.addresses[0], arguments)
    print("Two guests, by the host's clock:")
    with LinkedGuests(arguments.kernel, cpus=1) as pair:
        qperf.serve(pair.b)
        compare(pair.guests, pair.b.addresses[0], arguments)


if __name__ == "__main__":
    main()
