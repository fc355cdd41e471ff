import tracemalloc

import numpy as np
import pytest

from stallscope.cli.main import run
from stallscope.common.errors import StallscopeError
from stallscope.schemas.batch import encode
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables.sched import THREAD_INTERVALS
from stallscope.store import StoreUnavailable, imports
from stallscope.store.imports import import_batches
from tests.store.support import START, batch_of, intervals, shown, windows

pytestmark = pytest.mark.slow


def fail_before_commit(store, batches):
    insert = store.connection.insert

    def failing(table, blocks):
        if table == "imports_data":
            raise StoreUnavailable("The disk is full")
        insert(table, blocks)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(StoreUnavailable):
        patch.setattr(store.connection, "insert", failing)
        import_batches(store, batches)


def detail(store, host):
    return shown(store, host, "thread_intervals", "retention")


def test_imported_rows_are_kept_and_importing_twice_changes_nothing(store, host):
    batches = [windows("old name", [0, 1]), intervals("old name", [1])]
    (first,) = import_batches(store, iter(batches), host)
    listing = f"SELECT * FROM batches WHERE host = '{host}' ORDER BY tier"
    before = store.query(listing)
    (again,) = import_batches(store, iter(batches), host)
    assert (first.batches, first.rows, again.batches, again.known_batches) == (2, 3, 0, 2)
    assert store.query(listing) == before
    assert shown(store, host, also="retention") == [(0, "keep"), (1, "keep")]
    assert shown(store, "old name") == []


def test_a_failed_import_shows_nothing_and_can_be_repeated(embedded, host):
    batches = [windows(host, [0, 1])]
    fail_before_commit(embedded, batches)
    assert shown(embedded, host) == shown(embedded, host, "batches") == []
    import_batches(embedded, batches)
    assert shown(embedded, host) == [0, 1]


def test_a_failed_import_covers_no_other_run(embedded, host):
    fail_before_commit(embedded, [windows(host, [0, 1, 2])])
    embedded.insert([windows(host, [1], run=2)])
    assert shown(embedded, host) == [1]


def test_streamed_rows_outlast_a_failed_import_and_are_kept_by_a_good_one(embedded, host):
    embedded.insert([intervals(host, [0, 1])])
    fail_before_commit(embedded, [intervals(host, [0, 1]), intervals(host, [2], sequence=1)])
    embedded.connection.engine.execute("OPTIMIZE TABLE thread_intervals_data FINAL")
    assert detail(embedded, host) == [(0, "detail"), (1, "detail")]
    import_batches(embedded, [intervals(host, [0, 1]), intervals(host, [2], sequence=1)])
    assert detail(embedded, host) == [(0, "keep"), (1, "keep"), (2, "keep")]


def test_overlapping_captures_survive_a_failed_import_between_two_good_ones(embedded, host):
    import_batches(embedded, [intervals(host, [0, 1])])
    fail_before_commit(embedded, [intervals(host, [1, 2, 3], sequence=1)])
    assert shown(embedded, host, "thread_intervals") == [0, 1]
    import_batches(embedded, [intervals(host, [3, 4], sequence=2)])
    assert shown(embedded, host, "thread_intervals") == [0, 1, 3, 4]


def test_a_growing_directory_adds_only_what_is_new(embedded, host):
    batches = [windows(host, [second], sequence=second) for second in range(3)]
    import_batches(embedded, batches[:2])
    (result,) = import_batches(embedded, batches)
    assert (result.batches, result.known_batches, shown(embedded, host)) == (1, 2, [0, 1, 2])


def test_a_whole_run_is_skipped_however_it_was_cut(embedded, host):
    import_batches(embedded, [], whole_runs=[windows(host, [0, 1])])
    recut = [windows(host, [0]), windows(host, [1, 2], sequence=1), intervals(host, [1])]
    old, new = import_batches(embedded, [], whole_runs=[*recut, windows(host, [5], run=2)])
    assert (old.batches, old.known_batches, new.batches) == (0, 3, 1)
    assert (shown(embedded, host), detail(embedded, host)) == ([0, 1, 5], [])


def test_an_overlapping_run_is_refused_before_anything_is_written(embedded, host):
    embedded.insert([windows(host, [2, 3])])
    for batches in ([windows(host, [1, 2], run=2)], [windows(host, [7], run=2), windows(host, [7], run=3)]):
        with pytest.raises(StallscopeError, match="--host"):
            import_batches(embedded, batches)
    assert shown(embedded, host, "thread_windows_data") == [2, 3]
    import_batches(embedded, [windows(host, [1], run=2), windows(host, [4], run=3)])
    assert shown(embedded, host) == [1, 2, 3, 4]


def test_memory_does_not_grow_with_the_source(embedded, host, monkeypatch):
    monkeypatch.setattr(imports, "CHUNK_BYTES", 2**20)
    size, count = 5000, 60

    def source():
        for number in range(count):
            rows = Rows(THREAD_INTERVALS, {"time": START + number * size + np.arange(size)})
            yield batch_of(host, rows, sequence=number)

    tracemalloc.start()
    try:
        import_batches(embedded, source())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < next(source()).tables[0].nbytes * count / 2
    assert embedded.query(f"SELECT count() AS n FROM sched_intervals WHERE host = '{host}'") == [
        {"n": size * count}
    ]


def test_the_command_names_a_damaged_file_and_imports_nothing(embedded_location, host, tmp_path, capsys):
    (tmp_path / "deeper").mkdir()
    (tmp_path / "notes.txt").write_text("not a batch")
    good, bad = tmp_path / "0.batch", tmp_path / "deeper/1.batch"
    good.write_bytes(encode(windows(host, [0])))
    whole = encode(windows(host, [1], sequence=1))
    bad.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    command = ["import", str(tmp_path), str(good), "--store", embedded_location]
    assert run(command) == 1
    assert f"{bad}: The batch is damaged: its checksum does not match" in capsys.readouterr().err
    bad.write_bytes(whole)
    assert run(command) == 0
    assert "imported 2 rows in 2 batches" in capsys.readouterr().out
    assert run(command) == 0
    assert "2 batches already stored" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "cause"), [("absent", "no file or directory"), ("", "holds no *.batch files")]
)
def test_nothing_to_import_makes_no_store(tmp_path, capsys, name, cause):
    assert run(["import", str(tmp_path / name), "--store", str(tmp_path / "store")]) == 1
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "store").exists()
