"""The NATS subjects that carry a host's batches."""

from __future__ import annotations

import re
from urllib.parse import unquote

from stallscope.schemas.columns import Tier

PREFIX = "stallscope.v1"


def host_token(host: str) -> str:
    """The host as one subject token: every byte but letters, digits, - and _ becomes %XX."""
    return re.sub(rb"[^A-Za-z0-9_-]", lambda match: b"%%%02X" % match[0][0], host.encode()).decode()


def host_of_token(token: str) -> str:
    return unquote(token)


def subject(tier: Tier, host: str) -> str:
    return f"{PREFIX}.{tier.value}.{host_token(host)}"


def parse_subject(text: str) -> tuple[str, str]:
    """The tier and the host."""
    rest, _, token = text.rpartition(".")
    return rest.rpartition(".")[2], host_of_token(token)
