"""Runs inside a guest: start and signal commands for the host, and report their output and status.

Messages are JSON lines on a virtio serial port. The agent never polls, so it adds nothing to an idle trace.
"""

import binascii
import fcntl
import json
import os
import select
import subprocess
import time

PORT_NAMES = "/sys/class/virtio-ports"
PIPE_SIZE = 1 << 16


def open_port() -> int:
    # The port appears a moment after its driver loads.
    while not (ports := os.listdir(PORT_NAMES)) or not os.path.exists(f"/dev/{ports[0]}"):
        time.sleep(0.01)
    return os.open(f"/dev/{ports[0]}", os.O_RDWR)


class Agent:
    def __init__(self, port: int) -> None:
        self.port = port
        self.unread = b""
        self.children: dict[int, subprocess.Popen[bytes]] = {}
        self.pipes: dict[int, tuple[int, str]] = {}  # descriptor: command, stream
        self.exits: dict[int, int] = {}  # pidfd: command

    def serve(self) -> None:
        self.send(id=0, ready=True)
        while True:
            ready, _, _ = select.select([self.port, *self.pipes, *self.exits], [], [])
            # Handling one descriptor can close another, so requests, which open new ones, go last.
            for fd in ready:
                if fd in self.pipes:
                    self.forward(fd)
                elif fd in self.exits:
                    self.finish(fd)
            if self.port in ready:
                data = os.read(self.port, PIPE_SIZE)
                if not data:
                    return
                *lines, self.unread = (self.unread + data).split(b"\n")
                for line in lines:
                    request = json.loads(line)
                    getattr(self, "do_" + request.pop("op"))(**request)

    def send(self, **message: object) -> None:
        data = json.dumps(message).encode() + b"\n"
        while data:
            data = data[os.write(self.port, data) :]

    def do_clock(self, id: int, step_ns: int) -> None:
        if step_ns:
            time.clock_settime_ns(time.CLOCK_REALTIME, time.time_ns() + step_ns)
        self.send(id=id, time_ns=time.time_ns())

    def do_start(self, id: int, argv: list[str], env: dict[str, str], cwd: str, input: str) -> None:
        pipes = {"stdout": os.pipe(), "stderr": os.pipe()}
        stdin = os.memfd_create("stdin")
        os.pwrite(stdin, binascii.a2b_base64(input), 0)
        for stream, (reader, _) in pipes.items():
            fcntl.fcntl(reader, fcntl.F_SETFL, os.O_NONBLOCK)
            self.pipes[reader] = (id, stream)
        stdout, stderr = pipes["stdout"][1], pipes["stderr"][1]
        try:
            child = subprocess.Popen(
                argv, env=env, cwd=cwd, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True
            )
        except (OSError, ValueError) as error:
            self.send(id=id, pid=0)
            self.send_output(id, "stderr", os.fsencode(f"cannot run {argv[0]}: {error}\n"))
            self.send(id=id, status=127 if isinstance(error, FileNotFoundError) else 126)
        else:
            self.children[id] = child
            self.exits[os.pidfd_open(child.pid)] = id
            self.send(id=id, pid=child.pid)
        finally:
            for fd in (stdin, stdout, stderr):
                os.close(fd)

    def do_signal(self, id: int, number: int, group: bool) -> None:
        if child := self.children.get(id):
            (os.killpg if group else os.kill)(child.pid, number)

    def send_output(self, id: int, stream: str, data: bytes) -> None:
        self.send(id=id, stream=stream, data=binascii.b2a_base64(data, newline=False).decode())

    def forward(self, fd: int) -> None:
        try:
            data = os.read(fd, PIPE_SIZE)
        except BlockingIOError:
            return
        if data:
            self.send_output(*self.pipes[fd], data)
        else:
            del self.pipes[fd]
            os.close(fd)

    def finish(self, pidfd: int) -> None:
        id = self.exits.pop(pidfd)
        os.close(pidfd)
        # One read empties a pipe. Waiting for its end would hang on a daemon that the command left behind.
        for fd in [fd for fd, (owner, _) in self.pipes.items() if owner == id]:
            self.forward(fd)
        self.send(id=id, status=self.children.pop(id).wait())


if __name__ == "__main__":
    Agent(open_port()).serve()
