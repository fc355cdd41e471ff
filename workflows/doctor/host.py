"""Tries each probe, and looks for the programs that some commands need."""

from __future__ import annotations

import importlib.util
import signal
import socket
import subprocess
import sys
from contextlib import closing
from functools import cache

from stallscope.collector.live.keeper_client import KeeperClient
from stallscope.collector.privileged.spec import Loaded
from stallscope.collector.probes import Probe, all_probes
from stallscope.collector.settings import Settings
from stallscope.common.errors import StallscopeError
from stallscope.transport.local_broker import find_server
from stallscope.workflows.doctor.checks import Check, failed, passed


def probes() -> list[Check]:
    settings, every = Settings(socket.gethostname()), all_probes()
    units = [
        [probe for probe in every if not probe.separate],
        *([probe] for probe in every if probe.separate),
    ]
    return [row for unit in units for row in _try(unit, settings)]


def _try(unit: list[Probe], settings: Settings) -> list[Check]:
    names = [probe.name for probe in unit]
    try:
        with closing(KeeperClient([probe.spec(settings) for probe in unit])) as keeper:
            loaded = keeper.load(names)
    except StallscopeError as error:
        loaded = Loaded(refused=dict.fromkeys(names, (error.cause, error.fix)), skipped={})
    return [
        failed(probe.name, probe.purpose, *loaded["refused"][probe.name])
        if probe.name in loaded["refused"]
        else passed(probe.name, probe.purpose, probe.state(settings, loaded)[1])
        for probe in unit
    ]


def programs() -> list[Check]:
    return [_embedded_store(), _broker()]


@cache
def engine_crashes() -> bool:
    """Tried in another process, since nothing can catch it."""
    tried = subprocess.run(
        [sys.executable, "-P", "-c", "import chdb; chdb.query('SELECT 1')"], capture_output=True
    )
    return tried.returncode == -signal.SIGILL


def _embedded_store() -> Check:
    what = "chdb", "a store in a directory; a collector does not need it"
    if not importlib.util.find_spec("chdb"):
        return failed(
            *what, "It is not installed", "For a store in a directory, install the extra `embedded`"
        )
    if engine_crashes():
        fix = "Give a virtual machine its host's CPU model, or use a ClickHouse server"
        return failed(*what, "It needs instructions that this CPU lacks, such as AVX2", fix)
    return passed(*what)


def _broker() -> Check:
    what = "nats-server", "`up` and `demo`"
    try:
        find_server()
    except StallscopeError as error:
        return failed(*what, error.cause, error.fix)
    return passed(*what)
