"""Debian's qperf, between guests or inside one."""

import re

# Its server names a port before it listens there. With no reset, the client's connect is simply repeated.
_NO_RESETS = """tc qdisc add dev {0} clsact
tc filter add dev {0} egress protocol ip u32 match ip protocol 6 0xff match u8 4 4 at 33 action drop"""


def serve(guest, device="eth0"):
    guest.run(_NO_RESETS.format(device))
    return guest.start(["qperf"])


def measure(guest, server, test, seconds, *options):
    """Its figures by name, unscaled."""
    command = ["qperf", server, "-t", seconds, "-uu", "-vv", "-e", 12, *options, test]
    figures = re.findall(r"^ +(\w+) += +([\d,.]+)", guest.run(command).stdout, re.MULTILINE)
    return {name: float(value.replace(",", "")) for name, value in figures}
