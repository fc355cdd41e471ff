"""Boot Debian kernels under QEMU and run commands in them.

    with Guest(kernel="6.12", rdma=True, share=[tmp_path]) as guest:
        receiver = guest.start([*RDS_TRAFFIC, "receive", "--local", "10.8.0.11"])
        receiver.wait_for_line("ready")
        guest.run([*RDS_TRAFFIC, "send", "--local", "10.8.0.1", "--peer", "10.8.0.11", "--count", "100"])
        print(receiver.stop().stdout)

A guest sees the host's files, with its own empty /tmp, /var/tmp, /run and HOME. It may write anywhere, but
only writes to a shared folder reach the host. It caches all other files, so a host file that changes after
boot belongs in a shared folder too. Shared folders support neither Unix sockets nor shared mmap.
Booting is slow: keep one guest for many tests.
"""

import os
import shlex
import socket
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tests.guest import host, initrd, kernels
from tests.guest.compiler import HostCompiler
from tests.guest.host import GuestError, GuestTimeout
from tests.guest.qemu import BROKER_HOST, BROKER_PORT, Hardware
from tests.guest.session import TIMEOUT, OutputHandler, Process, Session

__all__ = [
    "BROKER_HOST",
    "BROKER_URL",
    "DISK",
    "KERNELS",
    "RDS_FAULTS",
    "RDS_RDMA",
    "RDS_TRAFFIC",
    "Guest",
    "GuestError",
    "GuestTimeout",
    "LinkedGuests",
    "Process",
]

KERNELS = ("6.1", "6.12")  # those that most tests run on; kernels.py has more
BROKER_URL = f"nats://{BROKER_HOST}:{BROKER_PORT}"
DISK = "/dev/vda"
RDS_TRAFFIC, RDS_RDMA, RDS_FAULTS = (
    ("/usr/bin/python3", "-I", "-S", str(host.HERE / f"rds_{name}.py"))
    for name in ("traffic", "rdma", "faults")
)

Command = str | Sequence[object]


