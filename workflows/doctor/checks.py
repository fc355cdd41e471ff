"""What `doctor` finds, and how it is shown."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TypedDict

from stallscope.analysis.shared.result import Result
from stallscope.render.page import Column, Page, Renderer, Row


class Check(TypedDict):
    name: str
    purpose: str
    available: bool | None  # None if it was not checked
    reason: str | None
    fix: str | None


@dataclass(frozen=True)
class Checks(Result):
    probes: list[Check]
    programs: list[Check]
    services: list[Check]


def passed(name: str, purpose: str, remark: str = "") -> Check:
    return Check(name=name, purpose=purpose, available=True, reason=remark or None, fix=None)


def failed(name: str, purpose: str, cause: str, fix: str) -> Check:
    return Check(name=name, purpose=purpose, available=False, reason=cause, fix=fix or None)


def unchecked(name: str, purpose: str, cause: str, fix: str = "") -> Check:
    return failed(name, purpose, cause, fix) | {"available": None}


def _show(page: Page, result: Checks) -> None:
    def remarks(row: Row) -> str:
        if row["available"]:
            return f"{row['purpose']} ({row['reason']})" if row["reason"] else str(row["purpose"])
        return ". ".join(filter(None, (row["reason"], row["fix"])))

    system = os.uname()
    page.note(f"{system.nodename}: Linux {system.release} on {system.machine}")
    states = {True: "ok", False: "unavailable", None: "not checked"}
    state = Column("STATE", lambda row: states[row["available"]])
    for table, heading in (("probes", "PROBE"), ("programs", "PROGRAM"), ("services", "SERVICE")):
        page.table(table, "", [Column(heading, "name"), state, Column("", remarks, wrap=True)])


RENDERER = Renderer({"table": _show})
