"""Host names, and the NATS subjects that carry them."""

from __future__ import annotations

import re
from urllib.parse import unquote

from stallscope.schemas.columns import Tier
from stallscope.schemas.errors import UsageError

PREFIX = "stallscope.v1"
MAX_HOST_BYTES = 253


def checked_host(host: str) -> str:
    if not host or not host.isprintable():
        raise UsageError(f"{host!r} is not a host name", "Give --host some printable text")
    if len(host.encode()) > MAX_HOST_BYTES:
        raise UsageError(f"The host name is longer than {MAX_HOST_BYTES} bytes", "Give --host a shorter one")
    return host


def host_token(host: str) -> str:
    """The host as one subject token: every byte but letters, digits, - and _ becomes %XX."""
    return re.sub(rb"[^A-Za-z0-9_-]", lambda match: b"%%%02X" % match[0][0], host.encode()).decode()


def host_of_token(token: str) -> str:
    return unquote(token)


def subject(tier: Tier, host: str) -> str:
    return f"{PREFIX}.{tier.value}.{host_token(host)}"
