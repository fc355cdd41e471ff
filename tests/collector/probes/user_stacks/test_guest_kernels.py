"""The same functions under Debian's kernels, with --inspect at its default."""

import shutil
from types import SimpleNamespace

import pytest

from stallscope.store import open_store
from tests.collector.probes.user_stacks import answers
from tests.collector.probes.user_stacks.answers import JAVA, TILL, verdict
from tests.tracing import on_oldest_kernel

pytestmark = [
    pytest.mark.guest,
    pytest.mark.thorough,
    on_oldest_kernel,
]  # a full run has C in the deployed guests


@pytest.fixture(scope="module")
def seen(traced_guest, built):
    guest, found = traced_guest.guest, SimpleNamespace(ids={})
    shutil.copytree(built, traced_guest.directory / "built")
    guest.run(["cp", "-r", traced_guest.directory / "built", "/tmp"])
    commands = {"napping": "plain nap 1000 1", "computing": "plain compute 1000 1", "ledger": "ledger 1000"}
    for name, command in commands.items():
        traced_guest.wait_until_on_time()
        as_user = f"exec setpriv --reuid 4321 /tmp/built/{command}"
        found.ids[name] = tuple(map(int, guest.run(f"chmod 755 /tmp/built; {as_user}").stdout.split()))
    traced_guest.wait_until_on_time()
    with guest.start(f"sleep 600 | {' '.join(JAVA)} -Xint -cp /tmp/built Till 2000") as jvm:
        found.jvm = int(jvm.wait_for_line(r"^\d+$"))
        store = traced_guest.recording().store
    with open_store(str(store)) as found.store:
        yield found


@pytest.mark.parametrize(("name", "doing"), [("napping", "sleeping on a timer"), ("computing", "computing")])
def test_c(seen, name, doing):
    answers.check_shop(verdict(seen.store, tids=[seen.ids[name][0]]), seen.ids[name][1], doing)


def test_cpp(seen):
    answers.check_ledger(verdict(seen.store, tids=[seen.ids["ledger"][0]]), seen.ids["ledger"][1])


@pytest.mark.parametrize("thread", TILL)
def test_java(seen, thread):
    answers.check_till(verdict(seen.store, pids=[seen.jvm], comms=[thread]), thread)
