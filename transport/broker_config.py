"""A fleet's nats-server configuration and credentials, as files in one private directory."""

from __future__ import annotations

import hashlib
import ipaddress
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.files import write_private
from stallscope.schemas.columns import Tier
from stallscope.schemas.hosts import checked_host
from stallscope.transport.broker import CAPTURE_SUBJECT, REJECTED_STREAM, REJECTED_SUBJECT, inbox_prefix
from stallscope.transport.credentials import credential
from stallscope.transport.subjects import PREFIX, host_of_token, host_token, subject

DEFAULT_NODE = "127.0.0.1:4222"
CLUSTER_PORT_OFFSET = 2000
USERS_FILE = "users.conf"
HOST_USER = "host-"
_BATCH_SUBJECTS = [f"{PREFIX}.{tier.value}.*" for tier in Tier]


@dataclass(frozen=True)
class Node:
    address: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Node:
        try:
            parts = urlsplit(f"//{text}")
            port = 4222 if parts.port is None else parts.port
            if (
                re.fullmatch(r"[\w.:\[\]-]+", text)
                and parts.hostname
                and 0 < port < 2**16 - CLUSTER_PORT_OFFSET
            ):
                return cls(parts.hostname, port)
        except ValueError:
            pass
        raise UsageError(
            "A --node is not valid",
            f"Write HOST or HOST:PORT, with a port below {2**16 - CLUSTER_PORT_OFFSET}",
        )

    def at(self, offset: int = 0) -> str:
        return (f"[{self.address}]" if ":" in self.address else self.address) + f":{self.port + offset}"

    @property
    def name(self) -> str:
        return re.sub(r"[^\w-]", "-", f"{self.address}-{self.port}")

    @property
    def is_name(self) -> bool:
        try:
            ipaddress.ip_address(self.address)
        except ValueError:
            return True
        return False

    @property
    def is_loopback(self) -> bool:
        return self.address == "localhost" if self.is_name else ipaddress.ip_address(self.address).is_loopback


@dataclass(frozen=True)
class Servers:
    """The paths are the ones on the servers, so they need not exist here."""

    nodes: Sequence[Node]
    data: Path
    cert: Path | None = None
    key: Path | None = None
    ca: Path | None = None
    listen: str | None = None
    route_cert: Path | None = None
    route_key: Path | None = None

    def bound(self, node: Node) -> Node:
        """Behind NAT or in a container, a name leads to an address that the server does not have."""
        everywhere = node.is_name and not node.is_loopback
        return Node(self.listen or ("0.0.0.0" if everywhere else node.address), node.port)

    def __post_init__(self) -> None:
        if self.listen is not None and Node(self.listen, 0).is_name:
            raise UsageError("--listen is not an IP address", "Give one with no port, such as 0.0.0.0")
        if bool(self.route_cert) != bool(self.route_key) or (self.route_cert and not self.cert):
            raise UsageError(
                "The routes' certificate needs its key, and TLS for clients too",
                "Give --route-cert and --route-key beside --tls-cert and --tls-key",
            )
        if bool(self.cert) != bool(self.key) or (self.ca and not self.cert):
            raise UsageError("TLS needs a certificate and its key", "Give both --tls-cert and --tls-key")
        if not self.cert and not all(self.bound(node).is_loopback for node in self.nodes):
            raise UsageError(
                "Passwords and traces would cross the network in the clear", "Give --tls-cert and --tls-key"
            )
        if len(set(self.nodes)) < len(self.nodes):
            raise UsageError("A --node is given twice", "Name each server once")


