"""The collector's Debian package, and roots to put it in."""

import os
import subprocess
from pathlib import Path

from tests.guest import archive, roots
from tests.guest.host import CHECKOUT, GuestError

BUILD = CHECKOUT / "deploy/debian/build"
# A guest reaches no archive, so its root has the package's dependencies. test_bare_root.py lets apt fetch it.
DEPENDENCIES = ("python3-bpfcc", "libdw1", "ca-certificates")


def package(folder: Path, **variables: str) -> Path:
    done = subprocess.run([BUILD, folder], env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        raise GuestError(f"{BUILD} failed: {done.stderr}")
    return Path(done.stdout.strip())


def arm64(folder: Path) -> Path:
    """A disk with Debian 12, and the package unpacked on it."""
    bare = roots.bare("bookworm", (*roots.LAB, *DEPENDENCIES, "libpython3-dev"), "arm64")
    built = package(folder, ARCH="arm64", CC=f"aarch64-linux-gnu-gcc -idirafter {bare}/usr/include")
    with roots.disk(bare, folder / "root.img") as root:
        archive.unpack([built], root)
    return folder / "root.img"


def with_systemd(release: str = "bookworm") -> Path:
    return roots.bare(release, (*roots.LAB, *roots.SYSTEMD, *DEPENDENCIES))
