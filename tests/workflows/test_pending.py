"""Batches that wait in files, and their way into a store."""

import os
import signal
import stat
from contextlib import closing

import pytest

from stallscope.collector.stop import Stop
from stallscope.common.errors import StallscopeError
from stallscope.schemas.batch import encode_split
from stallscope.store import StoreUnavailable, open_store
from stallscope.workflows import live, loading
from stallscope.workflows.live import loaded_store
from stallscope.workflows.pending_sink import PendingSink
from tests.disks import fill
from tests.store.support import SECOND, START, shown, windows


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with open_store(str(tmp_path_factory.mktemp("store")), create=True, serve=True) as opened:
        yield opened


@pytest.fixture
def stop():
    with closing(Stop()) as stop:
        yield stop


@pytest.fixture
def sink(store, stop):
    with closing(PendingSink(store.location, stop)) as sink:
        yield sink
    for file in sink.folder.iterdir():
        file.unlink()


def put(sink, host, *seconds, **header):
    for second in seconds:
        sink.put(*encode_split(windows(host, [second], sequence=second, **header)))


def reported(cli, host):
    report = cli.json("sql", f"SELECT count() AS windows FROM thread_windows WHERE host = '{host}'")
    return report["rows"][0]["windows"], report["warnings"]


def test_a_report_loads_what_a_running_recording_has_written(cli, sink):
    put(sink, "running", 0, 1)
    assert {stat.S_IMODE(path.stat().st_mode) for path in sink.folder.iterdir()} == {0o600}
    assert stat.S_IMODE(sink.folder.stat().st_mode) == 0o700
    assert reported(cli, "running") == (2, [])
    put(sink, "running", 2)
    assert reported(cli, "running") == (3, [])
    assert list(sink.folder.iterdir()) == []


def test_a_batch_counts_as_received_when_it_was_written(store, sink):
    put(sink, "prompt", 0)
    (file,) = sink.folder.iterdir()
    written = START + 2 * SECOND
    os.utime(file, ns=(written, written))
    assert loading.catch_up(store) == []
    received = "SELECT toUnixTimestamp64Nano(received) AS ns FROM batches WHERE host = 'prompt'"
    assert store.query(received) == [{"ns": written}]


def test_what_a_crash_left_holds_up_nothing(cli, sink):
    put(sink, "crashed", 0, 1, 2)
    _, empty, newer = sorted(sink.folder.iterdir())
    empty.write_bytes(b"")
    newer.write_bytes(b"STALLSCP\xff" + newer.read_bytes()[9:])
    for name in ("abandoned.batch.partial", "growing.batch.partial"):
        (sink.folder / name).touch()
    os.utime(sink.folder / "abandoned.batch.partial", (0, 0))
    count, (damaged, upgrade) = reported(cli, "crashed")
    assert count == 1 and "is left out" in damaged and "Upgrade stallscope" in upgrade
    assert set(os.listdir(sink.folder)) == {f"{empty.name}.damaged", newer.name, "growing.batch.partial"}


def test_a_signal_stops_the_load_and_loses_nothing(cli, store, sink, monkeypatch, capsys):
    def interrupted(*arguments, **options):
        signal.raise_signal(signal.SIGINT)
        return loading.load_pending(*arguments, **options)

    monkeypatch.setattr(live, "load_pending", interrupted)
    monkeypatch.setattr(loading, "_INSERT_BYTES", 1)
    put(sink, "interrupted", 0, 1)
    with pytest.raises(KeyboardInterrupt), loaded_store(store.location, sink):
        pass
    assert f"stallscope import {sink.folder}" in capsys.readouterr().err
    assert shown(store, "interrupted") == [0]
    assert reported(cli, "interrupted") == (2, [])


def test_batches_outlast_a_store_that_fails(cli, store, sink, monkeypatch):
    put(sink, "refused", 0)
    with monkeypatch.context() as full:
        full.setattr("stallscope.store.embedded._ROOM_FOR_INSERTS", 2**62)
        with (
            pytest.raises(StallscopeError, match="disk is full") as failure,
            loaded_store(store.location, sink),
        ):
            pass
        assert isinstance(failure.value.__cause__, StoreUnavailable)
        assert f"stallscope import {sink.folder}" in failure.value.fix
        count, (warning,) = reported(cli, "refused")
        assert count == 0 and f"stallscope import {sink.folder}" in warning
        nothing = cli("thieves", "--host", "refused")
        assert nothing.status == 1 and f"stallscope import {sink.folder}" in nothing.err
    assert reported(cli, "refused") == (1, [])


def test_a_full_disk_ends_the_recording_and_loses_no_batch(store, disk, stop):
    with closing(PendingSink(str(disk), stop)) as sink:
        put(sink, "full", 0)
        assert stop.requested and "less than 32 MB free" in sink.problem
        fill(disk)
        put(sink, "full", 1)
    assert len(sink.unwritten) == 1
    with loaded_store(store.location, sink):
        assert shown(store, "full") == [0, 1]


def test_a_link_in_the_folders_place_is_refused(tmp_path, stop):
    (tmp_path / "pending-batches").symlink_to(tmp_path)
    with pytest.raises(StallscopeError, match="is a link"):
        PendingSink(str(tmp_path), stop)


def test_a_servers_batches_wait_in_the_home_folder_or_else_in_tmpdir(tmp_path, stop, monkeypatch):
    def folder(url):
        with closing(PendingSink(url, stop)) as sink:
            return sink.folder

    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert folder("http://db/a") == folder("http://db/a/") != folder("http://db/b")
    assert folder("http://db/a").parent == tmp_path / "stallscope"
    monkeypatch.setenv("XDG_DATA_HOME", os.devnull)
    assert folder("http://db/a").parent == tmp_path
