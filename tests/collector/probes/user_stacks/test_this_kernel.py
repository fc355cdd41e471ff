"""The functions of waiters and holders, from one default collector that all these programs run under."""

import os
import random
import re
import shutil
import signal
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from stallscope.store import open_store
from tests.collector.probes.user_stacks import answers, builds
from tests.collector.probes.user_stacks.answers import JAVA, TILL, recorded, verdict
from tests.collector.probes.user_stacks.builds import PROGRAMS
from tests.collector.recorder.processes import children, status
from tests.tracing import running, stallscope, wait_until

pytestmark = pytest.mark.kernel

NAMED = ("plain", "with-dwarf", "static", "separate", "mini", "deleted", "replaced", "contained", "shortest")
DAMAGED = {"frames": r"\.eh_frame.*", "symbols": r"\.(sym|str)tab", "dwarf": r"\.debug_.*"}
JVMS = {
    "interpreted": ("-Xint",),
    "compiled": ("-Xcomp", "-XX:CompileCommand=quiet", "-XX:CompileCommand=compileonly,Till::*"),
}
MAPPED = ("-XX:+PreserveFramePointer", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit")


def ids(process):
    return tuple(map(int, process.stdout.readline().split()))


def on_host(pid):
    """The tids of the program that `unshare` started."""
    (inside,) = children(pid)
    return tuple(sorted(map(int, os.listdir(f"/proc/{inside}/task")), key=lambda tid: tid == inside))


def frames_by_eu_stack(pid):
    found, tid = {}, None
    for line in subprocess.check_output(["eu-stack", "-p", str(pid), "-b"], text=True).splitlines():
        if thread := re.match(r"TID (\d+)", line):
            found[tid := int(thread[1])] = []
        elif frame := re.match(r"#\d+ +0x(\w+) ?([^@]*)", line):
            found[tid].append([frame[2], int(frame[1], 16)])
        elif module := re.match(r" +\[\w+\]@0x(\w+)", line):
            found[tid][-1][1] -= int(module[1], 16)
    return found


def play(stack, built, folder):
    def start(*words, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = stack.enter_context(subprocess.Popen(list(map(str, words)), **pipes | options))
        stack.callback(process.kill)
        return process

    seen = SimpleNamespace(ids={}, jvms={})
    # Some kernels withhold a few wakers across CPUs (docs/collector.md). The guests' JVMs have two CPUs.
    java = ("taskset", "--cpu-list", min(os.sched_getaffinity(0)), *JAVA)
    for name, options in JVMS.items():
        seen.jvms[name] = ids(start(*java, *options, "-cp", built, "Till", 400))[0]
    gone = start(*java, *JVMS["compiled"], *MAPPED, "-cp", built, "Till", 400, stdin=subprocess.DEVNULL)
    seen.jvms["gone"] = ids(gone)[0]
    stack.callback(Path(f"/tmp/perf-{gone.pid}.map").unlink)
    gone.wait()

    paths = {name: built / name for name in (*NAMED[:5], "stripped", "mismatched")}
    paths |= {name: Path(shutil.copy(built / "plain", folder / name)) for name in ("deleted", "replaced")}
    paths |= {
        name: builds.damage(built / "with-dwarf", folder / name, DAMAGED[name], random.Random(1))
        for name in DAMAGED
    }
    started = {name: start(path, "nap", 500, 1) for name, path in paths.items()}
    paths["deleted"].unlink()
    Path(shutil.copy(built / "ledger", folder / "newer")).replace(paths["replaced"])
    started |= {"ledger": start(built / "ledger", 500), "shortest": start(built / "plain", "nap", 115, 1)}
    seen.ids = {name: ids(process) for name, process in started.items()}
    ids(contained := start(*builds.container(built, folder / "root"), "nap", 500, 1))
    seen.ids["contained"] = on_host(contained.pid)
    assert {process.wait() for process in (*started.values(), contained)} == {0}

    seen.ids["computing"] = ids(computing := start(built / "plain", "compute", 400, 1))
    computing.wait()
    (seen.node,) = ids(node := start("node", "--perf-basic-prof", PROGRAMS / "report.js", 600, cwd=folder))
    stack.callback(Path(f"/tmp/perf-{node.pid}.map").unlink)
    (writer := start("head", "-c", 2**20, "/dev/zero", stdout=node.stdin)).wait()
    seen.writer = writer.pid

    seen.ids["stopped"] = ids(hung := start(built / "with-dwarf", "nap", 600_000, 1))
    time.sleep(1)
    seen.by_eu_stack = frames_by_eu_stack(hung.pid)
    return seen


@pytest.fixture(scope="module")
def seen(built, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stacks")
    with ExitStack() as stack, running("collect", "--output", folder / "batches") as collector:
        (keeper,) = children(collector.process.pid)
        found = play(stack, built, folder)
        wait_until(
            lambda: len(list(folder.glob("batches/*summary*.batch"))) > 1 or collector.process.poll(),
            "a window",
        )
        assert collector.process.poll() is None, collector.log
        (unwinder,) = children(keeper)
        found.unwinder = status(unwinder), Path(f"/proc/{unwinder}/limits").read_text()
    stallscope("import", *sorted(folder.glob("batches/*summary*")), "--store", folder / "store")
    with open_store(str(folder / "store")) as found.store:
        found.batches = folder / "batches"
        yield found


def said_of(seen, name):
    return (verdict if name in ("plain", "ledger") else recorded)(seen.store, tids=[seen.ids[name][0]])


@pytest.mark.parametrize("name", NAMED)
def test_c_without_frame_pointers_is_named_however_it_is_shipped_and_after_it_has_exited(seen, name):
    answers.check_shop(said_of(seen, name), seen.ids[name][1])


def test_a_holder_that_computes_is_named_from_samples(seen):
    answers.check_shop(said_of(seen, "computing"), seen.ids["computing"][1], "computing")


@pytest.mark.parametrize("name", ["with-dwarf", "separate", "contained"])
def test_dwarf_adds_inlined_functions_and_lines(seen, name):
    said, source = said_of(seen, name), (PROGRAMS / "shop.c").read_text().splitlines()
    places = dict(zip(said["user_frames"], said["user_locations"], strict=True))
    lines = {name: re.search(r" shop\.c:(\d+)", places[name]) for name in ("look_up_price", "checkout")}
    assert "the line that waits" in source[int(lines["look_up_price"][1]) - 1]
    assert "look_up_price();" in source[int(lines["checkout"][1]) - 1]
    assert places["look_up_price"].endswith("(inlined)") and "in `look_up_price` on a mutex" in said["text"]


@pytest.mark.parametrize("name", ["stripped", "mismatched"])
def test_a_frame_with_no_symbol_keeps_its_build_id_and_offset(seen, built, name):
    said = said_of(seen, name)
    frame = next(frame for frame in said["culprit_frames"] if frame.startswith(f"{name}@"))
    identity, offset = frame.removeprefix(f"{name}@").split("+")
    named = subprocess.check_output(["addr2line", "-f", "-e", built / "with-dwarf", offset], text=True)
    assert (identity, named.split()[0]) == (builds.build_id(built / name), "refresh_cache")
    assert "`" not in said["text"]


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_binary_still_has_its_stall_and_its_libraries_frames(seen, name):
    said = said_of(seen, name)
    assert (said["relation"], said["culprit_tid"]) == ("lock", seen.ids[name][1])
    assert any("nanosleep" in frame for frame in said["culprit_frames"])


def test_cpp_is_demangled_and_its_stack_is_the_evidence(seen):
    answers.check_ledger(said_of(seen, "ledger"), seen.ids["ledger"][1])


@pytest.mark.parametrize("jvm", JVMS)
@pytest.mark.parametrize("thread", TILL)
def test_java_needs_no_flag(seen, jvm, thread):
    said = (verdict if jvm == "interpreted" else recorded)(seen.store, pids=[seen.jvms[jvm]], comms=[thread])
    answers.check_till(said, thread)
    assert said["ongoing"] == (thread == "payer")
    place = said["user_locations"][said["user_frames"].index(TILL[thread][0])]
    assert place in ([f"[java] {jvm}", "[java] (inlined)"] if jvm == "compiled" else [f"[java] {jvm}"])


def test_a_jvm_that_has_exited_is_named_from_its_perf_map(seen):
    said = recorded(seen.store, pids=[seen.jvms["gone"]], comms=["refresher", "auditor", "cashier"])
    assert re.search(r"in `Till.(checkout|serve)` on a lock.* in `Till.refreshCache`", said["text"])


def test_javascript_is_named_from_its_perf_map(seen):
    said = recorded(seen.store, pids=[seen.writer])
    assert said["culprit_pid"] == seen.node
    assert re.search(r"computing in `\w+:.buildReport .*report.js:2", said["text"])
    assert any(frame.startswith("node::Start") for frame in said["culprit_frames"])


def test_the_frames_agree_with_eu_stack(seen):
    said, (waiter, holder) = said_of(seen, "stopped"), seen.ids["stopped"]
    for whose, tid in (("user", waiter), ("culprit", holder)):
        pairs = zip(said[f"{whose}_frames"], said[f"{whose}_locations"], strict=True)
        ours = [
            [name, int(re.search(r"\+0x(\w+)", place)[1], 16)]
            for name, place in pairs
            if "(inlined)" not in place
        ]
        assert ours == seen.by_eu_stack[tid] and len(ours) >= 6


def test_the_view_has_both_stacks(seen):
    said = said_of(seen, "plain")
    (row,) = seen.store.query(f"SELECT user_frames, culprit_frames FROM stalls WHERE tid = {said['tid']}")
    assert row == {key: said[key] for key in row}


def test_the_unwinder_has_no_privilege(seen):
    fields, limits = seen.unwinder
    assert set(fields["Uid"] + fields["Gid"] + fields["Groups"]) == {"65534"}
    assert [int(fields[key][0], 16) for key in ("CapPrm", "CapEff", "NoNewPrivs", "Seccomp")] == [0, 0, 1, 2]
    assert re.search(r"Max data size +536870912 +536870912", limits)


def test_an_unwinder_that_is_killed_is_a_loss_and_another_takes_over(built, tmp_path):
    def stall():
        return int(subprocess.check_output([built / "plain", "nap", "300", "1"]).split()[0])

    def two_more_windows():
        before = len(list(tmp_path.glob("batches/*summary*.batch")))
        wait_until(lambda: len(list(tmp_path.glob("batches/*summary*.batch"))) > before + 1, "two windows")

    with running("collect", "--output", tmp_path / "batches", "--window", "1s") as collector:
        (keeper,) = children(collector.process.pid)
        stall()
        two_more_windows()
        os.kill(*children(keeper), signal.SIGKILL)
        stall()
        waiter = stall()
    stallscope("import", *sorted(tmp_path.glob("batches/*summary*")), "--store", tmp_path / "store")
    with open_store(str(tmp_path / "store")) as store:
        assert "checkout" in recorded(store, tids=[waiter])["user_frames"]
    assert re.search(r"user_stacks +unwinder +1 ", stallscope("hosts", "--store", tmp_path / "store").stdout)


@pytest.mark.thorough
def test_a_short_wait_for_a_mutex_has_its_stacks_after_a_long_quiet(tmp_path):
    subprocess.run(["gcc", "-pthread", PROGRAMS / "late.c", "-o", tmp_path / "late"], check=True)
    with running("collect", "--output", tmp_path / "batches"):
        waiter = int(subprocess.check_output([tmp_path / "late"]))
    stallscope("import", *sorted(tmp_path.glob("batches/*summary*")), "--store", tmp_path / "store")
    with open_store(str(tmp_path / "store")) as store:
        said = recorded(store, tids=[waiter])
    assert "latecomer" in said["user_frames"] and "keep" in said["culprit_frames"]
