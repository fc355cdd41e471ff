"""What can be a host's name."""

from stallscope.common.errors import UsageError

MAX_HOST_BYTES = 253


def checked_host(host: str) -> str:
    if not host or not host.isprintable():
        raise UsageError(f"{host!r} is not a host name", "Give --host some printable text")
    if len(host.encode()) > MAX_HOST_BYTES:
        raise UsageError(f"The host name is longer than {MAX_HOST_BYTES} bytes", "Give --host a shorter one")
    return host
