"""Who may ask: by the name that they reached us under, the site that sent them, and their token."""

import hmac
import ipaddress
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import Response

from stallscope.common.errors import StallscopeError

TOKEN = "token"
_REMEMBERED_S = 30 * 86_400
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Refused(StallscopeError):
    pass


class NoToken(StallscopeError):
    pass


@dataclass(frozen=True)
class Access:
    token: str | None
    port: int
    is_loopback: bool = True
    names: Collection[str] = ()  # besides localhost, in lower case
    proxy: str | None = None  # its URL
    is_tls: bool = False

    @property
    def _cookie(self) -> str:
        return f"stallscope-{self.port}"  # cookies are shared between a host's ports

    def check_origin(self, request: Request) -> None:
        host = request.headers.get("host", "")
        if not self._is_ours(host):
            raise Refused(
                f"This server does not answer to the name {host!r}",
                "Start it with --server-name for that name, or with --proxy",
            )
        own = [f"{'https' if self.is_tls else 'http'}://{host}"]
        own += ["://".join(urlsplit(self.proxy)[:2])] if self.proxy else []
        # A link from another site, as in an alert, is a navigation and has no origin.
        is_embedded = is_from_elsewhere(request) and request.headers.get("sec-fetch-dest") != "document"
        if request.headers.get("origin", own[0]) not in own or is_embedded:
            raise Refused("The request came from another origin", "Open the address itself")

    def _is_ours(self, host: str) -> bool:
        """A name that somebody else controls could be pointed at this address. A number cannot."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if name in ("localhost", *self.names, self.proxy and urlsplit(self.proxy).hostname):
                return "@" not in host
            return ipaddress.ip_address(name).is_loopback or not self.is_loopback
        except ValueError:
            return False

    def check_token(self, request: Request) -> None:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        given = [
            *request.query_params.getlist(TOKEN),
            *([bearer] if scheme.lower() == "bearer" else []),
            *filter(None, [request.cookies.get(self._cookie)]),
        ]
        if self.token is not None and not any(map(self._is_right, given)):
            raise NoToken(
                "That is not this server's token" if given else "This server needs its token",
                "It is in the address that `stallscope serve` printed, or in its --token-file",
            )

    def _is_right(self, given: str) -> bool:
        return hmac.compare_digest(given.strip().encode(errors="replace"), (self.token or "").encode())

    def remember(self, request: Request, response: Response) -> None:
        if self.token and any(map(self._is_right, request.query_params.getlist(TOKEN))):
            is_secure = self.is_tls or (self.proxy or "").startswith("https:")
            # Not strict, or the link in an alert would arrive without it.
            response.set_cookie(
                self._cookie, self.token, _REMEMBERED_S, secure=is_secure, httponly=True, samesite="lax"
            )


def is_from_elsewhere(request: Request) -> bool:
    return request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
