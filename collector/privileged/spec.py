"""What a probe asks of the kernel, as data that crosses to the loader in JSON."""

from __future__ import annotations

from typing import Literal, TypedDict

# Why a probe cannot run, and the fix.
Refusal = tuple[str, str]
# By what each holds: "map", "program" or "link", its probe, and the map's name or the program's label.
Descriptors = dict[tuple[str, str, str], int]


class Refused(Exception):
    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.fix = fix


def denied(cause: str) -> Refused:
    return Refused(cause, "Run as root on the host, or in a container with CAP_BPF and CAP_PERFMON")


class _Program(TypedDict):
    function: str  # in the probe's C source
    kind: Literal["tracepoint", "fentry", "fexit", "iterator"]
    target: str


class Program(_Program, total=False):
    """If the target exists, the C source gets ARGS_<target>, its number of arguments."""

    module: str
    optional: bool
    unless: str  # the target of an earlier, optional program that takes its place
    needs: str  # an enumerator, such as a helper's, without which it is left out
    sleeps: bool  # an iterator that may wait for a page
    map: str  # the map that a bpf_map_elem iterator walks
    shares_target: bool  # with another of its probe's programs
    constant: int  # what program_constant() returns, so that one function can serve many targets


def label(program: Program) -> str:
    """Its name within its probe. Iterators that share a target go by their function."""
    by_function = "map" in program or program.get("shares_target")
    return f"{program['kind']}:{program['function'] if by_function else program['target']}"


class Symbol(TypedDict):
    macro: str
    # Alternatives, first found wins: `struct.member.member` is an offset and also defines
    # <macro>_SIZE; `enum:NAME` is that enumerator's value, `sizeof:struct` that struct's size, and
    # `bit:struct.member` a bit field's offset in bits.
    paths: list[str]
    module: str  # empty for the kernel itself
    optional: bool


class ProbeSpec(TypedDict):
    """Probes loaded together are compiled as one unit, each with PROBE_<NAME> defined."""

    name: str
    sources: list[str]  # paths; one that several probes list is compiled once
    requires: list[str]
    symbols: list[Symbol]
    programs: list[Program]
    maps: list[str]
    defines: dict[str, int]
    options: dict[str, str]  # for the keeper's operations


class Loaded(TypedDict):
    refused: dict[str, Refusal]
    skipped: dict[str, list[str]]  # per probe, the optional targets and macros that this kernel lacks


def still_wanted(specs: list[ProbeSpec], refused: dict[str, Refusal]) -> list[ProbeSpec]:
    """Those not refused. One that requires a refused probe is added to `refused`, with the same cause."""
    for spec in specs:
        for needed in spec["requires"]:
            if needed in refused:
                refused.setdefault(spec["name"], refused[needed])
    return [spec for spec in specs if spec["name"] not in refused]
