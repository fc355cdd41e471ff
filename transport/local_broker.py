"""A private nats-server on loopback, for `up` and `demo`."""

from __future__ import annotations

import fcntl
import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from stallscope.common.children import start_tethered, stop_tethered
from stallscope.common.errors import StallscopeError
from stallscope.common.files import write_private
from stallscope.transport.broker import BrokerSettings
from stallscope.transport.credentials import credential

CREDENTIALS_FILE = "operator.env"
_USER = "operator"
_START_WAIT_S = 60


def find_server() -> str:
    found = shutil.which("nats-server") or shutil.which("nats-server", path="/usr/local/sbin:/usr/sbin")
    if not found:
        raise StallscopeError("nats-server is not installed", "Install it: apt install nats-server")
    return found


@contextmanager
def local_broker(directory: Path, port: int = 0) -> Iterator[BrokerSettings]:
    """Streams and credential stay in `directory` for the next start. Port 0 takes any free one."""
    program = find_server()
    directory = directory.absolute()
    with ExitStack() as stack:
        try:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            password = credential(directory / CREDENTIALS_FILE, _USER)
            config = {
                "host": "127.0.0.1",
                "port": port or -1,
                "ports_file_dir": str(directory),
                "jetstream": {"store_dir": str(directory), "max_file_store": 2**40},
                "authorization": {"user": _USER, "password": password},
            }
            write_private(directory / "nats-server.conf", json.dumps(config, indent=2, ensure_ascii=False))
            write_private(directory / "nats-server.log", "")
            for stale in directory.glob("*.ports"):
                stale.unlink()
            with open(directory / "nats-server.log", "ab") as log:
                server = start_tethered(
                    [program, "-c", str(directory / "nats-server.conf")], stdout=log, stderr=log, umask=0o077
                )
        except BlockingIOError:
            raise StallscopeError(f"Another broker is using {directory}", "Stop it first") from None
        except OSError as error:
            raise StallscopeError(f"Cannot start a broker in {directory}: {error.strerror}") from None
        stack.callback(stop_tethered, server)
        url = _await_url(server, directory)
        credential(directory / CREDENTIALS_FILE, _USER, (url,))
        yield BrokerSettings((url,), _USER, password)


def _await_url(server: subprocess.Popen[bytes], directory: Path) -> str:
    deadline = time.monotonic() + _START_WAIT_S
    while server.poll() is None and time.monotonic() < deadline:
        for ports in directory.glob("*.ports"):
            with suppress(ValueError, LookupError):  # half written
                return str(json.loads(ports.read_text())["nats"][0])
        time.sleep(0.01)
    lines = (directory / "nats-server.log").read_text(errors="replace").splitlines()
    cause = lines[-1].partition("[FTL] ")[2] if lines else ""
    raise StallscopeError(
        f"nats-server did not start: {cause or 'it gave no reason'}",
        "Choose another port" if "in use" in cause else f"See {directory / 'nats-server.log'}",
    )
