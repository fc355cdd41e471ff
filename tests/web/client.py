import http.client
import json
import ssl
from dataclasses import dataclass
from urllib.parse import parse_qs, urlsplit


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    text: str

    def json(self):
        return json.loads(self.text)


class Client:
    """Of the address that a server printed. It connects to loopback, whatever name that has."""

    def __init__(self, address, server=None):
        self.address, self.server, parts = address, server, urlsplit(address)
        self.port, self.base = parts.port, address.partition("?")[0]
        (self.token,) = parse_qs(parts.query).get("token", [None])
        self.authority = None  # the certificate to trust

    def send(self, path, method="GET", **headers):
        if self.authority:
            context = ssl.create_default_context(cafile=self.authority)
            connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=context)
        else:
            connection = http.client.HTTPConnection("127.0.0.1", self.port)
        headers = {"authorization": f"Bearer {self.token}"} | headers
        connection.request(
            method, f"/{path}", headers={k.replace("_", "-"): v for k, v in headers.items() if v}
        )
        return connection

    def get(self, path, method="GET", **headers):
        connection = self.send(path, method, **headers)
        try:
            answer = connection.getresponse()
            return Answer(answer.status, answer.headers, answer.read().decode(errors="replace"))
        finally:
            connection.close()
