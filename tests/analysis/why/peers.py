"""A client and its server, for two guests, and what can hold the server up.

python3 -I -S peers.py serve ADDRESS | ask ADDRESS | hog SECONDS | holder SECONDS
"""

import ctypes
import fcntl
import os
import socket
import sys
import time

PORT, LOCK, SERVERS_CPU = 7070, "/tmp/orders.lock", 1


def serve(address):
    os.sched_setaffinity(0, [SERVERS_CPU])
    with socket.create_server((address, PORT)) as listener, open(LOCK, "a") as lock:
        print("ready", flush=True)
        while True:
            with listener.accept()[0] as peer:
                while peer.recv(1):
                    fcntl.flock(lock, fcntl.LOCK_SH)
                    fcntl.flock(lock, fcntl.LOCK_UN)
                    peer.send(b"!")


def ask(address):
    """Until it is ended."""
    with socket.create_connection((address, PORT)) as peer:
        for number in range(sys.maxsize):
            peer.send(b"?")
            peer.recv(1)
            time.sleep(0.02)
            if number == 40:
                print("ready", flush=True)


def hog(seconds):
    os.sched_setaffinity(0, [SERVERS_CPU])
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    done = time.monotonic() + float(seconds)
    while time.monotonic() < done:
        pass


def holder(seconds):
    with open(LOCK, "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        time.sleep(float(seconds))


if __name__ == "__main__":
    ctypes.CDLL(None).prctl(15, sys.argv[1].encode())
    globals()[sys.argv[1]](*sys.argv[2:])
