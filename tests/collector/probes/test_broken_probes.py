"""A copy of the package with one probe broken, on this kernel."""

import json

import pytest

from tests.copies import copy_package
from tests.tracing import Recording, stallscope

pytestmark = [pytest.mark.kernel, pytest.mark.waits]

TOGETHER = {"sched", "irq", "priorities", "stacks", "workqueues", "disk", "waits", "requests", "user_stacks"}
IN_HOOK = "\tif (!wants_stack(task, task_state, syscall))"
WILD_READ = "\tif (*(volatile u64 *)bpf_ktime_get_ns())\n\t\treturn 0;\n"
IN_PROGRAM = "\tif (!find_here(&here))"
# It loads, but the kernel cannot walk a ring buffer.
UNATTACHABLE = """programs=[
                Program(function="walk", kind="iterator", target="bpf_map_elem", map="doorbell"),"""
# The probe, what its reason says, and edits: a file, and a text to put in place of another.
FAULTS = {
    "does not compile": (
        "irq",
        "could not compile it (irq.bpf.c",
        [("irq/irq.bpf.c", "INLINE", "oops INLINE")],
    ),
    "ends the compiler": (
        "priorities",
        "loader died",
        [("priorities/priorities.bpf.c", "int on_", "#pragma clang __debug llvm_fatal_error\nint on_")],
    ),
    "fails the verifier": (
        "priorities",
        "refused the tracepoint sched_pi_setprio (R0 invalid mem access",
        [("priorities/priorities.bpf.c", IN_PROGRAM, WILD_READ + IN_PROGRAM)],
    ),
    "fails the verifier inside another probe's program": (
        "stacks",
        "refused the tracepoint sched_switch (R0 invalid mem access",
        [("stacks/stacks.h", IN_HOOK, WILD_READ + IN_HOOK)],
    ),
    "does not attach": (
        "stacks",
        "refused the iterator bpf_map_elem",
        [
            ("stacks/probe.py", "programs=[", UNATTACHABLE),
            (
                "stacks/stacks.bpf.c",
                "int on_module_load",
                "int walk(u64 *ctx) { return 0; }\nint on_module_load",
            ),
        ],
    ),
}
# One test has these two at once.
BOTH = "does not compile", "fails the verifier inside another probe's program"
ALWAYS = ("fails the verifier",)  # the rest are left to --all, as each takes several compiles


def broken(directory, edits):
    """The environment in which stallscope runs from an edited copy."""
    package, environment = copy_package(directory)
    for name, old, new in edits:
        path = package / "collector/probes" / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))
    return environment


@pytest.mark.parametrize(
    "fault", [pytest.param(each, marks=() if each in ALWAYS else pytest.mark.thorough) for each in FAULTS]
)
def test_the_others_run_and_the_broken_one_is_stored_with_its_cause(tmp_path, fault):
    probe, cause, edits = FAULTS[fault]
    recording = Recording(tmp_path / "store")
    command = ["sh", "-c", "echo $$; sleep 0.1"]
    done = stallscope("record", "--store", recording.store, "--", *command, env=broken(tmp_path, edits))

    rows = recording.sql(
        """SELECT DISTINCT probes.name AS name, probes.state AS state, probes.reason AS reason
        FROM health ARRAY JOIN probes"""
    )
    fallen = {probe, "user_stacks"} if probe == "irq" else {probe}  # which takes its samples in interrupts
    assert {row["name"] for row in rows if row["state"] == "active"} - {"rds"} == TOGETHER - fallen
    (failed,) = (row for row in rows if row["name"] == probe)
    assert failed["state"] == "unavailable" and cause in failed["reason"]
    (shell,) = recording.report("thieves", "--pid", int(done.stdout))["threads"]
    assert shell["switches"] >= 2
    assert bool(recording.sql("SELECT 1 FROM interrupts LIMIT 1")) == (probe != "irq")


@pytest.mark.thorough
def test_doctor_and_collect_name_each_of_two_broken_probes(tmp_path):
    faults = [FAULTS[fault] for fault in BOTH]
    environment = broken(tmp_path, [edit for _, _, edits in faults for edit in edits])
    report = json.loads(stallscope("doctor", "--format", "json", env=environment).stdout)
    log = stallscope("collect", "--output", tmp_path / "out", "--duration", "100ms", env=environment).stderr

    rows = {row["name"]: row for row in report["probes"]}
    assert {name for name in TOGETHER if not rows[name]["available"]} == {"irq", "stacks", "user_stacks"}
    for probe, cause, _ in faults:
        assert cause in rows[probe]["reason"]
        assert f"The {probe} probe is unavailable: {rows[probe]['reason']}" in log


def test_a_broken_scheduler_probe_is_an_error_with_its_cause(tmp_path):
    environment = broken(tmp_path, [("sched/sched.bpf.c", "int on_switch", "oops int on_switch")])
    done = stallscope("record", "--store", tmp_path / "store", "--duration", "1s", env=environment, status=1)
    assert "could not compile it (sched.bpf.c" in done.stderr
