"""Pack the initial RAM disk for one boot."""

import os
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tests.guest import archive
from tests.guest.cache import cached
from tests.guest.host import HERE, call, tool
from tests.guest.kernels import Kernel
from tests.guest.qemu import Hardware

# Guests start with these empty.
COVERED = ("/tmp", "/var/tmp", "/run", "/dev/shm")
_MODULES = ("virtio_pci", "virtio_console", "9pnet_virtio", "9p")


def build(kernel: Kernel, name: str, visible: Sequence[Path], hardware: Hardware, systemd: bool) -> bytes:
    """Share number N must be exported under the 9p tag `shareN`."""
    own_root = hardware.root is not None
    tops = [Path("/")] if own_root else list(map(Path, COVERED))
    hidden = {path for path in visible if path.is_dir() and any(top in path.parents for top in tops)}
    variables = {
        "NAME": name,
        "MODULES": kernel.modules,
        "AGENT": HERE / "agent.py",
        "OWN_ROOT": "yes" * own_root,
        "SYSTEMD": "yes" * systemd,
    }
    mounts = [
        *(shlex.join(["expose", str(path)]) for path in sorted(hidden)),
        *(shlex.join(["share", f"share{number}", str(path)]) for number, path in enumerate(hardware.shares)),
    ]
    files = {
        "settings": os.fsencode("".join(f"{key}={shlex.quote(str(it))}\n" for key, it in variables.items())),
        "mounts": os.fsencode("\n".join(mounts) + "\n"),
    }
    modules = kernel.to_load([*_MODULES, *(("virtio_blk", "ext4") if own_root else ("overlay",))])
    files |= {f"modules/{order:02}-{module}": code for order, (module, code) in enumerate(modules)}
    with tempfile.TemporaryDirectory(prefix="stallscope-initrd-") as folder:
        root = Path(folder)
        (root / "bin").mkdir()
        (root / "modules").mkdir()
        shutil.copy(_busybox(hardware.arch), root / "bin/busybox")
        shutil.copy(HERE / "init.sh", root / "init")
        (root / "init").chmod(0o755)
        for path, content in files.items():
            (root / path).write_bytes(content)
        names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
        return call("cpio", "--create", "--format=newc", "--owner=0:0", cwd=root, input=names.encode())


def _busybox(arch: str) -> Path:
    def fill(root: Path) -> None:
        with archive.apt("bookworm", arch) as apt:
            archive.unpack(apt.download("busybox-static", alone=True), root)

    return Path(tool("busybox")) if arch == "amd64" else cached(f"busybox-{arch}", fill) / "bin/busybox"
