"""Real faults and their fault-free twins, one after another. Run it only in a guest, as root.

    python3 -I -S workloads.py NAME...        # NAME is a fault, or NAME:twin

Prints each one's victim and time as JSON. Workloads run at nice -20, so that the collector and the
guest's agent are no neighbours of theirs, and the fault is the only thing that differs.
"""

import ctypes
import json
import mmap
import os
import signal
import socket
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "guest"))

import rds_traffic

SECONDS = 1.5
HOME, BUSY = 0, 1  # the CPUs: faults happen on BUSY
PR_SET_NAME, UDP_SEGMENT = 15, 103
CGROUPS = Path("/sys/fs/cgroup")
libc = ctypes.CDLL(None)


def work(ms):
    done = time.thread_time() + ms / 1000
    while time.thread_time() < done:
        sum(range(500))


def spin():
    while True:
        sum(range(500))


class Scene:
    def __init__(self, faulty):
        self.faulty, self.seconds = faulty, SECONDS
        self.pids, self.undo, self.facts = [], [], {}

    def start(self, name, cpu, body, nice=-20, realtime=False):
        libc.prctl(PR_SET_NAME, name.encode())  # inherited, so that it never runs under another name
        pid = os.fork()
        if not pid:
            try:
                body()
            finally:
                os._exit(1)
        libc.prctl(PR_SET_NAME, b"workloads")
        self.pids.append(pid)
        os.sched_setaffinity(pid, [cpu])
        os.sched_setscheduler(pid, os.SCHED_FIFO if realtime else os.SCHED_OTHER, os.sched_param(realtime))
        os.setpriority(os.PRIO_PROCESS, pid, nice)
        if name == "victim":
            self.facts["pid"] = pid
        return pid

    def hog(self, name="hog", count=1, **options):
        """In a twin it is there too, asleep."""
        for _ in range(count):
            self.start(name, BUSY, spin if self.faulty else signal.pause, **options)

    def limited(self, name, body):
        """Born in a cgroup that, unless this is a twin, may use a fifth of a CPU."""
        group = CGROUPS / "limited.service"
        group.mkdir()
        (group / "cpu.weight").write_text("10000")
        (group / "cgroup.procs").write_text("0")
        self.start(name, BUSY, body)
        (CGROUPS / "cgroup.procs").write_text("0")
        if self.faulty:
            (group / "cpu.max").write_text("20000 100000")

        def remove():
            stat = dict(line.split() for line in (group / "cpu.stat").read_text().splitlines())
            self.facts["throttled_ns"] = int(stat["throttled_usec"]) * 1000
            group.rmdir()

        self.undo.append(remove)

    def play(self, build):
        self.facts["since"] = time.time_ns()
        try:
            build(self)
            time.sleep(self.seconds)
            assert not any(os.waitpid(pid, os.WNOHANG)[0] for pid in self.pids), "a workload died"
        finally:
            for pid in self.pids:
                os.kill(pid, signal.SIGKILL)
            for pid in self.pids:
                os.waitpid(pid, 0)
            for step in self.undo:
                step()
        return self.facts | {"until": time.time_ns()}


def cpu_hog(scene):
    scene.start("victim", BUSY, spin)
    scene.start("hog", BUSY if scene.faulty else HOME, spin, nice=-20 if scene.faulty else 0)


def realtime_hog(scene):
    scene.start("victim", BUSY, spin)
    scene.hog("rt-hog", realtime=True)


def quota(scene):
    scene.limited("victim", spin)


def own_threads(scene):
    def pool():
        os.sched_setaffinity(0, [BUSY])
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
        os.setpriority(os.PRIO_PROCESS, 0, -20)
        # Threads of C, which need no interpreter lock: they spin on a held lock, or pause.
        held, handle = ctypes.c_int(), ctypes.c_ulong()
        libc.pthread_spin_init(ctypes.byref(held), 0)
        libc.pthread_spin_lock(ctypes.byref(held))
        body = libc.pthread_spin_lock if scene.faulty else libc.pause
        for _ in range(5):
            libc.pthread_create(ctypes.byref(handle), None, body, ctypes.byref(held))
            if not scene.faulty:
                time.sleep(0.02)  # or on their way to `pause` they would truly wait behind each other
        spin()

    scene.start("victim", BUSY, pool)


