"""Kernels that no guest shows, as written-out BTF."""

import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stallscope.collector.privileged import btf
from stallscope.collector.privileged.resolve import KernelTypes
from stallscope.collector.privileged.spec import Refused
from stallscope.collector.probes.rds.probe import PROBE as RDS
from stallscope.collector.probes.sched.probe import PROBE
from stallscope.collector.settings import Settings


class Types:
    """Writes BTF. With a `base` it is a module's."""

    def __init__(self, base=None):
        self.words, self.strings = [], b"" if base else b"\0"
        self.last_id, self._first_string = (base.last_id, len(base.strings)) if base else (0, 0)
        self.int = base.int if base else self.add("int", 1, 4, [32])

    def name(self, text):
        if not text:
            return 0
        self.strings += text.encode() + b"\0"
        return self._first_string + len(self.strings) - len(text) - 1

    def add(self, name, kind, size, words=(), members=0):
        self.words += [self.name(name), kind << 24 | members, size, *words]
        self.last_id += 1
        return self.last_id

    def struct(self, name, members):
        words = [word for member, kind, offset in members for word in (self.name(member), kind, 8 * offset)]
        return self.add(name, btf.STRUCT, 4096, words, len(members))

    def tracepoint(self, name, arguments):
        prototype = self.add("", btf.FUNC_PROTO, 0, [0, self.int] * (arguments + 1), arguments + 1)
        return self.add(f"btf_trace_{name}", btf.TYPEDEF, self.add("", btf.PTR, prototype))

    def content(self):
        size = 4 * len(self.words)
        header = struct.pack("=HBBIIIII", 0xEB9F, 1, 0, 24, 0, size, size, len(self.strings))
        return header + struct.pack(f"={len(self.words)}I", *self.words) + self.strings


def plan(directory, types, macros=("TASK_STATE", "TASK_CPU")):
    (directory / "vmlinux").write_bytes(types.content())
    spec = PROBE.spec(Settings("test"))
    spec["symbols"] = [symbol for symbol in spec["symbols"] if symbol["macro"] in macros]
    spec["programs"] = [program for program in spec["programs"] if program["target"] == "sched_switch"]
    return KernelTypes(str(directory), str(directory)).plan(spec)


def test_old_and_new_names_places_and_arguments_give_the_same_macros(tmp_path):
    old, new = Types(), Types()
    old.struct("task_struct", [("state", old.int, 16), ("cpu", old.int, 68)])
    old.tracepoint("sched_switch", 3)
    info = new.struct("thread_info", [("cpu", new.int, 20)])
    randomised = new.struct("", [("__state", new.add("", btf.VOLATILE, new.int), 8)])
    new.struct("task_struct", [("thread_info", info, 0), ("", randomised, 100)])
    new.tracepoint("sched_switch", 4)
    for types, expected in ((old, [16, 68, 3]), (new, [108, 20, 4])):
        values = plan(tmp_path, types).values
        assert [values[macro] for macro in ("TASK_STATE", "TASK_CPU", "ARGS_sched_switch")] == expected


def test_a_missing_field_or_tracepoint_is_named_and_an_optional_one_is_skipped(tmp_path):
    types = Types()
    types.struct("task_struct", [("cpu", types.int, 0)])
    with pytest.raises(Refused, match="no tracepoint sched_switch"):
        plan(tmp_path, types)
    types.tracepoint("sched_switch", 4)
    with pytest.raises(Refused, match=r"no field task_struct\.__state or task_struct\.state"):
        plan(tmp_path, types)
    assert plan(tmp_path, types, ["TASK_CPU", "QUEUE_THROTTLED"]).skipped == ["QUEUE_THROTTLED"]


def test_a_module_that_is_not_loaded_is_told_from_one_without_btf(tmp_path):
    types = KernelTypes(str(tmp_path), str(tmp_path / "module"))
    with pytest.raises(Refused, match="rds is not loaded"):
        types.of("rds")
    (tmp_path / "module/rds").mkdir(parents=True)
    (tmp_path / "module/rds/initstate").write_text("live\n")
    with pytest.raises(Refused, match="rds has no BTF"):
        types.of("rds")


def test_what_a_module_would_have_is_found_in_a_kernel_that_has_it_built_in(tmp_path):
    types = Types()
    types.struct("rds_sock", [("rs_tos", types.int, 40)])
    sends = types.add("rds_sendmsg", btf.FUNC, types.add("", btf.FUNC_PROTO, 0, [0, types.int] * 3, 3))
    (tmp_path / "vmlinux").write_bytes(types.content())
    spec = RDS.spec(Settings("test"))
    spec["symbols"] = [each for each in spec["symbols"] if each["macro"] in ("SOCK_TOS", "IB_CONN")]
    spec["programs"] = [each for each in spec["programs"] if each["function"] in ("on_sendmsg", "on_ib_xmit")]
    found = KernelTypes(str(tmp_path), str(tmp_path)).plan(spec)
    assert [("module" in program, target) for program, target in found.programs] == [(False, sends)]
    assert found.values["SOCK_TOS"] == 40 and found.skipped == ["rds_ib_xmit", "IB_CONN"]


@given(st.lists(st.tuples(st.integers(0, 500), st.booleans(), st.booleans()), min_size=1, max_size=6))
def test_offsets_add_up_through_nesting_typedefs_and_modules(levels):
    vmlinux = types = Types()
    inner, path = types.int, []
    for depth, (offset, anonymous, aliased) in enumerate(levels):
        if depth == len(levels) // 2:
            types = Types(vmlinux)
        name = "" if anonymous and depth else f"m{depth}"
        inner = types.struct(f"s{depth}", [("pad", types.int, 0), (name, inner, offset)])
        inner = types.add(f"s{depth}_t", btf.TYPEDEF, inner) if aliased else inner
        path = [name, *path] if name else path
    module = btf.Btf(types.content(), btf.Btf(vmlinux.content()))
    assert module.member(".".join([f"s{len(levels) - 1}", *path])) == (sum(level[0] for level in levels), 4)
    assert module.member("s0.absent") is None
