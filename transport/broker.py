"""How to reach NATS, and the names that both sides use there."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from stallscope.common.errors import StallscopeError, UsageError
from stallscope.schemas.columns import Tier
from stallscope.transport.subjects import PREFIX, host_token

if TYPE_CHECKING:
    import ssl

STREAMS = {Tier.SUMMARY: "STALLSCOPE_SUMMARY", Tier.DETAIL: "STALLSCOPE_DETAIL"}
CONSUMER = "aggregators"
REJECTED_STREAM = "STALLSCOPE_REJECTED"
REJECTED_SUBJECT = f"{PREFIX}.rejected"
CAPTURE_SUBJECT = f"{PREFIX}.capture"
_INBOX_ROOT = "_INBOX"
# The sender's UTC clock, in nanoseconds, at the moment of publishing.
SENT_HEADER = "Stallscope-Sent"


class BrokerError(StallscopeError):
    """The broker cannot be reached, or refused something."""


def inbox_prefix(user: str | None) -> str:
    """Each user has its own inboxes, so that the broker can keep others from reading them."""
    return f"{_INBOX_ROOT}.{host_token(user)}" if user else _INBOX_ROOT


@dataclass(frozen=True)
class BrokerSettings:
    urls: tuple[str, ...]
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None

    def __post_init__(self) -> None:
        if not self.urls:
            raise UsageError("No broker is named", "Give --nats nats://HOST:4222, or set STALLSCOPE_NATS")
        for url in self.urls:
            _check_url(url)
        if (self.user is None) != (self.password is None):
            raise UsageError(
                "A NATS user and its password go together",
                "Give --nats-user, and --nats-password-file or STALLSCOPE_NATS_PASSWORD",
            )
        if self.key_file and not self.cert_file:
            raise UsageError("--nats-key has no certificate", "Give --nats-cert too")

    def tls_context(self) -> ssl.SSLContext | None:
        """Reads the TLS files. Any of them, or one tls:// URL, makes TLS a must for every URL."""
        if not (self.ca_file or self.cert_file or any(url.startswith("tls://") for url in self.urls)):
            return None
        import ssl

        reading = self.ca_file
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if reading := self.cert_file:
                # With no password given, OpenSSL would prompt for an encrypted key's.
                context.load_cert_chain(reading, self.key_file, password="")
        except OSError as error:
            raise UsageError(
                f"The TLS file {reading} cannot be used: {error.strerror}",
                "--nats-ca, --nats-cert and --nats-key take readable, unencrypted PEM files",
            ) from None
        return context


def _check_url(url: str) -> None:
    # Neither message repeats the URL, which may hold a password.
    if "@" in url:
        raise UsageError(
            "A --nats URL holds a credential, which process lists would show",
            "Use --nats-user, and --nats-password-file or STALLSCOPE_NATS_PASSWORD",
        )
    try:
        parts = urlsplit(url if "://" in url else f"nats://{url}")
        valid = parts.scheme in ("nats", "tls") and parts.port != 0 and parts.path in ("", "/")
        valid = valid and bool((parts.hostname or "").encode("idna")) and not parts.query
    except ValueError:
        valid = False
    if not valid:
        raise UsageError("A --nats URL is not valid", "Write nats://HOST:PORT or tls://HOST:PORT")
