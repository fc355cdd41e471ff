"""What `nats-config` writes for servers that are reached by a name, or have a public certificate."""

import json
import re

import pytest

from stallscope.cli.main import run
from stallscope.transport.local_broker import find_server
from tests.transport.servers import Process, certificate, eventually, free_port


def written(folder, *options):
    assert run(["nats-config", str(folder), "--data", str(folder / "data"), *map(str, options)]) == 0
    return sorted(folder.glob("nats-server*.conf"))


@pytest.mark.parametrize(
    ("options", "bound"),
    [
        ("--node nats.example.com", "0.0.0.0:4222"),
        ("--node 10.0.0.7:5000", "10.0.0.7:5000"),
        ("--node 203.0.113.7 --listen 10.0.0.7", "10.0.0.7:4222"),
        ("--node nats.example.com --listen ::", "[::]:4222"),
        ("--node localhost", "localhost:4222"),
    ],
)
def test_a_name_is_not_what_is_bound(tmp_path, options, bound):
    (config,) = written(tmp_path, *options.split(), "--tls-cert", "cert.pem", "--tls-key", "key.pem")
    assert json.loads(re.search(r"^listen: (.*)", config.read_text(), re.M)[1]) == bound


@pytest.mark.waits
@pytest.mark.parametrize("has_own", [False, True])
def test_routes_need_a_certificate_that_allows_client_authentication(tmp_path, capsys, has_own):
    (tmp_path / "routes").mkdir()
    cert, key = certificate(tmp_path, "extendedKeyUsage=serverAuth")
    own, own_key = certificate(tmp_path / "routes", "extendedKeyUsage=serverAuth,clientAuth")
    (tmp_path / "ca.pem").write_text(cert.read_text() + own.read_text())
    options = [word for _ in range(2) for word in ("--node", f"127.0.0.1:{free_port()}")]
    options += ["--tls-cert", cert, "--tls-key", key, "--tls-ca", tmp_path / "ca.pem"]
    configs = written(tmp_path / "out", *options, *["--route-cert", own, "--route-key", own_key] * has_own)
    assert f"{own if has_own else cert}: must allow both serverAuth and clientAuth" in capsys.readouterr().out
    servers = [
        Process([find_server(), "-c", each], each.with_suffix(".log"), "Server is ready") for each in configs
    ]
    try:
        for server in servers:
            server.start()
        outcome = (
            "JetStream cluster new metadata leader|JetStream cluster leader"
            if has_own
            else "incompatible key usage"
        )
        assert eventually(lambda: re.search(outcome, "".join(server.output() for server in servers)))
    finally:
        for server in servers:
            server.end()


def test_a_server_starts_under_a_name_that_is_not_its_own(tmp_path):
    cert, key = certificate(tmp_path)
    options = ["--node", f"nats.example.com:{free_port()}", "--listen", "127.0.0.1"]
    (config,) = written(tmp_path / "out", *options, "--tls-cert", cert, "--tls-key", key)
    server = Process([find_server(), "-c", config], tmp_path / "log", "Server is ready").start()
    assert server.running and server.end()
