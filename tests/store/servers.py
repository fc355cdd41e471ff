"""ClickHouse's own HTTP and TCP servers, which chdb contains, on loopback."""

import atexit
import functools
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

from stallscope.store import open_store
from tests.transport.servers import certificate, free_port

PASSWORD = "correct horse"
# Each user but `default` has PASSWORD, and the profile of its name.
PROFILES = {
    "tester": "",
    "reader": "<readonly>2</readonly>",
    "strict_reader": "<readonly>1</readonly>",
    "buffered": """<async_insert>1</async_insert>
        <constraints><async_insert><readonly/></async_insert></constraints>""",
    "quoting": """<output_format_json_quote_64bit_integers>1</output_format_json_quote_64bit_integers>
        <constraints><output_format_json_quote_64bit_integers><readonly/>
        </output_format_json_quote_64bit_integers></constraints>""",
    "merging": """<constraints><do_not_merge_across_partitions_select_final><readonly/>
        </do_not_merge_across_partitions_select_final><materialize_ttl_after_modify><readonly/>
        </materialize_ttl_after_modify></constraints>""",
    "frugal": """<max_execution_time>60</max_execution_time><constraints>
        <max_memory_usage><max>200000000</max></max_memory_usage><max_execution_time><readonly/>
        </max_execution_time><optimize_on_insert><readonly/></optimize_on_insert>
        <priority><readonly/></priority></constraints>""",
}
# The listeners last for as long as the call that starts them.
_SERVE = """import chdb, os
print(chdb._chdb.query("SYSTEM START LISTEN HTTP; SYSTEM START LISTEN TCP;"
    " SELECT sleepEachRow(1) FROM numbers(86400) SETTINGS max_block_size = 1 FORMAT Null",
    "TabSeparated", path=os.path.abspath("data")).error_message())"""


def _users(defaults):
    def user(name, password):
        networks = "<networks><ip>127.0.0.1</ip></networks>"
        return f"<{name}><password>{password}</password>{networks}<profile>{name}</profile></{name}>"

    profiles = "".join(f"<{name}>{settings}</{name}>" for name, settings in PROFILES.items())
    users = user("default", "") + "".join(user(name, PASSWORD) for name in PROFILES)
    profiles += f"<default>{defaults}</default>"
    return f"<clickhouse><profiles>{profiles}</profiles><users>{users}</users></clickhouse>"


@contextmanager
def _listening(command, port, **options):
    with subprocess.Popen(["setpriv", "--pdeathsig", "KILL", *map(str, command)], **options) as process:
        try:
            while True:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                assert process.poll() is None, f"{command[0]} did not start"
                time.sleep(0.05)
            yield
        finally:
            process.kill()


@contextmanager
def server(folder, tcp_port=None, more_config="", engine=None, default_profile=""):
    """Its URL. `engine` is a folder with another chdb; by default it is the installed one."""
    http_port, tcp_port = free_port(), tcp_port or free_port()
    (folder / "users.xml").write_text(_users(default_profile))
    (folder / "config.xml").write_text(
        f"<clickhouse><listen_host>127.0.0.1</listen_host><http_port>{http_port}</http_port>"
        f"<tcp_port>{tcp_port}</tcp_port><users_config>users.xml</users_config>{more_config}</clickhouse>"
    )
    environment = {**os.environ, "PYTHONPATH": str(engine or "")}
    with _listening([sys.executable, "-c", _SERVE], tcp_port, cwd=folder, env=environment):
        yield f"http://127.0.0.1:{http_port}"


@contextmanager
def behind_tls(url, folder):
    """The URL of a proxy, since chdb can't listen for TLS, and the certificate that it shows."""
    (cert, key), port = certificate(folder), free_port()
    listen = f"OPENSSL-LISTEN:{port},bind=127.0.0.1,fork,verify=0,cert={cert},key={key}"
    with _listening(["socat", listen, f"TCP:{url.removeprefix('http://')}"], port):
        yield f"https://127.0.0.1:{port}", cert


def run_sql(url, sql):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, sql.encode()) as answer:
        return answer.read().decode()


@functools.cache
def shared_server():
    resources = ExitStack()
    atexit.register(resources.close)
    folder = tempfile.mkdtemp(prefix="stallscope-server-")
    resources.callback(shutil.rmtree, folder, ignore_errors=True)
    return resources.enter_context(server(Path(folder)))


def new_store(folder):
    """An open, empty store for a report's tests: in the folder, or on a server if the variable says so."""
    if os.environ.get("STALLSCOPE_TEST_STORE") == "http":
        return open_store(f"{shared_server()}/test_{uuid.uuid4().hex[:12]}", create=True)
    return embedded_store(folder)


def embedded_store(folder):
    return open_store(copy_of_empty_store(folder))


def copy_of_empty_store(folder):
    if not (folder / "store").exists():
        shutil.copytree(_empty_store(), folder / "store", symlinks=True)
    return str(folder / "store")


@functools.cache
def _empty_store():
    """Copying one takes a fifth as long as making one."""
    folder = tempfile.mkdtemp(prefix="stallscope-empty-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with open_store(folder, create=True):
        return folder


def older_engine(version):
    folder = Path(sys.prefix, "engines", version)
    assert folder.is_dir(), f"tests/run installs ClickHouse {version} in {folder}"
    return folder
