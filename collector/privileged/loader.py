"""Compiles and attaches probes, hands their descriptors to the keeper, and exits, taking LLVM with it."""

from __future__ import annotations

import errno
import os
import socket
import tempfile
from contextlib import suppress
from typing import Any

from . import bpf, channel
from .resolve import KernelTypes, Plan
from .spec import Descriptors, Loaded, ProbeSpec, Refusal, Refused, label, still_wanted

_STUBS = os.path.join(os.path.dirname(os.path.abspath(__file__)), "stubs")
_PLACEHOLDER = 0x5CA1AB1E
_LOCKDOWN = "/sys/kernel/security/lockdown"


def main(descriptor: int) -> None:
    keeper = socket.socket(fileno=descriptor)
    (specs, map_names), _, held = channel.receive(keeper)
    try:
        from bcc import BPF
    except (ImportError, OSError):
        channel.send(keeper, None)
        return
    os.environ["BCC_KERNEL_SOURCE"] = _STUBS
    loaded, descriptors, failure = _load(BPF, specs, dict(zip(map_names, held)))
    channel.send(keeper, [loaded, list(descriptors), failure], descriptors=list(descriptors.values()))
    os._exit(0)  # a normal exit would have BCC close everything down


def _load(
    compiler: Any, specs: list[ProbeSpec], maps: dict[str, int]
) -> tuple[Loaded, Descriptors, Refusal | None]:
    """The probes that the kernel has the types for load as one unit, or fail as one with the last value."""
    types = KernelTypes()
    refused: dict[str, Refusal] = {}
    plans: dict[str, Plan] = {}
    for spec in specs:
        try:
            _refuse_lockdown()
            plans[spec["name"]] = types.plan(spec)
        except Refused as refusal:
            refused[spec["name"]] = refusal.cause, refusal.fix
    loaded = Loaded(refused=refused, skipped={})
    descriptors: Descriptors = {}
    if wanted := still_wanted(specs, refused):
        values = {name: value for spec in wanted for name, value in plans[spec["name"]].values.items()}
        try:
            module = _compile(compiler, wanted, values)
            for spec in wanted:
                _attach(module, spec, plans[spec["name"]], maps, descriptors)
        except Refused as refusal:
            return loaded, {}, (refusal.cause, refusal.fix)
        loaded["skipped"] = {spec["name"]: plans[spec["name"]].skipped for spec in wanted}
    return loaded, descriptors, None


def _compile(compiler: Any, specs: list[ProbeSpec], values: dict[str, int]) -> Any:
    # BCC rewrites map calls only in its main file, so the sources are joined rather than included.
    # Headers go first: one probe's header may hook into another's program.
    paths = list(dict.fromkeys(path for spec in specs for path in spec["sources"]))
    text = b""
    for path in sorted(paths, key=lambda path: not path.endswith(".h")):
        with open(path, "rb") as source:
            text += b'#line 1 "%s"\n%s' % (os.path.basename(path).encode(), source.read())
    defines = {**values, "PAGE_SIZE": os.sysconf("SC_PAGESIZE"), f"MACHINE_{os.uname().machine}": 1}
    defines["CONSTANT_PLACEHOLDER"] = _PLACEHOLDER
    with tempfile.TemporaryFile() as diagnostics:
        stderr = os.dup(2)
        os.dup2(diagnostics.fileno(), 2)
        try:
            return compiler(
                text=text, cflags=["-w", *(f"-D{name}={value}" for name, value in defines.items())]
            )
        except Exception:  # BCC raises nothing more specific
            diagnostics.seek(0)
            lines = diagnostics.read().decode(errors="replace").splitlines()
            first = next((line for line in lines if "error" in line or "could not" in line), "no message")
            if "could not open bpf map" in first:
                raise _denied(f"The kernel refused a map ({first})") from None
            raise Refused(f"bcc could not compile it ({first})", "Use bcc 0.26 or later") from None
        finally:
            os.dup2(stderr, 2)


def _attach(module: Any, spec: ProbeSpec, plan: Plan, maps: dict[str, int], descriptors: Descriptors) -> None:
    from bcc.libbcc import lib

    for name in spec["maps"]:
        compiled_in = lib.bpf_table_fd(module.module, name.encode())
        if name in maps:  # the bytecode names a map by its descriptor
            os.dup2(maps[name], compiled_in)
        else:
            descriptors["map", spec["name"], name] = os.dup(compiled_in)
    for program, type_id in plan.programs:
        function, kind = program["function"], program["kind"]
        held_as = spec["name"], label(program)
        code: bytes = module.dump_func(function)
        if "constant" in program:
            code = code.replace(_PLACEHOLDER.to_bytes(4, "little"), program["constant"].to_bytes(4, "little"))
        try:
            module_btf = bpf.module_btf(program["module"]) if "module" in program else 0
            loaded = bpf.load_program(function, kind, code, type_id, module_btf, program.get("sleeps", False))
            descriptors[("program", *held_as)] = loaded
            walked = descriptors["map", spec["name"], program["map"]] if "map" in program else None
            descriptors[("link", *held_as)] = bpf.attach(kind, loaded, walked)
        except OSError as error:
            cause = f"The kernel refused the {kind} {program['target']} ({error.filename or error.strerror})"
            if error.errno == errno.EPERM:
                raise _denied(cause) from None
            raise Refused(
                cause, "Use Linux 5.15 or later; if this is one, report it with `uname -r`"
            ) from None


def _refuse_lockdown() -> None:
    with suppress(OSError), open(_LOCKDOWN) as state:
        if "[confidentiality]" in state.read():
            raise Refused(
                "The kernel's lockdown forbids reading its memory",
                "Boot with lockdown=integrity or lockdown=none",
            )


def _denied(cause: str) -> Refused:
    return Refused(cause, "Run as root on the host, or in a container with CAP_BPF and CAP_PERFMON")
