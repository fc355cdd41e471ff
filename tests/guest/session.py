"""The host's side of the conversation with a guest's agent."""

import base64
import itertools
import re
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tests.guest.host import GuestError, GuestTimeout
from tests.guest.qemu import Hardware, Message, Qemu

TIMEOUT = 180.0
OutputHandler = Callable[[str, bytes], None]


def _tail(text: str, lines: int = 40) -> str:
    return "\n".join(text.splitlines()[-lines:])


class Session:
    """Gathers what the agent has said about each request, and lets any thread wait for it."""

    def __init__(self, name: str, image: Path, initrd: bytes, hardware: Hardware) -> None:
        self.name = name
        self._ids = itertools.count(1)
        self._changed = threading.Condition()
        self._stopped = False
        self._answers: dict[int, Message] = {0: {}}
        self.qemu = Qemu(image, initrd, hardware, self._deliver)

    def _deliver(self, message: Message | None) -> None:
        if message is not None and "stream" in message:
            self._answers[message["id"]]["on_output"](message["stream"], base64.b64decode(message["data"]))
        with self._changed:
            if message is None:
                self._stopped = True
            else:
                self._answers[message["id"]].update(message)
            self._changed.notify_all()

    def request(self, op: str, on_output: OutputHandler | None = None, **fields: object) -> Message:
        """Return a dictionary that fills in as the agent answers."""
        id = next(self._ids)
        self._answers[id] = {"id": id, "on_output": on_output}
        self.qemu.send(op=op, id=id, **fields)
        return self._answers[id]

    def wait(self, condition: Callable[[], object], timeout: float | None, what: str) -> None:
        with self._changed:
            self._changed.wait_for(lambda: condition() or self._stopped, timeout)
            if condition():
                return
        console = _tail(self.qemu.console())
        console = f"\n--- console\n{console}" if console else ""
        if self._stopped:
            raise GuestError(f"{self.name} stopped while waiting for {what}{console}")
        raise GuestTimeout(f"{self.name} timed out after {timeout:g} s waiting for {what}{console}")

    def wait_for_boot(self) -> None:
        self.wait(lambda: "ready" in self._answers[0], TIMEOUT, "it to boot")

    def wait_for_end(self) -> None:
        self.wait(lambda: self._stopped, TIMEOUT, "it to shut down")

    def sync_clock(self) -> None:
        # The emulated RTC gives whole seconds. The quickest round trip bounds the offset best.
        _, offset_ns = min(self._read_clock(0) for _ in range(8))
        self._read_clock(-offset_ns)

    def _read_clock(self, step_ns: int) -> tuple[int, int]:
        """Step the guest's clock, and return the round trip and how far ahead of ours it then is."""
        before = time.time_ns()
        its = self.time_ns(step_ns)
        after = time.time_ns()
        return after - before, its - (before + after) // 2

    def time_ns(self, step_ns: int = 0) -> int:
        answer = self.request("clock", step_ns=step_ns)
        self.wait(lambda: "time_ns" in answer, TIMEOUT, "its clock")
        return answer["time_ns"]


class Process:
    """A command running in a guest. Leaving a `with` block kills it and its process group."""

    def __init__(
        self, session: Session, argv: list[str], input: bytes, on_output: OutputHandler | None, **fields: Any
    ) -> None:
        self.args = argv
        self._session = session
        self._output = {"stdout": bytearray(), "stderr": bytearray()}
        self._answer = session.request(
            "start", on_output or self._keep, argv=argv, input=base64.b64encode(input).decode(), **fields
        )
        self._wait(lambda: "pid" in self._answer, TIMEOUT, "the start")
        self.pid: int = self._answer["pid"]

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        self.signal(signal.SIGKILL, group=True)

    @property
    def stdout(self) -> str:
        return self._output["stdout"].decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self._output["stderr"].decode(errors="replace")

    @property
    def returncode(self) -> int | None:
        """None while it runs, and minus the signal's number if one ended it."""
        return self._answer.get("status")

    def wait_for_line(self, pattern: str, timeout: float | None = TIMEOUT) -> str:
        """Return the first whole line, old or new and on either stream, in which `pattern` is found."""

        def find() -> list[str]:
            lines = self.stdout.split("\n")[:-1] + self.stderr.split("\n")[:-1]
            return [line for line in lines if re.search(pattern, line)]

        self._wait(lambda: self.returncode is not None or find(), timeout, f"{pattern!r} in the output")
        if not (lines := find()):
            raise self._failure(f"before printing {pattern!r}")
        return lines[0]

    def signal(self, number: int, *, group: bool = False) -> None:
        self._session.qemu.send(op="signal", id=self._answer["id"], number=int(number), group=group)

    def wait(
        self, timeout: float | None = TIMEOUT, *, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        self._wait(lambda: self.returncode is not None, timeout, "the end")
        if check and self.returncode:
            raise self._failure("instead of 0")
        return subprocess.CompletedProcess(self.args, self._answer["status"], self.stdout, self.stderr)

    def stop(
        self, timeout: float | None = TIMEOUT, *, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Send SIGTERM and wait."""
        self.signal(signal.SIGTERM)
        return self.wait(timeout, check=check)

    def _keep(self, stream: str, data: bytes) -> None:
        self._output[stream] += data

    def _wait(self, condition: Callable[[], object], timeout: float | None, what: str) -> None:
        try:
            self._session.wait(condition, timeout, f"{what} of `{shlex.join(self.args)}`")
        except GuestError as error:
            raise type(error)(f"{error}{self._last_output()}") from None

    def _failure(self, detail: str) -> GuestError:
        command = f"`{shlex.join(self.args)}` in {self._session.name}"
        return GuestError(f"{command} ended with status {self.returncode} {detail}{self._last_output()}")

    def _last_output(self) -> str:
        streams = {"stdout": self.stdout, "stderr": self.stderr}
        return "".join(f"\n--- {name}\n{_tail(text)}" for name, text in streams.items() if text)
