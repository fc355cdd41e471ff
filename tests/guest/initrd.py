"""Pack the initial RAM disk for one boot."""

import os
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tests.guest.host import HERE, call, tool
from tests.guest.kernels import Kernel

# Guests start with these empty.
COVERED = ("/tmp", "/var/tmp", "/run", "/dev/shm")


def build(kernel: Kernel, name: str, visible: Sequence[Path], shares: Sequence[Path]) -> bytes:
    """Share number N must be exported under the 9p tag `shareN`."""
    hidden = {path for path in visible if path.is_dir() and any(Path(top) in path.parents for top in COVERED)}
    variables = {"NAME": name, "MODULES": kernel.modules, "AGENT": HERE / "agent.py"}
    settings = [
        *(shlex.join(["expose", str(path)]) for path in sorted(hidden)),
        *(shlex.join(["share", f"share{number}", str(path)]) for number, path in enumerate(shares)),
        *(f"{key}={shlex.quote(str(value))}" for key, value in variables.items()),
    ]
    with tempfile.TemporaryDirectory(prefix="stallscope-initrd-") as folder:
        root = Path(folder)
        (root / "bin").mkdir()
        shutil.copy(tool("busybox"), root / "bin/busybox")
        shutil.copytree(kernel.boot_modules, root / "modules")
        shutil.copy(HERE / "init.sh", root / "init")
        (root / "init").chmod(0o755)
        (root / "settings").write_bytes(os.fsencode("\n".join(settings) + "\n"))
        names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
        return call("cpio", "--create", "--format=newc", "--owner=0:0", cwd=root, input=names.encode())
