"""One stall for each thing that a thread can wait on. They play at once, or in turn if they need a CPU.

    python3 -I -S mechanisms.py FOLDER NAME...

Prints each one's victim, culprit and time as JSON. Those that make cgroups or devices are only for guests.
"""

import ctypes
import fcntl
import json
import mmap
import os
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

HOLD_S = 2.5
PR_SET_NAME, PTRACE_SEIZE, PTRACE_INTERRUPT, PTRACE_DETACH = 15, 0x4206, 0x4207, 17
PR_SET_PDEATHSIG = 1
CLONE_NEWPID = 0x20000000
MADV_POPULATE_WRITE, HUGE_PAGE = 23, 2 << 20
CGROUPS = Path("/sys/fs/cgroup")
libc = ctypes.CDLL(None)


def compute(seconds):
    done = time.monotonic() + seconds
    while time.monotonic() < done:
        sum(range(500))


def tick():
    while True:
        time.sleep(0.05)


class Scene:
    def __init__(self, name, folder):
        self.path = Path(folder, f"{name} 'é\n.lock")
        self.pids, self.facts, self.undo = [], {"path": str(self.path)}, []

    def start(self, role, body):
        if not (pid := os.fork()):
            try:
                libc.prctl(PR_SET_NAME, role.encode())
                body()
                signal.pause()
            finally:
                os._exit(1)
        self.pids.append(pid)
        self.facts[role] = pid
        time.sleep(0.3)
        return pid

    def cgroup(self, pid=None):
        group = CGROUPS / f"{self.path.name.split()[0]}.service"
        if not group.exists():
            group.mkdir()
            self.undo.append(group.rmdir)
        (group / "cgroup.procs").write_text(str(pid or os.getpid()))
        return group

    def play(self, build):
        self.facts["since"] = time.time_ns()
        try:
            build(self)
            self.facts["until"] = time.time_ns()
        finally:
            for pid in self.pids:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
            for step in self.undo:
                step()
        return self.facts


def _file_lock(scene, lock):
    def hold():
        with scene.path.open("a") as file:
            lock(file)
            time.sleep(HOLD_S)

    scene.start("holder", hold)
    scene.start("victim", lambda: lock(scene.path.open("a")))
    time.sleep(HOLD_S)


def flock(scene):
    _file_lock(scene, lambda file: fcntl.flock(file, fcntl.LOCK_EX))


def posix_lock(scene):
    """A lock on other bytes comes first in the file's list."""
    scene.start(
        "bystander", lambda: (fcntl.lockf(file := scene.path.open("a"), fcntl.LOCK_EX, 1), tick(), file)
    )
    _file_lock(scene, lambda file: fcntl.lockf(file, fcntl.LOCK_EX, 10, 100))


def ofd_lock(scene):
    asked = struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0)
    _file_lock(scene, lambda file: fcntl.fcntl(file, fcntl.F_OFD_SETLKW, asked))


def inherited_lock(scene):
    """As `flock 9` in a script: the process that took the lock has gone, and its parent holds it."""

    def hold():
        file = scene.path.open("a")
        subprocess.run(["flock", str(file.fileno())], pass_fds=[file.fileno()], check=True)
        signal.pause()

    scene.start("holder", hold)
    time.sleep(0.5)
    scene.start("victim", lambda: fcntl.flock(scene.path.open("a"), fcntl.LOCK_EX))
    time.sleep(HOLD_S)


