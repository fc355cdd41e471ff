"""MariaDB, with a thread for each connection."""

import re
import time

from tests import servers
from tests.analysis.why.corpus.case import Culprit, Delay
from tests.analysis.why.corpus.scene import output, scene, tell
from tests.tracing import wait_until


def _server(stage):
    """Its pid, and the command of a client."""
    data, socket = stage.folder / "data", stage.folder / "socket"
    data.mkdir()
    server = stage.start(
        *("mariadbd", "--no-defaults", "--user=root", f"--datadir={data}", f"--socket={socket}"),
        *("--skip-networking", "--skip-grant-tables", f"--log-error={stage.folder / 'log'}"),
        *("--innodb-log-file-size=8M", "--innodb-buffer-pool-size=16M", "--innodb-stats-persistent=0"),
        "--innodb-flush-log-at-trx-commit=0",
        stderr=stage.enter_context((stage.folder / "stderr").open("w")),
    )
    wait_until(socket.exists, "mariadbd")
    client = ["mariadb", "--no-defaults", f"--socket={socket}", "--unbuffered", "--skip-column-names"]
    servers.run(*client, "-e", "CREATE DATABASE shop")
    client.append("--database=shop")
    servers.run(*client, "-e", "CREATE TABLE orders (id INT PRIMARY KEY); INSERT INTO orders VALUES (1)")
    return server.pid, client


def _query(session, count):
    for _ in range(count):
        tell(session, "SELECT id FROM orders;")
        time.sleep(0.05)


def _longest(session):
    return max(map(float, re.findall(r"\(([\d.]+) sec\)", output(session))))


@scene(faults=["mariadb_migration"], healthy=["mariadb_open_transaction"])
def mariadb_migration(stage):
    """Reads queue behind an ALTER TABLE, which waits for the metadata lock of a long report.

    Without the migration, a transaction that is left open on the table holds nobody up.
    """
    pid, client = _server(stage)
    with stage.act(whole_windows=True) as act:
        forgetful, reader = act.start(*client), act.start(*client, "-vvv")
        tell(forgetful, "BEGIN; SELECT id FROM orders FOR UPDATE;")
        _query(reader, 40)
        time.sleep(3)
        _query(reader, 20)
        tell(forgetful, "COMMIT;")
        time.sleep(1)
        usual = _longest(reader)
        output(forgetful)
    assert usual < 0.1, usual
    yield act.healthy("mariadb_open_transaction", pids=[pid])

    with stage.act() as act:
        report, migration, reader = act.start(*client), act.start(*client), act.start(*client, "-vvv")
        tell(report, "SELECT tid FROM information_schema.processlist WHERE id = CONNECTION_ID();")
        tid = int(report.stdout.readline())
        _query(reader, 30)
        tell(report, "SELECT SLEEP(3.5) FROM orders;")
        _query(reader, 4)
        tell(migration, "ALTER TABLE orders ADD COLUMN note TEXT;")
        _query(reader, 80)
        delay = Delay(usual, _longest(reader), at_least=2.5)
        output(report)
        output(migration)
    culprit = Culprit("mariadbd", ["peer", "lock"], [pid], [tid], ["socket", "futex"])
    yield act.stalled("mariadb_migration", culprit, delay, pids=[reader.pid])
