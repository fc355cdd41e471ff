"""This host's own IP addresses, by which reports name it as another host's peer."""

from __future__ import annotations

import array
import fcntl
import ipaddress
import socket
import struct
from contextlib import suppress

MOST_ADDRESSES = 1024  # of each family
_SIOCGIFCONF = 0x8912
_REQUEST = struct.Struct("=20x4s16x")  # struct ifreq, of which only the IPv4 address


def own_addresses() -> set[str]:
    packed = []
    with suppress(OSError), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as asker:
        table = array.array("B", bytes(_REQUEST.size * MOST_ADDRESSES))
        answer = fcntl.ioctl(asker, _SIOCGIFCONF, struct.pack("iP", len(table), table.buffer_info()[0]))
        used = table.tobytes()[: struct.unpack("iP", answer)[0]]
        packed += [address for (address,) in _REQUEST.iter_unpack(used)]
    with suppress(OSError), open("/proc/net/if_inet6", errors="replace") as lines:
        packed += [bytes.fromhex(line[:32]) for line in lines][:MOST_ADDRESSES]
    return {str(address) for address in map(ipaddress.ip_address, packed) if not address.is_loopback}
