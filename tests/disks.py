"""A small disk that really fills: a tmpfs in a mount namespace of its own."""

import os
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path


class NoSmallDisk(Exception):
    pass


@contextmanager
def small_disk(mount_point, size):
    mount_point.mkdir()
    script = f'mount -t tmpfs -o size={size} tmpfs "$0" && echo mounted && read _'
    command = ["unshare", "-m" if os.geteuid() == 0 else "-rm", "sh", "-c", script, mount_point]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            raise NoSmallDisk("this user may not make a mount namespace")
        yield Path(f"/proc/{holder.pid}/root{mount_point}")


def fill(disk):
    """Takes all the free space, and returns the file that holds it."""
    with suppress(OSError), open(disk / "filler", "ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    return disk / "filler"
