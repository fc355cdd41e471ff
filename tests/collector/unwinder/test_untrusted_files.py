"""The real unwinder, given made-up stacks in files that are damaged, or are not what they seem."""

import os
import random
import re
import shutil
import struct
import subprocess
import sys
from contextlib import closing

import pytest

from stallscope.collector.privileged.inspection import files
from stallscope.collector.privileged.inspection.processes import File, Held, Mapping, Process
from stallscope.collector.privileged.inspection.records import REGISTER_WORDS, Copy, Heading
from stallscope.collector.privileged.inspection.unwinder import Unwinder
from tests.collector.probes.user_stacks import builds
from tests.collector.recorder.processes import status

pytestmark = pytest.mark.slow
BASE = 0x5000_0000


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "shop"
    subprocess.run(
        ["gcc", *builds.OPTIMIZED.split(), "-g", builds.PROGRAMS / "shop.c", "-o", path], check=True
    )
    return path


@pytest.fixture
def unwinder():
    unwinder = Unwinder("off")
    unwinder.close = unwinder.stop
    with closing(unwinder):
        yield unwinder


def process_of(path):
    process = Process(Heading._make([0] * len(Heading._fields))._replace(image=id(path)))
    process.mappings = [Mapping(BASE + 0x1000, BASE + 0x2000, 0x1000, File(str(path), bytes(path)))]
    process.version, process.root = 1, Held("/")
    return process


def first_frame(unwinder, process, shop, function, image):
    """Of a thread that has just entered that function."""
    address = int(
        re.search(rf"(\w+) T {function}\n", subprocess.check_output(["nm", shop], text=True))[1], 16
    )
    heading = Heading._make([0] * len(Heading._fields))._replace(image=image << 2)
    copy = Copy(heading, struct.pack("=Q", BASE + address) * REGISTER_WORDS, BASE + address, bytes(64))
    frames, _ = unwinder.unwind(copy, process, brief=False)
    return next(frame for frame in frames if "(inlined)" not in frame[1])


def test_a_damaged_binary_costs_only_its_own_frames(unwinder, shop, tmp_path):
    chance, sound = random.Random(7), process_of(shop)
    for image in range(2, 82):
        names, share = (
            chance.choice([r"\.eh_frame.*", r"\.(sym|str)tab", r"\.debug_.*", r".*"]),
            chance.choice([0.01, 0.3]),
        )
        damaged = builds.damage(shop, tmp_path / str(image), names, chance, share)
        with damaged.open("r+b") as file:
            if image % 4 == 0:  # its table of sections, or its header
                file.seek(chance.choice([16, shop.stat().st_size - 2000]))
                file.write(chance.randbytes(chance.choice([8, 40, 1000])))
        assert first_frame(unwinder, process_of(damaged), shop, "checkout", image)[1].startswith(
            f"{image}+0x"
        )
    assert first_frame(unwinder, sound, shop, "checkout", 1)[0] == "checkout"


def test_a_file_that_ends_the_unwinder_is_kept_from_the_next_one(unwinder, shop, tmp_path):
    shrinking = process_of(copy := tmp_path / shutil.copy(shop, tmp_path))
    assert first_frame(unwinder, shrinking, shop, "checkout", 2)[0] == "checkout"
    first = unwinder.pid
    os.truncate(copy, 0)  # reading its mapped pages is now a SIGBUS
    assert first_frame(unwinder, shrinking, shop, "publish", 2)[0].startswith("shop+0x")
    assert first_frame(unwinder, process_of(shop), shop, "publish", 1)[0] == "publish"
    assert unwinder.pid != first


@pytest.mark.parametrize("megabytes", [20, 500, 2000])
def test_the_sizes_of_binaries_do_not_count_as_its_memory(unwinder, shop, tmp_path, megabytes):
    os.truncate(large := tmp_path / shutil.copy(shop, tmp_path), megabytes << 20)
    for image in range(2, 42):
        assert first_frame(unwinder, process_of(large), shop, "checkout", image)[0] == "checkout"
    assert data_bytes(unwinder) < 20 << 20 and unwinder.failures == 0


def test_a_large_debug_file_is_let_go_before_the_next_stack(unwinder, shop, tmp_path):
    subprocess.run(["objcopy", "--only-keep-debug", shop, "shop.debug"], cwd=tmp_path, check=True)
    subprocess.run(
        ["objcopy", "-S", "--add-gnu-debuglink=shop.debug", shop, "shop"], cwd=tmp_path, check=True
    )
    os.truncate(tmp_path / "shop.debug", 400 << 20)
    assert first_frame(unwinder, process_of(tmp_path / "shop"), shop, "checkout", 2)[0] == "checkout"
    assert data_bytes(unwinder) < 20 << 20


def data_bytes(unwinder):
    return int(status(unwinder.pid)["VmData"][0]) << 10


def test_an_unwinder_that_hangs_is_ended(unwinder, shop, monkeypatch):
    monkeypatch.setattr("stallscope.collector.privileged.inspection.unwinder._PATIENCE_S", 5)
    sound = process_of(shop)
    first_frame(unwinder, sound, shop, "checkout", 1)
    os.kill(first := unwinder.pid, 19)
    with pytest.raises(TypeError):  # there is no answer
        first_frame(unwinder, sound, shop, "publish", 1)
    assert not os.path.exists(f"/proc/{first}")
    assert first_frame(unwinder, sound, shop, "publish", 1)[0] == "publish"


def test_a_debug_link_leads_to_no_pipe_no_other_folder_and_no_other_users_secret(shop, tmp_path):
    if os.geteuid():
        pytest.skip("needs root")
    os.chown(binary := tmp_path / shutil.copy(shop, tmp_path), 4321, 4321)
    process = process_of(binary)
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "secret").touch(0o600)
    (tmp_path / "link").symlink_to("secret")
    (tmp_path / "public").touch(0o644)
    links = b"pipe", b"secret", b"link", b"../%s/public" % tmp_path.name.encode(), b"public"
    opened = [files.debug_files(process, process.mappings[0].file, "../x", link) for link in links]
    assert [bool(each) for each in opened] == [False, False, False, False, True]
    for descriptor in opened[-1]:
        os.close(descriptor)


def test_a_perf_map_must_be_the_processs_own_file(shop, tmp_path):
    if os.geteuid():
        pytest.skip("needs root")
    process = process_of(shop)
    process.root, process.uid = Held(str(tmp_path)), 4321
    (tmp_path / "tmp").mkdir()
    for pid, owner in ((1, 4321), (2, 1234)):
        (tmp_path / f"tmp/perf-{pid}.map").touch()
        os.chown(tmp_path / f"tmp/perf-{pid}.map", owner, owner)
    (tmp_path / "tmp/perf-3.map").symlink_to("perf-1.map")
    process.own_pid = 1
    os.close(files.perf_map(process))
    for process.own_pid in (2, 3):
        with pytest.raises(OSError):
            files.perf_map(process)


def test_the_sandbox_refuses_files_sockets_signals_and_new_processes():
    code = """import os, socket
from stallscope.collector.unwinder import sandbox
sandbox.CALLS["write"] = 1, 64
sandbox.enter()
for attempt in (lambda: open("/dev/null"), socket.socketpair, lambda: os.kill(os.getpid(), 0), os.fork,
                lambda: bytearray(600 << 20)):
    try: attempt()
    except (PermissionError, MemoryError): print("refused", flush=True)"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["refused"] * 5
