"""Matches what a probe needs against what this kernel's BTF says it has."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import NamedTuple

from .btf import Btf
from .spec import ProbeSpec, Program, Refused, Symbol

BTF_DIRECTORY = "/sys/kernel/btf"
_NEWER_KERNEL = "Use Linux 5.15 or later, or a kernel with this feature backported"


class Plan(NamedTuple):
    values: dict[str, int]
    programs: list[tuple[Program, int]]  # each with the type id to attach to
    skipped: list[str]


class KernelTypes:
    def __init__(self, directory: str = BTF_DIRECTORY, modules: str = "/sys/module") -> None:
        self._directory = directory
        self._modules = modules
        self._loaded: dict[str, Btf] = {}

    def of(self, module: str) -> Btf:
        if module not in self._loaded:
            try:
                with open(os.path.join(self._directory, module or "vmlinux"), "rb") as file:
                    content = file.read()
            except FileNotFoundError:
                raise self._absent(module) from None
            self._loaded[module] = Btf(content, self.of("") if module else None)
        return self._loaded[module]

    def _absent(self, module: str) -> Refused:
        if not module:
            return Refused(
                f"The kernel has no BTF ({self._directory}/vmlinux)",
                "Use one built with CONFIG_DEBUG_INFO_BTF=y",
            )
        if os.path.exists(os.path.join(self._modules, module, "initstate")):
            return Refused(
                f"The module {module} has no BTF", "Use a kernel built with CONFIG_DEBUG_INFO_BTF_MODULES=y"
            )
        return Refused(
            f"The module {module} is not loaded", f"If this host should have it: modprobe {module}"
        )

    def plan(self, spec: ProbeSpec) -> Plan:
        plan = Plan({f"PROBE_{spec['name'].upper()}": 1, **spec["defines"]}, [], [])
        for program in spec["programs"]:
            if f"ARGS_{program.get('unless')}" in plan.values:
                continue
            if "needs" in program and self.of("").enumerator(program["needs"]) is None:
                continue
            if "module" in program and self.of("").function(program["target"]):  # it is built in
                program = program.copy()
                del program["module"]
            try:
                type_id, plan.values[f"ARGS_{program['target']}"] = self._target(program)
                plan.programs.append((program, type_id))
            except Refused:
                if not program.get("optional"):
                    raise
                plan.skipped.append(program["target"])
        for symbol in spec["symbols"]:
            try:
                plan.values.update(self._values(symbol))
            except Refused:
                if not symbol["optional"]:
                    raise
                plan.skipped.append(symbol["macro"])
        return plan

    def _target(self, program: Program) -> tuple[int, int]:
        types, kind, target = self.of(program.get("module", "")), program["kind"], program["target"]
        if kind == "tracepoint":
            found = types.tracepoint(target)
        else:
            found = types.function(f"bpf_iter_{target}" if kind == "iterator" else target)
        if found is None:
            what = kind if kind in ("tracepoint", "iterator") else "function"
            raise Refused(f"The kernel has no {what} {target}", _NEWER_KERNEL)
        return found

    def _values(self, symbol: Symbol) -> dict[str, int]:
        if symbol["module"] and not os.path.exists(os.path.join(self._directory, symbol["module"])):
            with suppress(Refused):  # it may be built in
                return self._values({**symbol, "module": ""})
        types, macro = self.of(symbol["module"]), symbol["macro"]
        for path in symbol["paths"]:
            if path.startswith("enum:"):
                if (value := types.enumerator(path[5:])) is not None:
                    return {macro: value}
            elif path.startswith("bit:"):
                if found := types.bit_offset(path[4:]):
                    return {macro: found[0]}
            elif path.startswith("sizeof:"):
                if found := types.member(path[7:]):
                    return {macro: found[1]}
            elif found := types.member(path):
                return {macro: found[0], f"{macro}_SIZE": found[1]}
        raise Refused(
            f"The kernel has no field {' or '.join(symbol['paths'])}", "Report this with `uname -r`"
        )
