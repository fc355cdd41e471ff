"""`store` runs a test against each way of reaching ClickHouse.

chdb allows a process one directory at a time, so the socket's holder and the HTTP stand-in are other
processes, and no embedded store stays open between tests. Making a store takes most of a second, so
tests share one of each kind and keep apart by host name.
"""

import os
import shutil
import subprocess
import uuid
from types import SimpleNamespace

import pytest

from stallscope.aggregator.store import open_store
from tests.store import stand_in
from tests.store.support import holder, python

REAL_SERVER = os.environ.get("STALLSCOPE_TEST_CLICKHOUSE_URL")


@pytest.fixture
def host():
    return f"host-{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="package")
def embedded_location(tmp_path_factory):
    return str(tmp_path_factory.mktemp("embedded"))


@pytest.fixture(scope="package")
def socket_location(tmp_path_factory):
    # Longer than a socket's address can be.
    path = tmp_path_factory.mktemp("held") / ("long " * 25 + "name's")
    with holder(path):
        yield str(path)


@pytest.fixture(scope="package")
def stand_in_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-in")
    keys = [folder / "certificate.pem", folder / "key.pem"] if shutil.which("openssl") else []
    if keys:
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=stand-in"
        names = ["-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run([*request.split(), *names, "-out", keys[0], "-keyout", keys[1]], check=True)
    with python(stand_in.__file__, folder / "data", *keys) as (_, line):
        plain, secure = line.split()
        yield SimpleNamespace(
            http=f"http://127.0.0.1:{plain}", https=f"https://127.0.0.1:{secure}", ca=keys and keys[0]
        )


@pytest.fixture
def http_location(stand_in_server, monkeypatch):
    monkeypatch.setenv("STALLSCOPE_STORE_USER", stand_in.USER)
    monkeypatch.setenv("STALLSCOPE_STORE_PASSWORD", stand_in.PASSWORD)
    monkeypatch.delenv("STALLSCOPE_STORE_PASSWORD_FILE", raising=False)
    return stand_in_server.http


@pytest.fixture(scope="package")
def server_location():
    database = f"stallscope_test_{uuid.uuid4().hex[:12]}"
    location = f"{REAL_SERVER.rstrip('/')}/{database}"
    with open_store(location, create=True) as store:
        yield location
        store.connection.execute(f"DROP DATABASE {database}", in_database=False)


@pytest.fixture(params=["embedded", "socket", "http", *(["server"] if REAL_SERVER else [])])
def store(request):
    with open_store(request.getfixturevalue(f"{request.param}_location"), create=True) as opened:
        yield opened


@pytest.fixture
def embedded(embedded_location):
    """For what doesn't depend on how the store is reached."""
    with open_store(embedded_location, create=True) as opened:
        yield opened
