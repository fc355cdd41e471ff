"""A server that this process starts, and that does not outlive it."""

import subprocess
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

# The server replaces the shell. A subshell kills their process group when our end of the pipe closes,
# which it does however we die. PR_SET_PDEATHSIG would fail once we had dropped privileges.
_TETHER = 'exec 3<&0; (read _ <&3; kill -9 0) & exec "$@" 3<&- </dev/null'


def start_tethered(command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """In a session of its own, so that Ctrl-C leaves it up until it is stopped."""
    words = ["/bin/sh", "-c", _TETHER, "sh", *command]
    return subprocess.Popen(words, stdin=subprocess.PIPE, start_new_session=True, **options)


def stop_tethered(server: subprocess.Popen[bytes]) -> None:
    assert server.stdin
    with suppress(PermissionError, subprocess.TimeoutExpired):
        server.terminate()
        server.wait(5)
    server.stdin.close()
    with suppress(subprocess.TimeoutExpired):
        server.wait(5)
