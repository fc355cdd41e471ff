"""Compiles and attaches probes, hands their descriptors to the keeper, and exits, taking LLVM with it."""

from __future__ import annotations

import errno
import importlib.util
import os
import resource
import socket
from contextlib import suppress

from . import bpf, cache, channel, compiling, priority
from .resolve import KernelTypes, Plan
from .spec import Descriptors, Loaded, ProbeSpec, Refusal, Refused, denied, label, still_wanted

_LOCKDOWN = "/sys/kernel/security/lockdown"


def main(descriptor: int) -> None:
    priority.stop_hurrying()
    # Maps count against it before Linux 5.11, and in kernels made from those.
    with suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (resource.RLIM_INFINITY,) * 2)
    keeper = socket.socket(fileno=descriptor)
    (specs, map_names), _, held = channel.receive(keeper)
    try:
        loaded, descriptors, failure = _load(_compiler(), specs, dict(zip(map_names, held)))
    except ImportError:
        channel.send(keeper, None)
        return
    channel.send(keeper, [loaded, list(descriptors), failure], descriptors=list(descriptors.values()))
    os._exit(0)  # a normal exit would have BCC close everything down


def _compiler() -> str:
    """Finds bcc without importing it, which takes long."""
    found = importlib.util.find_spec("bcc")
    if not found or not found.origin:
        raise ImportError("bcc")
    return found.origin


def _load(
    compiler: str, specs: list[ProbeSpec], held: dict[str, int]
) -> tuple[Loaded, Descriptors, Refusal | None]:
    """The probes that the kernel has the types for load as one unit, or fail as one with the last value."""
    types = KernelTypes()
    refused: dict[str, Refusal] = {}
    plans: dict[str, Plan] = {}
    for spec in specs:
        try:
            _refuse_lockdown()
            _refuse_without_atomics()
            plans[spec["name"]] = types.plan(spec)
            _refuse_without_fentry(plans[spec["name"]])
        except Refused as refusal:
            refused[spec["name"]] = refusal.cause, refusal.fix
    loaded = Loaded(refused=refused, skipped={})
    descriptors: Descriptors = {}
    if wanted := still_wanted(specs, refused):
        values = {name: value for spec in wanted for name, value in plans[spec["name"]].values.items()}
        functions = {each["function"] for spec in wanted for each, _ in plans[spec["name"]].programs}
        try:
            unit, maps = _unit(compiling.source_of(wanted, values, functions), compiler)
            maps.update({unit["named"][name]: descriptor for name, descriptor in held.items()})
            for spec in wanted:
                for name in set(spec["maps"]).difference(held):
                    descriptors["map", spec["name"], name] = maps[unit["named"][name]]
                _attach(unit, maps, spec["name"], plans[spec["name"]], descriptors)
        except Refused as refusal:
            return loaded, {}, (refusal.cause, refusal.fix)
        loaded["skipped"] = {spec["name"]: plans[spec["name"]].skipped for spec in wanted}
    return loaded, descriptors, None


def _unit(source: compiling.Source, compiler: str) -> tuple[compiling.Unit, dict[int, int]]:
    """With new maps for it."""
    path = cache.path_for(source, compiler)
    if path and (unit := cache.read(path)):
        try:
            return unit, {number: bpf.create_map(shape) for number, shape in unit["shapes"]}
        except OSError as error:
            raise denied(f"The kernel refused a map ({error.strerror})") from None
    unit, maps = compiling.compile_unit(source)
    if path:
        cache.write(path, unit)
    return unit, maps


def _attach(
    unit: compiling.Unit, maps: dict[int, int], probe: str, plan: Plan, descriptors: Descriptors
) -> None:
    for program, type_id in plan.programs:
        function, kind = program["function"], program["kind"]
        held_as = probe, label(program)
        code = compiling.linked(unit, function, maps, program.get("constant"))
        try:
            module_btf = bpf.module_btf(program["module"]) if "module" in program else 0
            loaded = bpf.load_program(function, kind, code, type_id, module_btf, program.get("sleeps", False))
            walked = maps[unit["named"][program["map"]]] if "map" in program else None
            descriptors[("link", *held_as)] = bpf.attach(kind, loaded, walked)
            descriptors[("program", *held_as)] = loaded
        except OSError as error:
            # BTF also lists functions that cannot be traced, and a vendor's may take other arguments.
            if program.get("optional") and kind in ("fentry", "fexit") and error.errno != errno.EPERM:
                plan.skipped.append(program["target"])
                continue
            cause = f"The kernel refused the {kind} {program['target']} ({error.filename or error.strerror})"
            if error.errno == errno.EPERM:
                raise denied(cause) from None
            raise Refused(
                cause, "Use Linux 5.15 or later; if this is one, report it with `uname -r`"
            ) from None


def _refuse_without_fentry(plan: Plan) -> None:
    """Asked first, since a unit that fails is compiled again for each of its probes."""
    for program, type_id in plan.programs:
        if program["kind"] in ("fentry", "fexit") and not program.get("optional"):
            if bpf.has_fentry(type_id, program.get("module", "")):
                return
            raise Refused(
                f"The kernel cannot attach BPF to its functions (fentry), such as {program['target']}",
                "Use one with CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS, which arm64 has from Linux 6.4",
            )


def _refuse_without_atomics() -> None:
    if not bpf.has_atomics():
        needed = "5.18" if os.uname().machine == "aarch64" else "5.15"
        raise Refused(
            f"Linux {os.uname().release} has no BPF atomics that return a value, which the rings need",
            f"Use Linux {needed} or later",
        )


def _refuse_lockdown() -> None:
    with suppress(OSError), open(_LOCKDOWN) as state:
        if "[confidentiality]" in state.read():
            raise Refused(
                "The kernel's lockdown forbids reading its memory",
                "Boot with lockdown=integrity or lockdown=none",
            )