class Guest:
    """One virtual machine, running for the length of a `with` block. Commands run as root.

    `maxcpus` adds offline CPUs beyond `cpus`, for hotplug. `disk_mb` attaches a blank disk as DISK.
    `broker_port` is the port on the host's loopback that the guest reaches as BROKER_URL. It
    reaches the other `ports` there at BROKER_HOST, under their own numbers.
    `rdma` calls `start_rds` at boot. Unless it `compiles`, a host that is root compiles its probes for it.
    With `own_time`, its clock counts instructions: it is as fast on any host, but drifts from the host's.
    ClickHouse needs `avx2`, which slows all else.
    `root` is a disk from roots.py, to run on in place of the host's files; it still sees the checkout, and
    keeps what it writes. `arch` and `systemd` need one.
    `node` and `cable` are for LinkedGuests.
    """

    def __init__(
        self,
        kernel: str = "6.1",
        *,
        name: str = "guest",
        cpus: int = 2,
        maxcpus: int | None = None,
        memory_mb: int = 1024,
        rdma: bool = False,
        share: Sequence[str | Path] = (),
        kernel_args: Sequence[str] = (),
        disk_mb: int = 0,
        broker_port: int | None = None,
        ports: Sequence[int] = (),
        compiles: bool = False,
        own_time: bool = False,
        avx2: bool = False,
        root: Path | None = None,
        arch: str = "amd64",
        systemd: bool = False,
        node: int = 1,
        cable: socket.socket | None = None,
    ) -> None:
        # Sorted, so that a folder is mounted before any inside it.
        shares = sorted({Path(path).resolve() for path in share})
        for path in shares:
            if not path.is_dir():
                raise GuestError(f"cannot share {path}: not a directory")
            if path == Path("/"):
                raise GuestError("cannot share /: name a folder inside it")
        if maxcpus is not None and maxcpus < cpus:
            raise GuestError(f"maxcpus ({maxcpus}) is below cpus ({cpus})")
        self.kernel = kernel
        self.name = name
        self.addresses = tuple(f"10.8.0.{node + step}" for step in (0, 10, 20))
        self.addresses6 = tuple(f"fd00:8::{node + step}" for step in (0, 10, 20))
        self._rdma, self._systemd = rdma, systemd
        self._compiler = None if compiles or os.geteuid() else HostCompiler()
        shares += [self._compiler.folder] if self._compiler else []
        self._hardware = Hardware(
            cpus,
            maxcpus,
            memory_mb,
            disk_mb,
            kernel_args,
            shares,
            {**({BROKER_PORT: broker_port} if broker_port else {}), **{port: port for port in ports}},
            cable,
            node,
            own_time,
            avx2,
            arch,
            root,
        )
        self._session: Session | None = None
        self._cwd = Path.cwd()

    def __enter__(self) -> "Guest":
        host.compile_bytecode()
        try:
            self._power_on()
            self._set_up()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Pull the plug. Shared folders are uncached, so they lose nothing."""
        if self._session is not None:
            self._session.qemu.stop()
        if self._compiler:
            self._compiler.close()

    def start(
        self,
        command: Command,
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | Path | None = None,
        input: str | bytes = b"",
        on_output: OutputHandler | None = None,
    ) -> Process:
        """Start a list of arguments, or a string for `sh -ec`, in the host's working directory.

        The host's variables are not passed on. `on_output(stream, data)` takes the output as it comes, in
        place of the Process.
        """
        argv = ["sh", "-ec", command] if isinstance(command, str) else [str(word) for word in command]
        variables = {
            "PATH": ("" if self._hardware.root else f"{host.venv() / 'bin'}:") + host.SYSTEM_PATH,
            # Empty, so that the host user's settings and default store stay out of tests.
            "HOME": "/run/home",
            "LANG": "C.UTF-8",
            # numpy would start a spinning thread per CPU on import.
            "OPENBLAS_NUM_THREADS": "1",
            **(self._compiler.variables if self._compiler else {}),
            **(env or {}),
        }
        data = os.fsencode(input)
        return Process(self._booted(), argv, data, on_output, env=variables, cwd=str(cwd or self._cwd))

    def run(
        self, command: Command, *, check: bool = True, timeout: float | None = TIMEOUT, **options: Any
    ) -> subprocess.CompletedProcess[str]:
        """Start a command and wait for it. It is killed if it times out."""
        with self.start(command, **options) as process:
            return process.wait(timeout, check=check)

    def start_rds(self, *, rdma: bool = True) -> None:
        """Load RDS over TCP and, with `rdma`, over soft-RoCE. It may be called again to add the latter."""
        script = []
        if self._hardware.cable is None:
            script += [
                "if [ ! -e /sys/class/net/rds0 ]; then",
                "modprobe dummy numdummies=0",
                "ip link add rds0 type dummy",
                *self._address_commands("rds0"),
                "fi",
            ]
        if rdma:
            device = "rds0" if self._hardware.cable is None else "eth0"
            script += [
                "modprobe -a crc32_generic rdma_rxe",
                f"[ -e /sys/class/infiniband/rxe0 ] || rdma link add rxe0 type rxe netdev {device}",
            ]
        script.append("modprobe -a rds rds_tcp" + (" rds_rdma" if rdma else ""))
        self.run("\n".join(script))

    def reboot(self) -> None:
        """As systemd does it, with every service stopped in its turn."""
        session = self._booted()
        self.start(["systemctl", "reboot"])
        session.wait_for_end()
        session.qemu.stop()
        self._power_on()
        self._set_up()

    def sync_clock(self) -> None:
        """Set the wall clock to the host's, as at boot."""
        self._booted().sync_clock()

    def time_ns(self) -> int:
        return self._booted().time_ns()

    def console(self) -> str:
        """The kernel's errors, and QEMU's."""
        return self._booted().qemu.console()

    def _booted(self) -> Session:
        if self._session is None:
            raise GuestError(f"{self.name} has not booted: use it in a `with` block")
        return self._session

    def _power_on(self) -> None:
        kernel = kernels.fetch(self.kernel, self._hardware.arch)
        visible = [host.CHECKOUT, self._cwd, *([] if self._hardware.root else [host.venv()])]
        ramdisk = initrd.build(kernel, self.name, visible, self._hardware, self._systemd)
        self._session = Session(self.name, kernel.image, ramdisk, self._hardware)

    def _set_up(self) -> None:
        self._booted().wait_for_boot()
        hardware = self._hardware
        script = []
        if hardware.disk_mb:
            script.append("modprobe virtio_blk")
        if hardware.cable is not None or hardware.ports:
            script.append("modprobe virtio_net")
        if hardware.cable is not None:
            script += self._address_commands("eth0")
        if hardware.ports:
            device = "eth0" if hardware.cable is None else "eth1"
            script += [f"ip address add 10.0.2.15/24 dev {device}", f"ip link set {device} up"]
        if script:
            self.run("\n".join(script))
        if self._rdma:
            self.start_rds()
        self.sync_clock()

    def _address_commands(self, device: str) -> list[str]:
        batch = [
            *(f"address add {address}/24 dev {device}" for address in self.addresses),
            *(f"address add {address}/64 dev {device} nodad" for address in self.addresses6),
            f"link set {device} up",
        ]
        return [f"printf '%s\\n' {shlex.join(batch)} | ip -batch -"]


