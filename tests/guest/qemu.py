"""One QEMU process: its command line, its life, and the channel to the agent inside."""

import json
import os
import shlex
import socket
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.guest import emulator
from tests.guest.host import tool

BROKER_HOST, BROKER_PORT = "10.0.2.100", 4222
KERNEL_ARGS = (
    "quiet panic=-1 net.ifnames=0",
    # Hardening and self-tests only cost time under emulation.
    "mitigations=off init_on_alloc=0 cryptomgr.notests audit=0",
    # A busy host fails the kernel's timer checks, and the fallback clock is an emulated device.
    "tsc=reliable no_timer_check",
)
# numpy needs more than the default CPU. Five-level paging, byte-wise `rep movs` and AVX2 are slow to emulate.
# FSRM must go with ERMS: no real CPU has it alone, and there Linux 6.1 hangs at boot.
CPU = "max,la57=off,erms=off,fsrm=off,avx2=off"
# Each with its console. This ARM CPU has no pointer authentication, which is slow to emulate.
MACHINES = {
    "amd64": (("-cpu", CPU), "ttyS0"),
    "arm64": (("-machine", "virt", "-cpu", "neoverse-n1"), "ttyAMA0"),
}
# A guest's CPUs take turns on one thread. With a thread each, one CPU can translate code after another's
# store has discarded the old translation but before the store lands. The kernel patches itself through a
# passing `int3`, which then stays for ever, and the guest dies or hangs. patching.py shows it.
ACCELERATOR = "tcg,thread=single"
# Each instruction takes 4 ns of the guest's time, and idle time passes as on the host.
OWN_TIME = "shift=2,sleep=on"

Message = dict[str, Any]


@dataclass(frozen=True)
class Hardware:
    cpus: int
    maxcpus: int | None
    memory_mb: int
    disk_mb: int
    kernel_args: Sequence[str]
    shares: Sequence[Path]
    ports: Mapping[int, int]  # at BROKER_HOST, and on the host's loopback
    cable: socket.socket | None
    node: int
    own_time: bool
    avx2: bool
    arch: str
    root: Path | None


def _escape(value: object) -> str:
    return str(value).replace(",", ",,")


def _export(tag: str, path: Path, *options: str) -> list[str]:
    settings = [f"local,id={tag},path={_escape(path)},security_model=none,multidevs=remap", *options]
    return ["-fsdev", ",".join(settings), "-device", f"virtio-9p-pci,fsdev={tag},mount_tag={tag}"]


def _network(hardware: Hardware) -> list[str]:
    """The link to another guest is always eth0, so the broker's interface is the last."""
    args = []
    if hardware.cable is not None:
        args += ["-netdev", f"socket,id=link,fd={hardware.cable.fileno()}"]
        args += ["-device", f"virtio-net-pci,netdev=link,romfile=,mac=52:54:00:08:00:{hardware.node:02x}"]
    if hardware.ports:
        # A relay per connection lets the broker start late or restart; `restrict` shuts out all else.
        forwards = ""
        for inside, outside in hardware.ports.items():
            relay = shlex.join([tool("busybox"), "nc", "127.0.0.1", str(outside)])
            forwards += f",guestfwd=tcp:{BROKER_HOST}:{inside}-cmd:{_escape(relay)}"
        args += ["-netdev", f"user,id=broker,restrict=on,ipv6=off{forwards}"]
        args += ["-device", "virtio-net-pci,netdev=broker,romfile="]
    return args


class Qemu:
    """Passes each of the agent's messages to `deliver` from a thread of its own, then None at the end.

    Its files have no names and QEMU dies with this process, so not even SIGKILL leaves anything behind.
    """

    def __init__(
        self, image: Path, initrd: bytes, hardware: Hardware, deliver: Callable[[Message | None], None]
    ) -> None:
        with ExitStack() as files, ExitStack() as inherited:
            self._log = files.enter_context(tempfile.TemporaryFile("a+b"))
            self._channel, far_end = socket.socketpair()
            files.enter_context(self._channel)
            inherited.enter_context(far_end)
            ramdisk, disk = (inherited.enter_context(tempfile.TemporaryFile()) for _ in range(2))
            ramdisk.write(initrd)
            ramdisk.flush()

            machine, console = MACHINES[hardware.arch]
            machine = [word.replace("avx2=off", "avx2=on") for word in machine] if hardware.avx2 else machine
            kernel_args = [f"console={console}", *KERNEL_ARGS, *hardware.kernel_args]
            if hardware.maxcpus:
                kernel_args.append(f"maxcpus={hardware.cpus}")
            argv = [
                *(tool("setpriv"), "--pdeathsig", "KILL", *emulator.command(hardware.arch)),
                *("-nodefaults", "-no-user-config", "-no-reboot", "-display", "none"),
                *("-accel", ACCELERATOR, *machine, "-smp", str(hardware.maxcpus or hardware.cpus)),
                *("-m", str(hardware.memory_mb), "-kernel", str(image), "-append", " ".join(kernel_args)),
                *("-initrd", f"/dev/fd/{ramdisk.fileno()}"),
                *("-chardev", "file,id=console,path=/dev/stdout,append=on", "-serial", "chardev:console"),
                *("-chardev", f"socket,id=agent,fd={far_end.fileno()}"),
                *("-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=agent"),
                *_export("host", Path("/"), "readonly=on"),
                *_network(hardware),
            ]
            if hardware.own_time:
                argv += ["-icount", OWN_TIME]
            for number, path in enumerate(hardware.shares):
                argv += _export(f"share{number}", path)
            if hardware.disk_mb:
                disk.truncate(hardware.disk_mb << 20)
                # Unthrottled, a write is done before the emulated guest gets to wait for it, so none blocks.
                options = "format=raw,if=virtio,cache=unsafe,throttling.iops-write=100"
                argv += ["-drive", f"file=/dev/fd/{disk.fileno()},{options}"]
            if hardware.root:
                argv += ["-drive", f"file={_escape(hardware.root)},format=raw,if=virtio,cache=unsafe"]
            fds = [file.fileno() for file in (ramdisk, disk, far_end, hardware.cable) if file is not None]

            started: Future[subprocess.Popen[bytes]] = Future()
            self._sending = threading.Lock()
            self._thread = threading.Thread(target=self._own, args=(argv, fds, started, deliver), daemon=True)
            self._thread.start()
            self._process = started.result()
            self._files = files.pop_all()

    def _own(
        self,
        argv: list[str],
        fds: list[int],
        started: "Future[subprocess.Popen[bytes]]",
        deliver: Callable[[Message | None], None],
    ) -> None:
        # The parent-death signal follows the thread that forked, so that thread must outlive QEMU.
        try:
            process = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=fds,
                process_group=0,  # out of the reach of Ctrl-C; in a new session, `nice` would not favour it
            )
        except OSError as error:
            started.set_exception(error)
            return
        started.set_result(process)
        try:
            with suppress(ConnectionError), self._channel.makefile("rb") as lines:
                for line in lines:
                    if line.endswith(b"\n"):
                        deliver(json.loads(line))
            process.wait()
        finally:
            deliver(None)

    def send(self, **message: object) -> None:
        # A dead guest is reported to whoever waits for the answer.
        with self._sending, suppress(OSError):
            self._channel.sendall(json.dumps(message).encode() + b"\n")

    def console(self) -> str:
        if not self._log.closed:
            fd = self._log.fileno()
            self._console = os.pread(fd, os.fstat(fd).st_size, 0).decode(errors="replace").replace("\r", "")
        return self._console

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        # Wakes the reader even if a broker relay still holds the other end.
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self.console()
        self._files.close()
