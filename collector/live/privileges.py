"""Makes the collector's own process unprivileged, with all that it needs afterwards still in reach."""

from __future__ import annotations

import base64
import importlib
import os
import pwd
import stat
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from stallscope.collector.live.keeper_client import KeeperClient
from stallscope.collector.privileged import confinement
from stallscope.common.errors import StallscopeError, UsageError
from stallscope.schemas import user_frames
from stallscope.schemas.syscalls import syscall_names
from stallscope.schemas.tables import all_tables

_DEFAULT_USERS = ("stallscope", "nobody")
_NOBODY = 65534
# What libraries load only on first use.
_LATE_MODULES = ("encodings.unicode_escape", "encodings.ascii")


@dataclass(frozen=True)
class User:
    name: str
    uid: int
    gid: int

    @classmethod
    def find(cls, name: str | None) -> User:
        """By default stallscope, or else nobody; but whoever started it, if that is not root."""
        if name is None and os.geteuid() != 0:
            return cls(str(os.geteuid()), os.geteuid(), os.getegid())
        for candidate in _DEFAULT_USERS if name is None else (name,):
            with suppress(KeyError, ValueError):
                entry = pwd.getpwnam(candidate)
                return cls(candidate, entry.pw_uid, entry.pw_gid)
        if name is None:
            return cls("nobody", _NOBODY, _NOBODY)
        raise UsageError(f"There is no user {name!r}", "Make it with `useradd --system`, or drop --user")


def confine_keeper(keeper: KeeperClient, output: Path | None = None) -> None:
    keeper.call("confined.enter", output and str(output.absolute()))


def write_through_keeper(keeper: KeeperClient, name: str, content: bytes) -> None:
    """Into the `output` that it was confined with."""
    if code := keeper.call("confined.write", name, base64.b64encode(content).decode()):
        raise OSError(code, os.strerror(code))


def become(user: User) -> None:
    """Leaves no capability and no way to gain one. The process must have only one thread."""
    if len(os.listdir("/proc/self/task")) > 1:
        raise StallscopeError(
            "Cannot give up privileges: a library has started threads", "Report it as a bug"
        )
    _keep_code_in_reach()
    try:
        confinement.forbid_new_privileges(0)
        if user.uid != os.geteuid():
            os.setgroups([])
            os.setresgid(user.gid, user.gid, user.gid)
            os.setresuid(user.uid, user.uid, user.uid)
        confinement.keep_capabilities(0)
    except OSError as error:
        raise StallscopeError(
            f"Cannot become the user {user.name}: {error.strerror}",
            "Allow CAP_SETUID and CAP_SETGID, or give --user root to drop only the capabilities",
        ) from None


def _keep_code_in_reach() -> None:
    """The installation may lie in a directory, such as /root, that the new user cannot enter.

    What is known to be needed is read now. For anything else, imports go by descriptors from here on.
    """
    for module in _LATE_MODULES:
        importlib.import_module(module)
    all_tables()
    user_frames.rules()
    syscall_names(os.uname().machine)
    searched = [
        sys.path,
        *(getattr(module, "__dict__", {}).get("__path__") for module in sys.modules.values()),
    ]
    for paths in searched:
        if isinstance(paths, list):
            paths[:] = map(_by_descriptor, paths)


def _by_descriptor(directory: str) -> str:
    with suppress(OSError):
        above = (*Path(directory).absolute().parents, *Path(directory).resolve().parents)
        if not all(parent.stat().st_mode & stat.S_IXOTH for parent in above):
            return f"/proc/self/fd/{os.open(directory, os.O_PATH | os.O_DIRECTORY)}"
    return directory