def softirq_flood(scene):
    """Loopback's receive work is steered to the victim's CPU, where each packet is cut into 64."""
    steering = Path("/sys/class/net/lo/queues/rx-0/rps_cpus")
    steering.write_text(f"{1 << BUSY:x}")
    receiver = socket.socket(type=socket.SOCK_DGRAM)
    receiver.bind(("127.0.0.1", 0))
    scene.undo += [receiver.close, partial(steering.write_text, "0")]

    def send():
        sender = socket.socket(type=socket.SOCK_DGRAM)
        sender.setsockopt(socket.IPPROTO_UDP, UDP_SEGMENT, 16)
        sender.connect(receiver.getsockname())
        while True:
            sender.send(bytes(64 * 16))
            if not scene.faulty:
                time.sleep(0.5)

    def spin_as_anybody():
        os.setsid()  # or ksoftirqd could not get the CPU from it
        spin()

    scene.start("victim", BUSY, spin_as_anybody, nice=0)
    scene.start("sender", HOME, send, nice=0)


def direct_io(scene):
    """A device that takes 20 ms to answer, read directly or from the page cache."""
    subprocess.run(["modprobe", "null_blk", "irqmode=2", "completion_nsec=20000000"], check=True)
    disk = os.open("/dev/nullb0", os.O_RDONLY | (os.O_DIRECT if scene.faulty else 0))
    scene.undo.append(partial(os.close, disk))
    buffer = mmap.mmap(-1, 1 << 16)
    os.preadv(disk, [buffer], 0)

    def read():
        while True:
            os.preadv(disk, [buffer], 0)

    scene.start("victim", BUSY, read)


def lock_users():
    """Two loops that take turns at one futex."""
    memory = mmap.mmap(-1, 64)
    lock = (ctypes.c_char * 64).from_buffer(memory)
    libc.sem_init(lock, 1, 1)

    def loop(inside_ms, outside):
        while True:
            libc.sem_wait(lock)
            work(inside_ms)
            libc.sem_post(lock)
            outside()

    return partial(loop, 0, partial(work, 60)), partial(loop, 100, partial(time.sleep, 0.01))


def starved_lock_holder(scene):
    victim, holder = lock_users()
    scene.start("holder", BUSY, holder)
    scene.hog(count=3)
    scene.start("victim", HOME, victim)


def throttled_lock_holder(scene):
    victim, holder = lock_users()
    scene.limited("holder", holder)
    scene.start("victim", HOME, victim)


def wakeup_chain(scene):
    (front, middle_up), (middle_down, back) = socket.socketpair(), socket.socketpair()

    def serve(caller, work_ms, callee):
        while not caller or caller.recv(1):
            work(work_ms)
            if callee:
                callee.send(b"?")
                callee.recv(1)
            if caller:
                caller.send(b"!")

    scene.start("backend", BUSY, partial(serve, back, 50, None))
    scene.start("middle", HOME, partial(serve, middle_up, 1, middle_down))
    scene.hog(count=3)
    scene.start("victim", HOME, partial(serve, None, 50, front))


def stalled_workqueue(scene):
    """Reading this file runs a work item on every CPU, and waits for them all."""

    def refresh():
        while True:
            work(200)
            Path("/proc/sys/vm/stat_refresh").read_bytes()

    scene.hog("rt-hog", realtime=True)
    scene.start("victim", HOME, refresh)


def dead_rds_link(scene):
    """Needs `Guest.start_rds`. Nobody has the address 10.8.0.99."""
    sender, receiver = rds_traffic.bind("10.8.0.1", 0, "ib"), rds_traffic.bind("10.8.0.11", 4700, "ib")
    scene.undo += [sender.close, receiver.close]
    sender.sendto(b"connect", ("10.8.0.11", 4700))
    receiver.recv(16)
    sender.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 8192)

    def send():
        while True:
            sender.sendto(bytes(4096), ("10.8.0.99" if scene.faulty else "10.8.0.11", 4700))
            work(50)

    def receive():
        while True:
            receiver.recv(4096)

    scene.start("receiver", HOME, receive)
    scene.start("victim", BUSY, send)
    scene.seconds = 5  # a blocked sender is seen only at the end of a window


def main():
    os.sched_setaffinity(0, [HOME])
    # Above every workload, so that they all start at once and end on time.
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(50))
    # The kernel shares a CPU among sessions first, and the collector has its own.
    Path("/proc/self/autogroup").write_text("-20")
    played = {}
    for name in sys.argv[1:]:
        fault, _, twin = name.partition(":")
        played[name] = Scene(faulty=not twin).play(globals()[fault])
    print(json.dumps(played))


if __name__ == "__main__":
    main()