def polled_lock(scene):
    """The holder exits, and the kernel gives its open file's place to another process."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    gone, alive = os.pipe()

    def hold():
        fcntl.lockf(_file := scene.path.open("a"), fcntl.LOCK_EX)
        time.sleep(HOLD_S)
        os._exit(0)

    def poll(file):
        while True:
            with suppress(OSError):
                return fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            time.sleep(0.05)

    def open_many():
        os.read(gone, 1)
        for _ in range(900):
            os.open(scene.path, os.O_RDONLY)

    scene.start("holder", hold)
    os.close(alive)
    scene.start("victim", lambda: poll(scene.path.open("a")))
    scene.start("bystander", open_many)
    time.sleep(HOLD_S + 0.5)


def _crosswise(scene, first, second, take):
    def both(mine, theirs):
        held = take(mine)
        time.sleep(0.8)
        take(theirs)
        return held

    scene.start("holder", partial(both, first, second))
    scene.start("victim", partial(both, second, first))
    time.sleep(HOLD_S + 0.8)


def flock_deadlock(scene):
    def take(path):
        fcntl.flock(file := open(path, "a"), fcntl.LOCK_EX)  # noqa: SIM115
        return file

    _crosswise(scene, f"{scene.path}.other", scene.path, take)


def _mutexes(count):
    """Shared between processes, so that each has its own name and no interpreter lock is in the way."""
    memory, attributes = mmap.mmap(-1, 64 * count), ctypes.create_string_buffer(16)
    libc.pthread_mutexattr_init(attributes)
    libc.pthread_mutexattr_setpshared(attributes, 1)
    mutexes = [(ctypes.c_char * 64).from_buffer(memory, 64 * at) for at in range(count)]
    for each in mutexes:
        libc.pthread_mutex_init(each, attributes)
    return mutexes


def mutex(scene):
    (lock,) = _mutexes(1)
    scene.start(
        "holder", lambda: (libc.pthread_mutex_lock(lock), time.sleep(HOLD_S), libc.pthread_mutex_unlock(lock))
    )
    scene.start("victim", partial(libc.pthread_mutex_lock, lock))
    time.sleep(HOLD_S)


def mutex_deadlock(scene):
    _crosswise(scene, *_mutexes(2), libc.pthread_mutex_lock)


def contained_deadlock(scene):
    """Two threads in a pid namespace, whose mutexes hold tids that are not the host's."""
    first, second = _mutexes(2)
    told, tell = os.pipe()

    def both(name, mine, theirs):
        libc.prctl(PR_SET_NAME, name)
        libc.pthread_mutex_lock(mine)
        time.sleep(0.5)
        libc.pthread_mutex_lock(theirs)

    def contain():
        assert not libc.unshare(CLONE_NEWPID)
        if pid := os.fork():
            os.write(tell, str(pid).encode())
            os.waitpid(pid, 0)
            return
        libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        threading.Thread(target=both, args=(b"holder", first, second)).start()
        both(b"victim", second, first)

    scene.start("container", contain)
    scene.facts["victim"] = pid = int(os.read(told, 16))
    time.sleep(HOLD_S + 0.5)
    (scene.facts["holder"],) = {int(tid) for tid in os.listdir(f"/proc/{pid}/task")} - {pid}


def _listener(scene, family):
    if family == socket.AF_UNIX:
        scene.facts["address"] = f"@mechanisms-{os.getpid()}"
        return socket.create_server("\0" + scene.facts["address"][1:], family=family)
    host = "127.0.0.1" if family == socket.AF_INET else "::1"
    listener = socket.create_server((host, 0), family=family)
    scene.facts["address"] = (
        f"{host if family == socket.AF_INET else f'[{host}]'}:{listener.getsockname()[1]}"
    )
    return listener


def _connected(listener):
    client = socket.socket(listener.family)
    client.connect(listener.getsockname())
    return client


def _slow_answer(scene, family):
    listener, count = _listener(scene, family), 30

    def serve():
        peer, _ = listener.accept()
        for number in range(count):
            peer.recv(1)
            if number == count - 1:
                time.sleep(HOLD_S)
            peer.send(b"!")
        signal.pause()

    def ask():
        peer = _connected(listener)
        for _ in range(count):
            peer.send(b"?")
            peer.recv(1)
        signal.pause()

    scene.start("holder", serve)
    scene.start("victim", ask)
    scene.facts["requests"] = count
    time.sleep(HOLD_S + 1.5)


def tcp_request(scene):
    _slow_answer(scene, socket.AF_INET)


def tcp6_request(scene):
    _slow_answer(scene, socket.AF_INET6)


def unix_request(scene):
    _slow_answer(scene, socket.AF_UNIX)


def full_socket(scene):
    listener = _listener(scene, socket.AF_INET)
    scene.start("holder", lambda: (listener.accept(), signal.pause()))
    scene.start(
        "victim",
        lambda: (
            peer := _connected(listener),
            peer.setsockopt(1, socket.SO_SNDBUF, 4096),
            peer.sendall(bytes(1 << 22)),
        ),
    )
    time.sleep(HOLD_S + 1)


def full_pipe(scene):
    """Nothing ever wakes the writer."""
    reading, writing = os.pipe()
    scene.start("holder", partial(os.close, writing))
    os.close(reading)
    scene.start("victim", partial(os.write, writing, bytes(1 << 20)))
    time.sleep(HOLD_S)


