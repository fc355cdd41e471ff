"""Fetch Debian kernels, with their modules."""

import lzma
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.guest import archive
from tests.guest.cache import cached
from tests.guest.host import GuestError, call

ARCHITECTURES = ("amd64", "arm64")
# Each suite's metapackage, less the architecture, depends on the current build of its series.
SERIES = {
    "5.10": ("bullseye", "linux-image"),
    "6.1": ("bookworm-security", "linux-image"),
    "6.1-rt": ("bookworm-security", "linux-image-rt"),
    "6.12": ("bookworm-security", "linux-image-6.12"),
    "6.12-rt": ("bookworm-security", "linux-image-6.12-rt"),
    "newest": ("trixie-backports", "linux-image"),
}
_PART = re.compile(r"linux-(image|base|binary|modules)-\d")


@dataclass(frozen=True)
class Kernel:
    root: Path

    @property
    def modules(self) -> Path:
        return next(self.root.glob("**/lib/modules"))

    @property
    def release(self) -> str:
        return next(self.modules.iterdir()).name

    @property
    def image(self) -> Path:
        return next(self.root.glob("boot/vmlinuz-*"), self.modules / self.release / "vmlinuz")

    def to_load(self, names: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        """These modules and those that they need, uncompressed and in load order."""
        base = self.modules.parents[1]
        plan = call("modprobe", "-d", base, "-S", self.release, "--show-depends", "-a", *names)
        paths = dict.fromkeys(re.findall(r"^insmod (.+\.ko(?:\.xz)?)", os.fsdecode(plan), re.MULTILINE))
        for path in map(Path, paths):
            code = path.read_bytes()
            yield path.name.removesuffix(".xz"), lzma.decompress(code) if path.suffix == ".xz" else code


def fetch(series: str, arch: str) -> Kernel:
    if series not in SERIES:
        raise GuestError(f"unknown kernel {series!r}: choose from {', '.join(SERIES)}")
    return Kernel(cached(f"{series}-{arch}", lambda root: _unpack(series, arch, Kernel(root))))


def _unpack(series: str, arch: str, kernel: Kernel) -> None:
    suite, metapackage = SERIES[series]
    with archive.apt(suite, arch) as apt:
        (image,) = (each for each in apt.dependencies(f"{metapackage}-{arch}") if "-image-" in each)
        parts = filter(_PART.match, apt.dependencies(image))
        archive.unpack(apt.download(image, *parts, alone=True), kernel.root)
    call("depmod", "--basedir", kernel.modules.parents[1], kernel.release)
