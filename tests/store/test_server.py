import logging
import socket
import traceback

import pytest

from stallscope.aggregator.store import AccessDenied, StoreUnavailable, open_store
from stallscope.schemas.errors import StallscopeError, UsageError
from tests.store.stand_in import PASSWORD


def failure(location, kind):
    with pytest.raises(kind) as raised, open_store(location):
        pass
    assert len(str(raised.value)) < 250
    return "".join(traceback.format_exception(raised.value))


def test_an_unreachable_server_is_worth_retrying():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        location = f"http://127.0.0.1:{reserved.getsockname()[1]}"
        assert f"Can't reach the store at {location} (Connection refused)" in failure(
            location, StoreUnavailable
        )


def test_a_wrong_password_is_denied_and_never_repeated(http_location, monkeypatch, caplog):
    monkeypatch.setenv("STALLSCOPE_STORE_PASSWORD", "hunter2")
    with caplog.at_level(logging.DEBUG):
        told = failure(http_location, AccessDenied)
    assert "STALLSCOPE_STORE_USER" in told and "hunter2" not in told + caplog.text


@pytest.mark.parametrize(
    "location",
    [
        "http://me:hunter2@127.0.0.1:1",
        "http://me:hunter2/x@127.0.0.1:1",
        "http://127.0.0.1:1/?password=hunter2",
        "http://127.0.0.1:hunter2",
        "tcp://127.0.0.1:1/hunter2",
        "http://127.0.0.1:1/hunter2;x",
        "http://",
    ],
)
def test_a_bad_url_is_refused_without_being_repeated(location):
    assert "hunter2" not in failure(location, UsageError)


def test_the_password_can_come_from_a_file(http_location, monkeypatch, tmp_path):
    monkeypatch.setenv("STALLSCOPE_STORE_PASSWORD", "outranked")
    monkeypatch.setenv("STALLSCOPE_STORE_PASSWORD_FILE", str(tmp_path / "password"))
    assert "Can't read the file that STALLSCOPE_STORE_PASSWORD_FILE" in failure(
        http_location, StallscopeError
    )
    (tmp_path / "password").write_text(f"{PASSWORD}\n")
    with open_store(http_location, create=True) as store:
        assert store.query("SELECT currentDatabase() AS name") == [{"name": "stallscope"}]


def test_tls_needs_a_trusted_certificate(http_location, stand_in_server, monkeypatch):
    if not stand_in_server.ca:
        pytest.skip("needs openssl to make a certificate")
    assert "is not trusted" in failure(stand_in_server.https, StallscopeError)
    monkeypatch.setenv("STALLSCOPE_STORE_CA_FILE", str(stand_in_server.ca))
    with open_store(stand_in_server.https, create=True) as store:
        assert store.query("SELECT 1 AS one") == [{"one": 1}]


def test_a_database_without_tables_points_to_migrate(http_location):
    assert "stallscope migrate" in failure(f"{http_location}/untouched", StallscopeError)
