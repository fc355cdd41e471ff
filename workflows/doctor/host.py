"""Tries each probe, and looks for the programs that some commands need."""

from __future__ import annotations

import importlib.util
import socket
from contextlib import closing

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


def _embedded_store() -> Check:
    what = "chdb", "a store in a directory; a collector does not need it"
    if importlib.util.find_spec("chdb"):
        return passed(*what)
    return failed(*what, "It is not installed", "For a store in a directory, install the extra `embedded`")


def _broker() -> Check:
    what = "nats-server", "`up` and `demo`"
    try:
        find_server()
    except StallscopeError as error:
        return failed(*what, error.cause, error.fix)
    return passed(*what)
