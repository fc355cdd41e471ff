"""The small privileged process: holds the probes and does for the collector what needs root.

It exits when the collector's end of the socket closes, however that happens, and the probes go with it.
"""

from __future__ import annotations

import importlib
import os
import signal
import socket
from typing import Any

from . import bpf, channel, priority
from .loading import load_healthy
from .spec import Loaded, ProbeSpec, Refused, label


class Keeper:
    def __init__(self, specs: list[ProbeSpec]) -> None:
        # Fixed at the start, so that the collector cannot later ask for code of its own.
        self._specs = {spec["name"]: spec for spec in specs}
        self.maps: dict[str, bpf.Map] = {}
        self.programs: dict[tuple[str, str], int] = {}  # by probe and kind:target
        self.links: dict[tuple[str, str], int] = {}
        self.kept: dict[str, Any] = {}  # for operations that keep something between calls

    def load(self, names: list[str]) -> Loaded:
        """Loads these probes as one unit, in place of any earlier load of them."""
        return self._load([self._specs[name] for name in names], {})

    def extend(self, name: str) -> Loaded:
        """Attaches those of a loaded probe's programs that were skipped then, to the maps that it has."""
        spec = self._specs[name].copy()
        spec["programs"] = [each for each in spec["programs"] if (name, label(each)) not in self.links]
        return self._load([spec], {each: self.maps[each].descriptor for each in spec["maps"]})

    def _load(self, specs: list[ProbeSpec], maps: dict[str, int]) -> Loaded:
        if os.uname().machine not in bpf.MACHINES:
            raise Refused(f"{os.uname().machine} is not supported", f"Use {' or '.join(bpf.MACHINES)}")
        loaded, descriptors = load_healthy(specs, maps)
        if not maps:
            self._unload(list(loaded["skipped"]))
        for (what, probe, name), descriptor in descriptors.items():
            if what == "map":
                self.maps[name] = bpf.Map(descriptor)
            else:
                (self.links if what == "link" else self.programs)[probe, name] = descriptor
        return loaded

    def option(self, probe: str, name: str) -> str:
        return self._specs[probe]["options"][name]

    def attaches_to_modules(self) -> bool:
        return any("module" in program for spec in self._specs.values() for program in spec["programs"])

    def _unload(self, names: list[str]) -> None:
        for held in (self.links, self.programs):
            for key in [key for key in held if key[0] in names]:
                os.close(held.pop(key))
        for name in names:
            for map_name in self._specs[name]["maps"]:
                if map_name in self.maps:
                    os.close(self.maps.pop(map_name).descriptor)


def _operation(name: str) -> Any:
    module, _, function = name.partition(".")
    if not module.isidentifier():
        raise ValueError(f"no operation {name}")
    return importlib.import_module(f"{__package__}.operations.{module}").OPERATIONS[function]


def main(descriptor: int) -> None:
    # A service manager signals every process, but the collector needs this one for its last window.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    priority.hurry()  # checks and copies of stacks cannot wait, on an overloaded host too
    collector = socket.socket(fileno=descriptor)
    collector.set_inheritable(False)
    try:
        keeper = Keeper(channel.receive(collector)[0])
        while True:
            name, arguments = channel.receive(collector)[0]
            try:
                result = _operation(name)(keeper, *arguments)
            except Refused as refusal:
                channel.send(collector, {"refused": [refusal.cause, refusal.fix]})
            except (OSError, ValueError, LookupError) as error:
                channel.send(collector, {"refused": [f"{name} failed ({error})", ""]})
            else:
                if isinstance(result, bytes):
                    channel.send(collector, {}, blob=result)
                elif isinstance(result, bpf.Map):
                    channel.send(collector, {}, descriptors=[result.descriptor])
                elif isinstance(result, socket.socket):
                    with result:
                        channel.send(collector, {}, descriptors=[result.fileno()])
                else:
                    channel.send(collector, {"result": result})
    except (EOFError, ConnectionError):
        pass
