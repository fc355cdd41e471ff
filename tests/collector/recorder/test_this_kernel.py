"""`collect` without its privileges, and `up`."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import stallscope as package
from stallscope.collector.privileged import confinement
from tests.collector.recorder.processes import children, contend, status
from tests.tracing import Recording, running, stallscope
from tests.transport.servers import free_port

pytestmark = pytest.mark.kernel


def test_the_keepers_filter_leaves_only_socket_pairs():
    code = """import socket
from stallscope.collector.privileged import confinement
confinement.confine([])
socket.socketpair()
for family in (socket.AF_INET, socket.AF_INET6, socket.AF_UNIX):
    try: socket.socket(family)
    except PermissionError: print("refused")"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["refused"] * 3


def test_a_trigger_writes_files_from_an_installation_that_only_root_can_enter(tmp_path):
    private, output = tmp_path / "private", tmp_path / "output"
    private.mkdir(mode=0o700)
    subprocess.run(["cp", "-rL", Path(package.__file__).parent, private], check=True)
    options = ["--output", output, "--triggers", "off,wait=1ms", "--window", "500ms", "--probes", "sched"]
    with running("collect", *options, env={**os.environ, "PYTHONPATH": str(private)}) as collector:
        (keeper,) = children(collector.process.pid)
        assert str(private) in Path(f"/proc/{keeper}/cmdline").read_text()
        assert status(collector.process.pid)["Uid"][0] != "0"
        assert not int(status(keeper)["CapPrm"][0], 16) >> confinement.SYS_ADMIN & 1
        contend(0.3)
    assert {path.stat().st_uid for path in (output, *output.iterdir())} == {0}
    stallscope("import", output, "--store", tmp_path / "store")
    (capture,) = Recording(tmp_path / "store").report("captures")["captures"]
    assert capture["cause"] == "wait" and capture["stall_ns"] >= 10**6 and capture["tid"]


def test_a_module_can_still_be_imported_from_a_private_directory(tmp_path):
    (tmp_path / "code").mkdir(mode=0o755)
    (tmp_path / "code" / "late.py").write_text("import os; print(os.getuid() != 0)")
    (tmp_path / "code" / "late.py").chmod(0o644)
    tmp_path.chmod(0o700)
    code = "from stallscope.collector.live.privileges import *; become(User.find('nobody')); import late"
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "code"), "OPENBLAS_NUM_THREADS": "1"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment) == b"True\n"


def test_a_directory_with_other_files_is_not_given_away(tmp_path):
    (tmp_path / "notes").touch()
    options = ["--nats", f"nats://127.0.0.1:{free_port()}", "--spool", tmp_path]
    assert "a directory of its own" in stallscope("collect", *options, status=1).stderr
    assert "no user 'no such'" in stallscope("collect", *options, "--user", "no such", status=2).stderr
    assert tmp_path.stat().st_uid == 0


def test_up_takes_a_capture_and_flushes_at_ctrl_c(tmp_path):
    store = Recording(tmp_path / "store")
    with running("up", "--store", store.store, "--triggers", "off", "--probes", "sched") as up:
        up.wait_for("Capture: .*\n")
        started = children(up.process.pid)
        command = shlex.split(re.search("Capture: sudo stallscope (.*)", up.log)[1])
        host = os.uname().nodename
        (answer,) = json.loads(
            stallscope(*command, "--host", host, "--wait", "2m", "--format", "json").stdout
        )["hosts"]
        up.stop(signal.SIGINT)
    assert len(started) == 3  # the broker, the collector and the web interface
    assert not any(Path(f"/proc/{pid}").exists() for pid in started)
    (found,) = store.sql(
        """SELECT argMax(ended_cleanly, time) AS clean, (SELECT any(id) FROM captures) AS id
        FROM collector_health"""
    )
    assert found == {"clean": True, "id": answer["id"]}
