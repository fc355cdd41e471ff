import logging
import socket
import threading
import traceback
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from stallscope.common.errors import StallscopeError, UsageError
from stallscope.schemas.columns import Retention
from stallscope.schemas.limits import Limits
from stallscope.store import AccessDenied, QueryFailed, StoreUnavailable, open_store
from stallscope.store.embedded import load_chdb
from tests.store.servers import PASSWORD, behind_tls
from tests.store.support import shown, windows

pytestmark = pytest.mark.one_engine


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


def test_tls_needs_a_trusted_certificate(http_location, monkeypatch, tmp_path):
    with behind_tls(http_location, tmp_path) as (location, certificate):
        assert "is not trusted" in failure(location, StallscopeError)
        monkeypatch.setenv("STALLSCOPE_STORE_CA_FILE", str(certificate))
        with open_store(location, create=True) as store:
            assert store.query("SELECT 1 AS one") == [{"one": 1}]


def test_a_database_without_tables_points_to_migrate(http_location):
    assert "stallscope migrate" in failure(f"{http_location}/untouched", StallscopeError)


@pytest.fixture
def as_user(http_location, monkeypatch):
    with open_store(http_location, create=True):
        pass

    def opened(user):
        monkeypatch.setenv("STALLSCOPE_STORE_USER", user)
        return open_store(http_location)

    return opened


@pytest.mark.parametrize(
    ("user", "setting"),
    [
        ("buffered", "async_insert"),
        ("quoting", "output_format_json_quote_64bit_integers"),
        ("merging", "do_not_merge_across_partitions_select_final"),
        ("strict_reader", "readonly = 2"),
    ],
)
def test_a_locked_setting_is_named(as_user, host, user, setting):
    with pytest.raises(AccessDenied, match=setting), as_user(user) as store:
        store.insert([windows(host, [0])])
        store.query("SELECT 1 SETTINGS do_not_merge_across_partitions_select_final = 1")


def test_a_change_that_the_user_may_not_make_is_not_recorded(as_user):
    with as_user("merging") as store:
        before = store.retention()
        with pytest.raises(AccessDenied, match="materialize_ttl_after_modify"):
            store.set_retention({Retention.SUMMARY: 1000})
        assert store.retention() == before


def test_the_limits_of_a_profile_stand_and_stop_nothing_else(as_user, host):
    with as_user("frugal") as store, store.limited(Limits()) as report:
        store.insert([windows(host, [0])])
        assert shown(report, host) == [0]
        with pytest.raises(QueryFailed, match="a lower one that the server sets"):
            report.query("SELECT length(groupArray(number)) FROM numbers(100000000)")
    with as_user("reader") as store, store.limited(Limits()) as report:
        assert shown(report, host) == [0]


def test_a_server_s_own_failure_is_not_called_an_outage(http_location):
    with (
        open_store(http_location, create=True) as store,
        pytest.raises(QueryFailed, match=r"^Cannot open file"),
    ):
        store.query("SELECT file('absent.csv')")


def test_an_older_server_is_refused_by_name(http_location):
    class Older(BaseHTTPRequestHandler):
        """The real server, but for its version: none that old can be started from chdb."""

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            sql = body.replace(b"version()", b"'25.3.6.56'")
            with opener.open(
                http_location + self.path.replace("version%28%29", "'25.3.6.56'"), sql
            ) as answer:
                self.send_response(200)
                self.end_headers()
                self.wfile.write(answer.read())

    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with HTTPServer(("127.0.0.1", 0), Older) as older:
        threading.Thread(target=older.serve_forever).start()
        try:
            told = failure(f"http://127.0.0.1:{older.server_port}", StallscopeError)
        finally:
            older.shutdown()
    assert "is ClickHouse 25.3.6.56, and stallscope needs 25.8 or later" in told


def test_an_older_chdb_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr(load_chdb(), "engine_version", "25.5.2.1")
    with (
        pytest.raises(StallscopeError, match=r"chdb is ClickHouse 25\.5\.2\.1"),
        open_store(str(tmp_path), create=True),
    ):
        pass
