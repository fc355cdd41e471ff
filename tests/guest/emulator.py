"""Fetch QEMU 10 from bookworm-backports, with every library that it needs.

Debian 12's own QEMU 7.2 does not lock a page while it translates it, and gets some AVX2 results wrong.
"""

from pathlib import Path

from tests.guest import archive
from tests.guest.cache import cached

RELEASE, BACKPORTS = "bookworm", "bookworm-backports"
_PROGRAMS = {"amd64": "qemu-system-x86_64", "arm64": "qemu-system-aarch64"}


def command(arch: str) -> list[str]:
    """The start of QEMU's command line."""
    return command_in(cached("qemu-10-x86-arm", lambda root: unpack(BACKPORTS, root)), arch)


def command_in(root: Path, arch: str) -> list[str]:
    # Its libc must be loaded by the loader of the same build.
    libraries = [root / "lib/x86_64-linux-gnu", root / "usr/lib/x86_64-linux-gnu"]
    return [
        *(str(libraries[0] / "ld-linux-x86-64.so.2"), "--library-path", ":".join(map(str, libraries))),
        str(root / "usr/bin" / _PROGRAMS[arch]),
        *("-L", str(root / "usr/share/qemu"), "-L", str(root / "usr/share/seabios")),
    ]


def unpack(suite: str, root: Path) -> None:
    with archive.apt(suite) as apt:
        archive.unpack(apt.download("qemu-system-x86", "qemu-system-arm"), root)
