"""`store` runs a test against each way of reaching ClickHouse.

chdb allows a process one directory at a time, so the socket's holder and the HTTP server are other
processes, and no embedded store stays open between tests. Making a store takes most of a second, so
tests share one of each kind and keep apart by host name.
"""

import os
import uuid

import pytest

from stallscope.store import open_store
from tests.store.servers import PASSWORD, shared_server
from tests.store.support import holder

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


@pytest.fixture
def http_location(monkeypatch):
    monkeypatch.setenv("STALLSCOPE_STORE_USER", "tester")
    monkeypatch.setenv("STALLSCOPE_STORE_PASSWORD", PASSWORD)
    monkeypatch.delenv("STALLSCOPE_STORE_PASSWORD_FILE", raising=False)
    return shared_server()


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
