"""What the lab needs from the machine that runs it."""

import os
import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class GuestError(Exception):
    """The lab could not do what was asked; the message says why."""


class GuestTimeout(GuestError):
    pass


def venv() -> Path:
    return Path(os.environ.get("STALLSCOPE_VENV") or CHECKOUT / ".venv").resolve()


def tool(name: str) -> str:
    path = shutil.which(name) or shutil.which(name, path=SYSTEM_PATH)
    if path is None:
        raise GuestError(f"{name} is missing: install the Debian packages in {HERE / 'packages.txt'}")
    return path


def call(name: str, *args: str | Path, cwd: Path | None = None, input: bytes = b"") -> bytes:
    """Run a host tool without letting it print, and return its output."""
    done = subprocess.run(
        [tool(name), *args], cwd=cwd, input=input, capture_output=True, env={**os.environ, "LC_ALL": "C"}
    )
    if done.returncode:
        words = " ".join(map(str, args))
        raise GuestError(f"{name} {words} failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def compile_bytecode() -> None:
    """Bring bytecode caches up to date here, where compiling is many times faster than under emulation."""
    python = venv() / "bin/python"
    if python.exists():
        folders = [path for path in CHECKOUT.glob("[!.]*") if path.is_dir()]
        # A file that does not compile is for the test that imports it to report.
        subprocess.run(
            [python, "-m", "compileall", "-qq", *folders, venv() / "lib"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