def unread_child(scene):
    """A parent waits for its child's exit before it reads the child's output."""

    def wait_first():
        _, writing = os.pipe()
        if not (pid := os.fork()):
            libc.prctl(PR_SET_NAME, b"holder")
            libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
            os.write(writing, bytes(1 << 20))
        os.waitpid(pid, 0)

    pid = scene.start("victim", wait_first)
    time.sleep(HOLD_S)
    scene.facts["holder"] = int(Path(f"/proc/{pid}/task/{pid}/children").read_text())


def udp_request(scene):
    server = socket.socket(type=socket.SOCK_DGRAM)
    server.bind(("127.0.0.1", 0))
    address = server.getsockname()
    scene.facts["address"] = f"127.0.0.1:{address[1]}"

    def serve():
        for number in range(30):
            _, client = server.recvfrom(1)
            time.sleep(HOLD_S * (number == 29))
            server.sendto(b"!", client)

    def ask():
        client = socket.socket(type=socket.SOCK_DGRAM)
        client.connect(address)
        for _ in range(30):
            client.send(b"?")
            client.recv(1)

    scene.start("holder", serve)
    server.close()
    scene.start("victim", ask)
    time.sleep(HOLD_S + 1.5)


def stopped(scene):
    pid = scene.start("victim", tick)
    scene.start(
        "holder", lambda: (os.kill(pid, signal.SIGSTOP), time.sleep(HOLD_S), os.kill(pid, signal.SIGCONT))
    )
    time.sleep(HOLD_S)


def traced(scene):
    def trace(pid):
        libc.ptrace(PTRACE_SEIZE, pid, None, None)
        libc.ptrace(PTRACE_INTERRUPT, pid, None, None)
        time.sleep(HOLD_S)
        libc.ptrace(PTRACE_DETACH, pid, None, None)

    scene.start("holder", partial(trace, scene.start("victim", tick)))
    time.sleep(HOLD_S)


def frozen(scene):
    freeze = scene.cgroup(scene.start("victim", tick)) / "cgroup.freeze"
    scene.start("holder", lambda: (freeze.write_text("1"), time.sleep(HOLD_S), freeze.write_text("0")))
    time.sleep(HOLD_S)


def inode_lock(scene):
    """On one CPU, since a waiter only spins while the holder is running."""
    file = os.memfd_create("shared")

    def write(size, nice, pause):
        os.sched_setaffinity(0, [0])
        os.setpriority(os.PRIO_PROCESS, 0, nice)
        data = bytes(size)
        while True:
            os.pwrite(file, data, 0)
            os.ftruncate(file, 0)
            time.sleep(pause)

    scene.start("holder", partial(write, 1 << 27, 0, 0.01))
    scene.start("victim", partial(write, 1, -20, 0.02))
    time.sleep(HOLD_S)


def memory_limit(scene):
    (CGROUPS / "cgroup.subtree_control").write_text("+memory")

    def grow():
        time.sleep(0.6)
        kept = []
        while True:
            kept.append(b"x" * (1 << 18))

    group = scene.cgroup(scene.start("victim", grow))
    (group / "memory.high").write_text(str(4 << 20))
    time.sleep(HOLD_S + 1)


def _null_disk(scene, *options):
    subprocess.run(["modprobe", "null_blk", "gb=4", *options], check=True)
    scene.undo.append(partial(subprocess.run, ["rmmod", "null_blk"], check=True))
    return "/dev/nullb0"


def _set(scene, path, value):
    scene.undo.append(partial(Path(path).write_text, Path(path).read_text()))
    Path(path).write_text(str(value))


def dirty_throttling(scene):
    disk = _null_disk(scene, "irqmode=2", "completion_nsec=20000000", "hw_queue_depth=4", "max_sectors=128")
    scene.undo.append(partial(Path("/proc/sys/vm/dirty_ratio").write_text, "20"))
    Path("/proc/sys/vm/dirty_bytes").write_text(str(4 << 20))

    file = os.open(disk, os.O_WRONLY)  # here, since the last to close it waits for the writeback
    scene.undo.insert(0, partial(os.close, file))

    def write(start, size, pause):
        for offset in range(start, start + (1 << 30), size):
            os.pwrite(file, bytes(size), offset)
            time.sleep(pause)

    scene.start("holder", partial(write, 0, 1 << 20, 0))
    scene.start("victim", partial(write, 1 << 30, 1 << 16, 0.01))
    time.sleep(HOLD_S + 1)


