"""The collector's Debian package, and roots to put it in."""

import os
import shutil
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


def trixie(folder: Path) -> Path:
    """A disk with Debian 13, and a package that was built there."""
    builder = roots.bare("trixie", ("gcc", "python3-dev", "python3-venv"))
    roots.copy_checkout(roots.copy(builder, folder / "builder") / "source")
    roots.run_in(folder / "builder", "deploy/debian/build /tmp", "/source")
    with roots.disk(with_systemd("trixie"), folder / "root.img") as root:
        shutil.move(next(folder.glob("builder/tmp/*.deb")), root / "tmp")
        roots.run_in(root, "apt-get install --yes /tmp/*.deb")
    shutil.rmtree(folder / "builder")
    return folder / "root.img"