class LinkedGuests:
    """Two guests on one cable: `a` is node1 at 10.8.0.1, .11 and .21, `b` is node2 at .2, .12 and .22.

    Both take Guest's options, with `rdma` on unless refused. `kernel_b` gives `b` another kernel.
    """

    def __init__(self, kernel: str = "6.1", *, kernel_b: str | None = None, **options: Any) -> None:
        options.setdefault("rdma", True)
        self._cable = socket.socketpair()
        self.a = Guest(kernel, name="node1", node=1, cable=self._cable[0], **options)
        self.b = Guest(kernel_b or kernel, name="node2", node=2, cable=self._cable[1], **options)
        self.guests = (self.a, self.b)

    def __enter__(self) -> "LinkedGuests":
        host.compile_bytecode()
        # The guests close first on failure, which is what lets the pool's threads end.
        with ThreadPoolExecutor() as pool, ExitStack() as on_failure:
            on_failure.callback(self.close)
            for guest in self.guests:
                guest._power_on()
            list(pool.map(Guest._set_up, self.guests))
            on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for part in (*self.guests, *self._cable):
            part.close()

    def link_down(self) -> None:
        """Drop every packet, as a dead switch would. The broker stays in reach."""
        self._shape(loss_percent=100)

    def slow_link(self, *, delay_ms: int = 100, rate_kbit: int = 0) -> None:
        """Delay each direction, and optionally cap its rate.

        Linux 6.12 takes an RDMA packet for lost after 537 ms, and RDS reconnects after two retries. So a
        round trip of more than that makes a broken link, not a slow one.
        """
        self._shape(delay_ms=delay_ms, rate_kbit=rate_kbit)

    def link_up(self) -> None:
        """Undo `link_down` or `slow_link`."""
        self._shape()

    def _shape(self, delay_ms: int = 0, rate_kbit: int = 0, loss_percent: int = 0) -> None:
        # netem keeps what a change leaves out, and removing it would drop the packets that it holds.
        # Without a rate, new packets would overtake those when the delay ends, which RDMA takes for loss.
        rate = f"{rate_kbit}kbit" if rate_kbit else "100gbit"
        netem = f"netem limit 100000 delay {delay_ms}ms rate {rate} loss {loss_percent}%"
        command = f"tc qdisc replace dev eth0 root {netem}".split()
        for process in [guest.start(command) for guest in self.guests]:
            process.wait()
