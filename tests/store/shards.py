"""Two real shards. chdb has no Keeper, so the statements go to each node, and nothing is replicated."""

import re
from contextlib import ExitStack, contextmanager

from stallscope.store import migrate_store
from tests.store.servers import run_sql, server
from tests.transport.servers import free_port

# Or the padding of small blocks would be most of the bytes that a shard logs as sent.
_FEW_BLOCKS = """<max_threads>1</max_threads>
    <group_by_two_level_threshold_bytes>0</group_by_two_level_threshold_bytes>"""


def unreplicated(statement):
    statement = re.sub(r"Replicated(\w+)\('[^']*', '[^']*'(?:, )?", r"\1(", statement)
    return statement.replace(" ON CLUSTER 'fleet'", "")


@contextmanager
def two_shards(new_folder, engine=None):
    """Their URLs. Use the first: the second is sent its commits of imports, as a replica would be."""
    ports = free_port(), free_port()
    shards = "".join(
        f"<shard><replica><host>127.0.0.1</host><port>{p}</port></replica></shard>" for p in ports
    )
    config = f"<remote_servers><fleet>{shards}</fleet></remote_servers>"
    config += "<query_log><table>query_log</table></query_log>"
    with ExitStack() as servers:
        nodes = [
            servers.enter_context(server(new_folder("node"), port, config, engine, _FEW_BLOCKS))
            for port in ports
        ]
        for statement in migrate_store(nodes[0], cluster="fleet", dry_run=True).statements:
            for node in nodes if "ROLE" not in statement and not statement.startswith("GRANT") else ():
                database = "" if "CREATE DATABASE" in statement else "/?database=stallscope"
                run_sql(node + database, unreplicated(statement))
        commits = "stallscope.imports_data"
        run_sql(nodes[0], f"CREATE TABLE default.replica AS remote('127.0.0.1:{ports[1]}', {commits})")
        run_sql(
            nodes[0], f"CREATE MATERIALIZED VIEW default.copy TO default.replica AS SELECT * FROM {commits}"
        )
        yield nodes