def swap_in(scene):
    disk = _null_disk(scene, "memory_backed=1", "irqmode=2", "completion_nsec=5000000")
    subprocess.run(f"mkswap -q {disk} 65536 && swapon {disk}", shell=True, check=True)
    scene.undo.insert(0, partial(subprocess.run, ["swapoff", disk], check=True))
    _set(scene, "/proc/sys/vm/page-cluster", 0)

    (CGROUPS / "cgroup.subtree_control").write_text("+memory")

    def touch():
        time.sleep(0.6)
        memory = bytearray(b"x") * (1 << 21)
        signal.signal(signal.SIGUSR1, lambda *_: memory.count(b"x"))
        signal.pause()

    group = scene.cgroup(pid := scene.start("victim", touch))
    for _ in range(3):  # pages leave the swap cache only once they are written
        time.sleep(0.5)
        with suppress(BlockingIOError):  # there was less than that
            (group / "memory.reclaim").write_text("64M")
    os.kill(pid, signal.SIGUSR1)
    time.sleep(HOLD_S)


def _free_bytes():
    return os.sysconf("SC_AVPHYS_PAGES") * mmap.PAGESIZE


def compaction(scene):
    """Huge pages are wanted, when what is free lies in pieces of a quarter of one."""
    _set(scene, "/proc/sys/vm/compaction_proactiveness", 0)
    piece = HUGE_PAGE // 4
    pieces = mmap.mmap(-1, (_free_bytes() - (64 << 20)) // piece * piece, mmap.MAP_PRIVATE)
    pieces.madvise(mmap.MADV_NOHUGEPAGE)
    pieces.madvise(MADV_POPULATE_WRITE)
    for start in range(0, len(pieces), 2 * piece):
        pieces.madvise(mmap.MADV_DONTNEED, start, piece)
    for _ in range(3):  # a page takes longer to move the more processes map it
        scene.start("bystander", signal.pause)
    wanted = len(pieces) // 3

    def grow():
        memory = mmap.mmap(-1, wanted, mmap.MAP_PRIVATE)
        memory.madvise(mmap.MADV_HUGEPAGE)
        for start in range(0, wanted, HUGE_PAGE):
            memory[start] = 1
        signal.pause()

    scene.start("victim", grow)
    time.sleep(HOLD_S)


def asked_for_compaction(scene):
    def ask():
        while True:
            Path("/proc/sys/vm/compact_memory").write_text("1")

    scene.start("victim", ask)
    time.sleep(1)


def sibling_workers(scene):
    """A third has the workers' name too, but it has run a program of its own."""

    def work():
        os.sched_setaffinity(0, [0])
        libc.prctl(PR_SET_NAME, b"worker")
        compute(60)

    def pose():
        os.sched_setaffinity(0, [0])
        os.nice(5)
        os.execv("/bin/sh", ["sh", "-c", "printf worker >/proc/self/comm; while :; do :; done"])

    for role, body in {"holder": work, "stranger": pose, "victim": work}.items():
        scene.start(role, body)
    time.sleep(HOLD_S)


IN_TURN = (
    "sibling_workers",
    "inode_lock",
    "memory_limit",
    "dirty_throttling",
    "swap_in",
    "compaction",
    "asked_for_compaction",
)


def main():
    folder, *names = sys.argv[1:]
    played, pending = {}, {}

    def finish():
        for name, (pid, told) in pending.items():
            os.waitpid(pid, 0)
            played[name] = json.loads(os.read(told, 1 << 16))
        pending.clear()

    for name in sorted(names, key=IN_TURN.__contains__):
        if name in IN_TURN:
            finish()
        told, tell = os.pipe()
        if not (pid := os.fork()):
            with suppress(BaseException):
                try:
                    os.write(tell, json.dumps(Scene(name, folder).play(globals()[name])).encode())
                except Exception as error:
                    os.write(tell, json.dumps({"error": repr(error)}).encode())
            os._exit(0)
        pending[name] = pid, told
        time.sleep(0.2)
    finish()
    print(json.dumps(played))


if __name__ == "__main__":
    main()
