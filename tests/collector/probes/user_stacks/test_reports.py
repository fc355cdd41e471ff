"""`stacks --user`, and what is left unread."""

import gzip
import os
import subprocess
import tempfile
from pathlib import Path

import pytest
import zstandard
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from stallscope.schemas.batch import decode
from tests.collector.probes.stacks.ground_truth import WORKLOADS
from tests.tracing import STALLSCOPE, Recording, running, stallscope, tracing

pytestmark = pytest.mark.kernel

FIO = "fio --name=job --ioengine=libaio --direct=1 --fallocate=none --rw=randwrite --size=16m --numjobs=2"
# The fields of pprof's profile.proto that are read here.
PROFILE = {
    "Profile": {
        "sample": (2, "Sample"),
        "location": (4, "Location"),
        "function": (5, "Function"),
        "text": (6, str),
    },
    "Sample": {"location_id": (1, int), "value": (2, int)},
    "Location": {"id": (1, int), "line": (4, "Line")},
    "Line": {"function_id": (1, int)},
    "Function": {"id": (1, int), "name": (2, int)},
}


def parsed_profile(content):
    file, field = (
        descriptor_pb2.FileDescriptorProto(name="profile.proto"),
        descriptor_pb2.FieldDescriptorProto,
    )
    for name, fields in PROFILE.items():
        message = file.message_type.add(name=name)
        for member, (number, kind) in fields.items():
            types = {int: {"type": field.TYPE_UINT64}, str: {"type": field.TYPE_STRING}}.get(
                kind, {"type_name": kind}
            )
            message.field.add(name=member, number=number, label=field.LABEL_REPEATED, **types)
    (pool := descriptor_pool.DescriptorPool()).Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Profile")).FromString(
        gzip.decompress(content)
    )


@pytest.fixture(scope="module")
def submitted(tmp_path_factory):
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as disk,
        tracing(tmp_path_factory.mktemp("fio")) as recording,
    ):
        subprocess.run(
            [
                *FIO.split(),
                f"--filename={disk}/data",
                "--iodepth=8",
                "--rate_iops=4000",
                "--output=/dev/null",
            ],
            check=True,
        )
    return recording


ASKED = ("stacks", "--comm", "fio", "--syscall", "io_submit", "--top", "0")


def test_the_code_that_called_io_submit_is_named_and_no_time_is_lost_by_that(submitted):
    plain, joined = (submitted.report(*ASKED, *more)["stacks"] for more in ([], ["--user"]))
    assert {row["user_frames"] is None for row in plain} == {True}
    for field in ("count", "off_cpu_ns"):
        assert sum(row[field] for row in plain) == sum(row[field] for row in joined)
    named = [row["user_frames"] for row in joined if row["user_frames"]]
    assert named and all({"io_submit", "td_io_commit", "main"} <= set(frames) for frames in named)


def test_folded_text_the_flame_graph_and_pprof_have_both_halves(submitted):
    def written(format):
        return subprocess.check_output(
            [STALLSCOPE, *ASKED, "--user", "--store", submitted.store, "--format", format]
        )

    folded = {
        path: int(ns)
        for path, ns in (line.rsplit(" ", 1) for line in written("folded").decode().splitlines())
    }
    frames = next(path for path in folded if "td_io_commit" in path).split(";")
    assert frames.index("main") < frames.index("io_submit") < frames.index("do_syscall_64")
    assert b"td_io_commit" in written("html")
    profile, sums = parsed_profile(written("pprof")), dict.fromkeys(folded, 0)
    names = {each.id[0]: profile.text[each.name[0]] for each in profile.function}
    places = {each.id[0]: names[each.line[0].function_id[0]] for each in profile.location}
    for sample in profile.sample:
        sums[";".join(places[each] for each in reversed(sample.location_id))] += sample.value[1]
    assert sums == folded


BLOCKS = """import sys
from tests.collector.probes.stacks.workloads import block_while, time
block_while(lambda: time.sleep(0.4))"""
# It keeps the secret on its stack while it waits for a mutex that it holds itself.
KEEPS_A_SECRET = """#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
int main(void) { char secret[64]; static pthread_mutex_t mutex; alarm(1);
    if (fgets(secret, 64, stdin) && !pthread_mutex_lock(&mutex)) pthread_mutex_lock(&mutex);
    return secret[0]; }"""


def collected(folder, inspect, *commands):
    """By a default collector. Each command's pid follows the recording."""
    with running("collect", "--output", folder / "batches", "--inspect", inspect):
        started = [subprocess.Popen(command, stdin=subprocess.PIPE) for command in commands]
        for process in started:
            process.communicate(b"correct horse battery\n")
    stallscope("import", folder / "batches", "--store", folder / "store")
    return Recording(folder / "store"), *(process.pid for process in started)


@pytest.fixture(scope="module")
def secretive(tmp_path_factory):
    path = tmp_path_factory.mktemp("secret") / "secretive"
    subprocess.run(["gcc", "-O2", "-xc", "-", "-o", path], input=KEEPS_A_SECRET, text=True, check=True)
    return [path]


def test_a_default_collector_names_long_blocks_and_ships_no_memory(tmp_path, secretive):
    blocker = [WORKLOADS[0], "-c", BLOCKS]
    recording, waiter, blocked = collected(tmp_path, f"pid:{os.getpid()}", secretive, blocker)
    report = recording.report("stacks", "--user", "--pid", blocked, "--reason", "child process")
    assert "Py_BytesMain" in report["stacks"][0]["user_frames"]
    (row,) = recording.sql(f"SELECT user_frames FROM stalls WHERE pid = {waiter}")
    assert "main" in row["user_frames"]
    for path in Path(tmp_path, "batches").iterdir():
        assert decode(content := path.read_bytes()) and b"horse" not in zstandard.decompress(content[22:])


def test_a_process_outside_inspect_has_its_stall_and_no_frames(tmp_path, secretive):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as another:
        recording, waiter = collected(tmp_path, f"pid:{another.pid}", secretive)
    assert recording.sql(f"SELECT user_frames FROM stalls WHERE pid = {waiter}") == [{"user_frames": []}]
