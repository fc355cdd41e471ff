"""`stallscope doctor`: tries each probe, and looks for the programs that some commands need."""

from __future__ import annotations

import importlib.util
import os
import socket
from contextlib import closing
from dataclasses import dataclass
from typing import TypedDict

from stallscope.analysis.shared.result import Result
from stallscope.collector.live.keeper_client import KeeperClient
from stallscope.collector.privileged.spec import Loaded
from stallscope.collector.probes import Probe, all_probes
from stallscope.collector.settings import Settings
from stallscope.common.errors import StallscopeError
from stallscope.render.page import Column, Page, Renderer, Row
from stallscope.transport.local_broker import find_server


class Check(TypedDict):
    name: str
    purpose: str
    available: bool
    reason: str | None
    fix: str | None


@dataclass(frozen=True)
class Checks(Result):
    probes: list[Check]
    programs: list[Check]


def examine() -> Checks:
    settings, probes = Settings(socket.gethostname()), all_probes()
    units = [
        [probe for probe in probes if not probe.separate],
        *([probe] for probe in probes if probe.separate),
    ]
    return Checks([row for unit in units for row in _try(unit, settings)], [_embedded_store(), _broker()])


def _try(probes: list[Probe], settings: Settings) -> list[Check]:
    names = [probe.name for probe in probes]
    try:
        with closing(KeeperClient([probe.spec(settings) for probe in probes])) as keeper:
            loaded = keeper.load(names)
    except StallscopeError as error:
        loaded = Loaded(refused=dict.fromkeys(names, (error.cause, error.fix)), skipped={})
    return [
        _row(probe.name, probe.purpose, *loaded["refused"][probe.name])
        if probe.name in loaded["refused"]
        else _row(probe.name, probe.purpose) | {"reason": probe.state(settings, loaded)[1] or None}
        for probe in probes
    ]


def _embedded_store() -> Check:
    missing = (
        () if importlib.util.find_spec("chdb") else ("It is not installed", "Install the extra `embedded`")
    )
    return _row("chdb", "a store in a directory; a collector does not need it", *missing)


def _broker() -> Check:
    purpose = "`up` and `demo`"
    try:
        find_server()
    except StallscopeError as error:
        return _row("nats-server", purpose, error.cause, error.fix)
    return _row("nats-server", purpose)


def _row(name: str, purpose: str, cause: str = "", fix: str = "") -> Check:
    return Check(name=name, purpose=purpose, available=not cause, reason=cause or None, fix=fix or None)


def _show(page: Page, result: Checks) -> None:
    def remarks(row: Row) -> str:
        if row["available"]:
            return f"{row['purpose']} ({row['reason']})" if row["reason"] else str(row["purpose"])
        return ". ".join(filter(None, (row["reason"], row["fix"])))

    system = os.uname()
    page.note(f"{system.nodename}: Linux {system.release} on {system.machine}")
    state = Column("STATE", lambda row: "ok" if row["available"] else "unavailable")
    for table, heading in (("probes", "PROBE"), ("programs", "PROGRAM")):
        page.table(table, "", [Column(heading, "name"), state, Column("", remarks, wrap=True)])


RENDERER = Renderer({"table": _show})
