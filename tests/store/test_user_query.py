import pytest

from stallscope.common.errors import UsageError
from stallscope.schemas.limits import MAX_USER_ROWS
from stallscope.store import QueryFailed, open_store

# {path} is a file of the test's own, and port 0 has no listener.
REFUSED = [
    "SELECT 1 INTO OUTFILE '{path}.out'",
    "select 1 into/**/outfile '{path}.out' format CSV",
    "SHOW TABLES INTO OUTFILE '{path}.out'",
    "SELECT 1; DROP TABLE runs_data",
    "DROP TABLE runs_data",
    "INSERT INTO imports_data VALUES ('h', 1, 1)",
    "WITH 1 AS x INSERT INTO imports_data SELECT 'h', x, x",
    "SET readonly = 0",
    "SYSTEM STOP MERGES",
    "CREATE TEMPORARY TABLE t (x UInt8)",
    "SELECT 1 SETTINGS max_result_rows = 0",
    "SELECT * FROM (SELECT 1 SETTINGS max_memory_usage = 0)",
    "SELECT 1 FORMAT CSV",
    "SELECT * FROM file('{path}')",
    "SELECT * FROM \"\\x66ile\" /* */ ('{path}')",
    "DESCRIBE file('{path}')",
    "SELECT file('{path}')",
    "SELECT * APPLY file FROM (SELECT '{path}')",
    "SELECT * APPLY (x -> file(x)) FROM (SELECT '{path}')",
    "SELECT count() OVER w WINDOW w AS (ORDER BY file('{path}'))",
    "SELECT 1 IN file('{path}')",
    "SELECT * FROM view(SELECT * FROM file('{path}'))",
    "SELECT * FROM default.`{path}`",
    "SELECT * FROM url('http://127.0.0.1:0/', CSV)",
    "SELECT * FROM remote('127.0.0.1:0', system.one)",
    "SELECT * FROM executable('true', CSV, 'x UInt8')",
    "SELEC 1",
    "",
    "-- nothing",
]


def test_only_reading_is_allowed(store, tmp_path):
    path = tmp_path / "private.csv"
    path.write_text("1\n")
    for sql in REFUSED:
        with pytest.raises(UsageError) as refusal:
            store.user_query(sql.format(path=path))
        assert len(str(refusal.value)) < 300 and "DB::" not in str(refusal.value), sql
    with pytest.raises(QueryFailed, match="Unknown table"):
        store.user_query(f"SELECT * FROM '{path}'")
    assert list(tmp_path.iterdir()) == [path]


def test_forbidden_words_are_fine_as_text_and_names(store):
    sql = "select 'INTO OUTFILE file(' as file, 2 as `settings`, format('{}', 3) url from numbers(1); -- done"
    assert store.user_query(sql) == (["file", "settings", "url"], [["INTO OUTFILE file(", 2, "3"]], None)


def test_the_schema_can_be_explored(store):
    assert ["thread_time"] in store.user_query("SHOW TABLES")[1]
    names, rows, _ = store.user_query("DESCRIBE cpu_time")
    assert rows[0][names.index("comment")] == "the host's name"
    assert store.user_query("EXPLAIN indexes = 1 SELECT 1")[1]


def test_times_keep_their_nanoseconds_and_empty_results_their_columns(store):
    moment = "SELECT fromUnixTimestamp64Nano(1700000000123456789, 'UTC') AS t"
    assert store.user_query(moment) == (["t"], [["2023-11-14T22:13:20.123456789Z"]], None)
    assert store.user_query("SELECT host, cpu FROM cpu_time WHERE 0") == (["host", "cpu"], [], None)


def test_a_large_result_is_an_error_but_a_large_subquery_is_not(store):
    many = f"SELECT number FROM numbers({MAX_USER_ROWS + 1})"
    with pytest.raises(QueryFailed, match="100,000 rows"):
        store.user_query(many)
    assert store.user_query(f"SELECT count() FROM ({many})")[1] == [[MAX_USER_ROWS + 1]]


def test_a_wrong_name_gets_one_line_and_a_hint(store):
    with pytest.raises(QueryFailed) as failure:
        store.user_query("SELECT wait_sn FROM thread_time")
    assert str(failure.value) == "Unknown expression identifier `wait_sn`. Maybe you meant: ['wait_ns']"


def test_the_holder_writes_no_file_for_another_process(socket_location, tmp_path):
    with open_store(socket_location) as store, pytest.raises(UsageError, match="INTO OUTFILE"):
        store.query(f"SELECT 1 INTO OUTFILE '{tmp_path}/out'")
    assert not list(tmp_path.iterdir())
