"""The probes. Each folder here is one: its C, its `probe.py`, which defines `PROBE`, and its row builders."""

from __future__ import annotations

import importlib
import os
import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from stallscope.collector.live.keeper_client import KeeperClient
from stallscope.collector.live.user_stacks import UserStacks
from stallscope.collector.privileged.spec import Loaded, ProbeSpec, Program, Symbol
from stallscope.collector.row_builder import Context, RowBuilder
from stallscope.collector.settings import Settings
from stallscope.common.errors import UsageError
from stallscope.common.text import nearest
from stallscope.schemas.tables.health import ProbeState


@dataclass
class Session:
    """What a probe has to work with on a live host."""

    settings: Settings
    context: Context
    keeper: KeeperClient
    user_stacks: UserStacks = field(default_factory=UserStacks)


class Probe:
    name: str  # also its folder's
    purpose: str  # for `doctor`
    requires: tuple[str, ...] = ()
    # A separate probe shares no code or map with the others. It is started whether it can run or not,
    # loads itself when it can, and keeps its own entry in `context.probes` true.
    separate = False

    def spec(self, settings: Settings) -> ProbeSpec:
        raise NotImplementedError

    def make_spec(
        self,
        sources: Sequence[str],
        *,
        tracepoints: Mapping[str, str] = {},
        programs: Sequence[Program] = (),
        symbols: Sequence[Symbol] = (),
        maps: Sequence[str] = (),
        defines: Mapping[str, int] = {},
        options: Mapping[str, str] = {},
    ) -> ProbeSpec:
        """`sources` are relative to its folder, and `maps` are those that the collector reads.

        `tracepoints` gives each one's C function. They are attached in order, before the other `programs`.
        """
        folder = os.path.join(os.path.dirname(__file__), self.name)
        traced = [Program(function=f, kind="tracepoint", target=target) for target, f in tracepoints.items()]
        return ProbeSpec(
            name=self.name,
            sources=[os.path.normpath(os.path.join(folder, source)) for source in sources],
            requires=list(self.requires),
            symbols=list(symbols),
            programs=[*traced, *programs],
            maps=list(maps),
            defines=dict(defines),
            options=dict(options),
        )

    def start(self, session: Session) -> Sequence[RowBuilder]:
        return ()

    def limits(self, settings: Settings, skipped: list[str]) -> str:
        """What it cannot see, given the optional targets and macros that this kernel lacks."""
        return ""

    def state(self, settings: Settings, loaded: Loaded) -> tuple[ProbeState, str]:
        if self.name in loaded["refused"]:
            return ProbeState.UNAVAILABLE, ". ".join(filter(None, loaded["refused"][self.name]))
        return ProbeState.ACTIVE, self.limits(settings, loaded["skipped"][self.name])


def symbols(paths: Mapping[str, list[str]], optional: bool = False, module: str = "") -> list[Symbol]:
    """From each macro's paths."""
    return [Symbol(macro=macro, paths=paths[macro], optional=optional, module=module) for macro in paths]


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
            fix = f"{nearest(name, probes)} The probes are {', '.join(probes)}"
            raise UsageError(f"There is no probe {name!r}", fix.lstrip())
    wanted = {needed for name in names or probes for needed in (name, *probes[name].requires)}
    return [probe for name, probe in probes.items() if name in wanted]
