"""Debian roots for guests that do not run on the host's files. mmdebstrap makes them, which needs root."""

import hashlib
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tests.guest import archive
from tests.guest.cache import cached
from tests.guest.host import CHECKOUT, SYSTEM_PATH, GuestError, call, tool

# What the agent and the lab's own commands need.
LAB = ("python3", "kmod", "iproute2")
SYSTEMD = ("systemd-sysv", "udev", "dbus")


def bare(release: str, packages: Sequence[str] = (), arch: str = "amd64") -> Path:
    """Debian's essential packages, apt and these. It is shared, so change only a copy.

    Another architecture's packages are only unpacked, since their scripts cannot run here.
    """

    def fill(root: Path) -> None:
        native = arch == "amd64"
        wanted = list(packages) if native else ["?essential", *packages]
        options = [f"--variant={'apt' if native else 'extract'}", f"--arch={arch}", "--skip=check/qemu"]
        options += [f"--include={package}" for package in wanted]
        options += [f"--dpkgopt=path-exclude=/usr/share/{each}/*" for each in ("man", "locale", "info")]
        call("mmdebstrap", "--mode=root", *options, release, root, *archive.sources(release))
        if not native:
            # As an interpreter's own script would have: under emulation, compiling it takes minutes.
            call("python3", "-m", "compileall", "-qq", "-s", root, "-p", "/", root / "usr/lib/python3.11")
            for name in ("passwd", "group"):
                shutil.copy(root / f"usr/share/base-passwd/{name}.master", root / "etc" / name)

    digest = hashlib.sha256(" ".join(packages).encode()).hexdigest()[:8]
    return cached(f"{release}-{arch}-{digest}", fill)


def copy(root: Path, to: Path) -> Path:
    call("cp", "--archive", root, to)
    return to


@contextmanager
def disk(base: Path, file: Path, size_gb: int = 4) -> Iterator[Path]:
    """A copy of a root to change, which at the end is written to a file for Guest's `root`."""
    root = copy(base, file.with_suffix(".files"))
    yield root
    options = ["-q", "-t", "ext4", "-E", "lazy_itable_init=0,lazy_journal_init=0", "-d", root]
    call("mke2fs", *options, file, f"{size_gb}G")
    shutil.rmtree(root)


def run_in(root: Path, script: str, cwd: str = "/") -> str:
    """Runs a script in the root on this kernel, as in a machine that gets its packages as this one does."""
    lent = ["/etc/resolv.conf", "/etc/hosts"]
    names = ("PIP_INDEX_URL", "STALLSCOPE_INSPECT")
    variables = {name: os.environ[name] for name in names if name in os.environ}
    if certificates := os.environ.get("PIP_CERT"):
        variables["PIP_CERT"] = "/run/certificates.pem"
    mounts = """
        mount --rbind /dev dev; mount --rbind /sys sys; mount -t proc proc proc
        mount -t tmpfs -o mode=755 run run
        [ -z "$1" ] || cp "$1" run/certificates.pem
        exec chroot . sh -ec "cd $2; $3"
    """
    for path in lent:
        shutil.copy(path, root / path.lstrip("/"))
    done = subprocess.run(
        [tool("unshare"), "--mount", "sh", "-ec", mounts, "sh", certificates or "", cwd, script],
        cwd=root,
        env={"PATH": SYSTEM_PATH, "HOME": "/root", "DEBIAN_FRONTEND": "noninteractive", **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if done.returncode:
        raise GuestError(f"`{script}` ended with status {done.returncode}:\n{done.stdout[-4000:]}")
    return done.stdout


def copy_checkout(to: Path) -> Path:
    """As a clone would have it, but with uncommitted work too."""
    listing = ["git", "-c", "safe.directory=*", "ls-files", "-z", "-co", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=CHECKOUT, text=True).split("\0"):
        if name and (CHECKOUT / name).exists():
            (to / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, to / name, follow_symlinks=False)
    return to