def write_servers(directory: Path, servers: Servers) -> list[Path]:
    """One file for each node. Each includes the users' file, which must lie beside it."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    clustered = len(servers.nodes) > 1
    tls = _tls(servers.cert, servers.key, servers.ca)
    route_tls = _tls(servers.route_cert, servers.route_key, servers.ca) or tls
    written = []
    for node in servers.nodes:
        data = servers.data.absolute() / (node.name if clustered else "")
        bound = servers.bound(node)
        config: dict[str, Any] = {"listen": bound.at(), "client_advertise": node.at()}
        config |= {"jetstream": {"store_dir": str(data)}, **tls}
        if clustered:
            password = credential(directory / "cluster.env", "cluster")
            peers = [peer.at(CLUSTER_PORT_OFFSET) for peer in servers.nodes if peer != node]
            config["server_name"] = node.name
            config["cluster"] = {
                "name": "stallscope",
                "listen": bound.at(CLUSTER_PORT_OFFSET),
                "advertise": node.at(CLUSTER_PORT_OFFSET),
                "authorization": {"user": "cluster", "password": password},
                "routes": [f"nats-route://cluster:{password}@{peer}" for peer in peers],
                **route_tls,
            }
        written.append(directory / (f"nats-server-{node.name}.conf" if clustered else "nats-server.conf"))
        write_private(written[-1], f"{_entries(config)}include ./{USERS_FILE}\n")
    return written


def _tls(cert: Path | None, key: Path | None, ca: Path | None) -> dict[str, Any]:
    files = {"cert_file": cert, "key_file": key, "ca_file": ca}
    return {"tls": {name: str(path.absolute()) for name, path in files.items() if path}} if cert else {}


def host_file(directory: Path, host: str) -> Path:
    token = host_token(host).replace("%2E", ".") if host[0] != "." else host_token(host)
    if len(token) > 200:  # a file's name has at most 255 bytes
        token = f"{token[:160]}-{hashlib.sha256(host.encode()).hexdigest()[:32]}"
    return directory / "hosts" / f"{token}.env"


def write_users(directory: Path, new_hosts: Sequence[str]) -> list[str]:
    """Gives each new host a credential, and lets in every host that has one. Returns them all."""
    for host in new_hosts:
        checked_host(host)
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    (directory / "hosts").mkdir(mode=0o700, exist_ok=True)
    files = {_host_in(path): path for path in sorted((directory / "hosts").glob("*.env"))}
    files = {host: host_file(directory, host) for host in new_hosts} | files

    def user(name: str, path: Path, publish: list[str], *subscribe: str, **more: Any) -> dict[str, Any]:
        permissions = {"publish": publish, "subscribe": [f"{inbox_prefix(name)}.>", *subscribe], **more}
        return {"user": name, "password": credential(path, name), "permissions": permissions}

    answers = {"allow_responses": {"max": 16, "expires": "1h"}}
    hosts = [
        user(HOST_USER + host_token(host), path, [subject(t, host) for t in Tier], CAPTURE_SUBJECT, **answers)
        for host, path in sorted(files.items())
    ]
    aggregator = ["$JS.API.>", "$JS.ACK.>", REJECTED_SUBJECT, CAPTURE_SUBJECT]
    rejected = [f"$JS.API.STREAM.{call}.{REJECTED_STREAM}" for call in ("INFO", "MSG.GET", "MSG.DELETE")]
    # Permissions do not cover a message's reply subject, to which JetStream sends its acknowledgement.
    # In an account of their own, hosts cannot name JetStream's API there.
    accounts = {
        "HOSTS": {
            "users": hosts,
            "imports": [{"service": {"account": "STALLSCOPE", "subject": name}} for name in _BATCH_SUBJECTS],
            "exports": [{"service": CAPTURE_SUBJECT, "response_type": "stream", "response_threshold": "1h"}],
        },
        "STALLSCOPE": {
            "jetstream": "enabled",
            "users": [
                user("aggregator", directory / "aggregator.env", aggregator),
                user("operator", directory / "operator.env", [CAPTURE_SUBJECT, *rejected, *_BATCH_SUBJECTS]),
            ],
            "imports": [{"service": {"account": "HOSTS", "subject": CAPTURE_SUBJECT}}],
            "exports": [{"service": name} for name in _BATCH_SUBJECTS],
        },
    }
    notice = "# `stallscope nats-config` rewrites this file from the *.env files.\n"
    write_private(directory / USERS_FILE, notice + _entries({"accounts": accounts}))
    return sorted(files)


def _host_in(path: Path) -> str:
    named = re.search(rf"^STALLSCOPE_NATS_USER={HOST_USER}([\w%-]+)$", path.read_text(errors="replace"), re.M)
    if not named:
        raise StallscopeError(f"{path} is not a host's credential", "Move it out of that directory")
    return host_of_token(named[1])


def _entries(config: dict[str, Any]) -> str:
    # nats-server reads JSON values, but not their Unicode escapes.
    return "".join(
        f"{key}: {json.dumps(value, indent=2, ensure_ascii=False)}\n" for key, value in config.items()
    )
