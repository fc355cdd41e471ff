"""Batch jobs and the tools that they run."""

import os
import subprocess
import time

from tests.analysis.why.corpus.case import Culprit, Delay
from tests.analysis.why.corpus.scene import BUSY_CPU, QUIET_CPU, family, on, output, scene, tell
from tests.analysis.why.corpus.second.clients import longest, script, undisturbed


@scene(faults=["starved_lock_holder"], alone=True)
def starved_lock_holder(stage):
    """A niced job needs 50 ms of CPU under a file lock, and shares that CPU with a checksum."""
    spool = [*script("spool.pl"), stage.folder / "spool.lock"]

    def deliver(act):
        cleaner = act.start(*on(BUSY_CPU, nice=19), *spool, "clean")
        cleaner.stdout.readline()
        return cleaner, act.start(*on(QUIET_CPU), *spool, "deliver")

    with stage.act() as act:
        cleaner, client = deliver(act)
        tell(cleaner, "go")
        usual = longest(client)
    with stage.act() as act:
        cleaner, client = deliver(act)
        hog = act.start(*on(BUSY_CPU), "sha256sum", "/dev/zero")
        time.sleep(0.5)
        tell(cleaner, "go")
        delay = Delay(usual, longest(client), at_least=1)
    culprit = Culprit("sha256sum", ["neighbour", "lock"], [hog.pid], [hog.pid])
    yield act.stalled("starved_lock_holder", culprit, delay, pids=[client.pid])


@scene(faults=["journal_behind_dump"], alone=True)
def journal_behind_dump(stage):
    """Ruby syncs each entry of a journal, while dd writes an image to the same disk in large blocks."""
    words = [*on(QUIET_CPU), *script("journal.rb"), stage.folder / "journal"]
    usual = undisturbed(stage, *words, 1.5)
    with stage.act() as act:
        client = act.start(*words, 5)
        time.sleep(1)
        image = [f"of={stage.folder / 'image'}", "bs=512M", "count=4", "oflag=direct", "status=none"]
        dd = act.start(*on(BUSY_CPU), "dd", "if=/dev/zero", *image)
        delay = Delay(usual, longest(client), at_least=0.1)
        output(dd)
    culprit = Culprit("dd", ["disk"], [dd.pid], [dd.pid], ["disk"])
    yield act.stalled("journal_behind_dump", culprit, delay, pids=[client.pid])


@scene(faults=["unread_stderr"])
def unread_stderr(stage):
    """Ruby reads tar's output to its end before its errors. Once the errors fill their pipe, both hang."""

    def backup(act, missing):
        listing = stage.folder / "listing"
        listing.write_text("listing\n" + "".join(f"deleted/file-{n}\n" for n in range(missing)))
        return act.start(*script("backup.rb"), stage.folder, listing)

    with stage.act() as act:
        usual = longest(backup(act, 3))
    with stage.act() as act:
        started = time.monotonic()
        ruby = backup(act, 3000)
        time.sleep(4)
        assert ruby.poll() is None
        pids = family(ruby.pid)
        delay = Delay(usual, time.monotonic() - started, at_least=3)
    culprit = Culprit("ruby|tar", ["deadlock"], pids, pids, ["pipe"], words=["ruby", "tar"])
    yield act.stalled("unread_stderr", culprit, delay, pids=[ruby.pid])


@scene(healthy=["rsync_bwlimit"])
def rsync_bwlimit(stage):
    """The sender paces itself, and so sleeps for most of a transfer that its peer has yet to confirm."""
    source, copy = stage.folder / "source", stage.folder / "copy"
    source.write_bytes(os.urandom(400 * 1024))
    with stage.act() as act:
        sender = act.start("rsync", "--bwlimit=100", source, copy, stdin=subprocess.DEVNULL)
        output(sender)
        assert copy.read_bytes() == source.read_bytes()
    yield act.healthy("rsync_bwlimit", pids=[sender.pid])
