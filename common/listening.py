"""A listening socket from an address as it is typed."""

import socket

from stallscope.common.errors import StallscopeError, UsageError


def listen(address: str, what: str, flag: str) -> socket.socket:
    """At `PORT`, which is on loopback, or at `ADDRESS:PORT`."""
    host, _, port = address.rpartition(":")
    if not (port.isascii() and port.isdigit() and int(port) < 2**16):
        raise UsageError(f"{address!r} is no address for {what}", f"Give {flag} PORT or ADDRESS:PORT")
    host = host.strip("[]") or "127.0.0.1"
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, int(port)), family=family)
    except (OSError, TypeError) as error:
        raise StallscopeError(
            f"Cannot serve {what} at {address}: {getattr(error, 'strerror', error)}",
            f"Give {flag} a free port on one of this host's addresses",
        ) from None
