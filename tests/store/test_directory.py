import logging
import os
import signal
import socket
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import pytest

from stallscope.common.errors import StallscopeError
from stallscope.store import StoreUnavailable, directory, open_store
from stallscope.store.errors import engine_error
from tests.store.support import START, holder, python, shown, windows

pytestmark = pytest.mark.waits


def test_importing_the_package_loads_no_database():
    script = "import sys, stallscope.store; print({'chdb', 'clickhouse_connect'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_a_missing_store_is_named_and_not_made(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    with pytest.raises(StallscopeError, match=f"no store at {tmp_path}/stallscope/store"), open_store(None):
        pass
    assert not list(tmp_path.iterdir())


def test_a_file_is_not_a_store(tmp_path):
    (tmp_path / "file").touch()
    with (
        pytest.raises(StallscopeError, match="not a directory"),
        open_store(str(tmp_path / "file"), create=True),
    ):
        pass


def test_a_store_is_private(socket_location):
    root = Path(socket_location)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (root, *root.iterdir())}
    assert modes == {root.name: 0o700, "clickhouse": 0o700, "lock": 0o600, "socket": 0o600}


def test_another_users_store_is_not_written_to(embedded_location, monkeypatch):
    with open_store(embedded_location, create=True):
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with pytest.raises(StallscopeError, match="belongs to the user"), open_store(embedded_location):
        pass


def test_the_holder_outlives_a_confused_client(socket_location, monkeypatch):
    monkeypatch.chdir(socket_location)
    with socket.socket(socket.AF_UNIX) as silent, socket.socket(socket.AF_UNIX) as confused:
        silent.connect("socket")
        confused.connect("socket")
        confused.sendall(b"GET / HTTP/1.1\r\n\r\n")
        assert confused.recv(100) == b""
        with open_store(socket_location) as store:
            assert store.connection.engine is None
            with pytest.raises(StallscopeError, match="does not know this request"):
                store.connection.insert("store_state", [])
            assert store.query("SELECT 1 AS one") == [{"one": 1}]


def test_a_short_command_waits_for_the_lock_and_says_so(embedded_location, monkeypatch, caplog):
    def ask():
        with open_store(embedded_location) as store:
            return store.query("SELECT 1 AS one")

    monkeypatch.setattr(directory, "QUIET_WAIT_SECONDS", 0)
    announced = Event()
    monkeypatch.setattr(directory.log, "filters", [lambda record: announced.set() or True])
    with ThreadPoolExecutor(1) as pool, holder(embedded_location, serve=False) as other:
        with (
            monkeypatch.context() as impatient,
            pytest.raises(StoreUnavailable, match=f"process {other.pid}"),
        ):
            impatient.setattr(directory, "LONGEST_WAIT_SECONDS", 0)
            ask()
        with caplog.at_level(logging.WARNING):
            answer = pool.submit(ask)
            assert announced.wait(60) and not answer.done()
            other.stdin.close()
            assert answer.result() == [{"one": 1}]
    assert f"Waiting for process {other.pid}" in caplog.text


WRITER = """
import itertools, sys
sys.path.insert(0, sys.argv[4])
from stallscope.store import open_store
from tests.store.support import windows
with open_store(sys.argv[1], create=True, serve=True) as store:
    for second in itertools.count():
        store.insert([windows(sys.argv[2], [second], start=int(sys.argv[3]), sequence=second)])
        print(second, flush=True)
"""


def test_a_client_takes_over_from_a_killed_holder_and_finds_all_it_confirmed(embedded_location, host):
    checkout = Path(__file__).parents[2]
    with (
        python("-c", WRITER, embedded_location, host, START, checkout) as (writer, _),
        open_store(embedded_location, serve=True) as store,
    ):
        store.insert([windows(f"{host}-b", [0])])
        writer.kill()
        confirmed = list(range(1 + len(writer.stdout.readlines())))
        assert shown(store, host) in (confirmed, [*confirmed, len(confirmed)])
        assert shown(store, f"{host}-b") == [0]
        assert store.connection.engine is not None
    assert not Path(embedded_location, "socket").exists()


def test_a_closed_store_is_unavailable(embedded_location):
    with open_store(embedded_location, create=True) as store:
        pass
    with pytest.raises(StoreUnavailable, match="closed"):
        store.query("SELECT 1")


@pytest.mark.parametrize(
    "message",
    [
        "Code: 243. DB::Exception: Cannot reserve 1.00 MiB, not enough space. (NOT_ENOUGH_SPACE)",
        "Code: 75. DB::ErrnoException: Cannot write to file x, errno: 28. (CANNOT_WRITE_TO_FILE_DESCRIPTOR)",
        "Code: 1001. std::exception: filesystem error: in create_directories: No space left on device",
    ],
)
def test_a_full_disk_is_worth_retrying(message):
    error = engine_error(message)
    assert isinstance(error, StoreUnavailable) and error.cause == "The store's disk is full"


ENDLESS = """
import signal, sys, threading
from stallscope.store import open_store
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
def announce(store):
    while not store.query("SELECT 1 FROM system.processes WHERE query LIKE 'SELECT sum(%'"):
        pass
    print("running", flush=True)
try:
    with open_store(sys.argv[1], create=True) as store:
        threading.Thread(target=announce, args=(store,)).start()
        store.query("SELECT sum(sleepEachRow(0.05)) FROM system.numbers SETTINGS max_block_size = 1")
except KeyboardInterrupt:
    sys.exit(130)
"""


def test_ctrl_c_ends_a_query(embedded_location):
    with python("-c", ENDLESS, embedded_location) as (process, _):
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
