"""The probes. Each folder here is one: its C, its `probe.py`, which defines `PROBE`, and its row builders."""

from __future__ import annotations

import difflib
import importlib
import os
import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass

from stallscope.collector.live.keeper_client import KeeperClient
from stallscope.collector.privileged.spec import Loaded, ProbeSpec
from stallscope.collector.row_builder import Context, RowBuilder
from stallscope.collector.settings import Settings
from stallscope.common.errors import UsageError
from stallscope.schemas.tables.health import ProbeState


@dataclass
class Session:
    """What a probe has to work with on a live host."""

    settings: Settings
    context: Context
    keeper: KeeperClient


class Probe:
    name: str
    purpose: str  # for `doctor`
    requires: tuple[str, ...] = ()
    # A separate probe shares no code or map with the others. It is started whether it can run or not,
    # loads itself when it can, and keeps its own entry in `context.probes` true.
    separate = False

    def spec(self, settings: Settings) -> ProbeSpec:
        raise NotImplementedError

    def start(self, session: Session) -> Sequence[RowBuilder]:
        return ()

    def limits(self, settings: Settings, skipped: list[str]) -> str:
        """What it cannot see, given the optional targets and macros that this kernel lacks."""
        return ""

    def state(self, settings: Settings, loaded: Loaded) -> tuple[ProbeState, str]:
        if self.name in loaded["refused"]:
            return ProbeState.UNAVAILABLE, ". ".join(filter(None, loaded["refused"][self.name]))
        return ProbeState.ACTIVE, self.limits(settings, loaded["skipped"][self.name])


def source(file_name: str) -> str:
    return os.path.join(os.path.dirname(__file__), file_name)


def all_probes() -> list[Probe]:
    """Each comes after those that it requires."""
    folders = [found.name for found in pkgutil.iter_modules(__path__) if found.ispkg]
    probes: list[Probe] = [importlib.import_module(f"{__name__}.{name}.probe").PROBE for name in folders]
    return sorted(probes, key=lambda probe: (probe.separate, len(probe.requires), probe.name))


def chosen_probes(names: Sequence[str]) -> list[Probe]:
    """Those named and those that they require; all if none is named."""
    probes = {probe.name: probe for probe in all_probes()}
    for name in names:
        if name not in probes:
            nearest = difflib.get_close_matches(name, probes, 1)
            hint = f"Did you mean {nearest[0]}? " if nearest else ""
            raise UsageError(f"There is no probe {name!r}", f"{hint}The probes are {', '.join(probes)}")
    wanted = {needed for name in names or probes for needed in (name, *probes[name].requires)}
    return [probe for name, probe in probes.items() if name in wanted]
