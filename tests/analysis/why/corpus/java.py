"""A Java server with a fixed pool of four request threads. The victim is the whole JVM."""

import re
import time
from contextlib import suppress
from pathlib import Path

from tests.analysis.why.corpus.case import Culprit, Delay
from tests.analysis.why.corpus.scene import PROGRAMS, scene, tell
from tests.analysis.why.corpus.web import Curl, Upstream, get


class _Jvm:
    def __init__(self, stage, path, *options):
        """Warmed up with requests for the path, which is also that of its load."""
        options = ["-XX:+UseG1GC", "-XX:-UsePerfData", "-Dsun.net.httpserver.nodelay=true", *options]
        self._process = stage.start("java", *options, PROGRAMS / "Shop.java")
        self.pids = [self._process.pid]
        self.address = f"http://127.0.0.1:{int(self._process.stdout.readline())}"
        self._url = self.address + path
        get(f"{self._url}?[1-300]")

    def load(self, act, clients=2, requests=30):
        """Clients that have run undisturbed for a while when this returns."""
        curls = [Curl(act, self._url, requests, rate="5/s") for _ in range(clients)]
        time.sleep(1.5)
        return curls

    def housekeep(self, chore):
        tell(self._process, chore)
        assert self._process.stdout.readline() == "done\n"

    def tids(self, name):
        found = []
        for task in Path(f"/proc/{self._process.pid}/task").iterdir():
            with suppress(FileNotFoundError, ProcessLookupError):  # compiler threads come and go
                if re.fullmatch(name, (task / "comm").read_text().strip()):
                    found.append(int(task.name))
        assert found, f"no thread is called {name}"
        return found


def _longest(curls):
    return max(curl.longest() for curl in curls)


def _twin(stage, name, jvm, **load):
    """Yields the twin, and returns its longest request."""
    with stage.act(whole_windows=True) as act:
        longest = _longest(jvm.load(act, **load))
    yield act.healthy(f"{name}:twin", pids=jvm.pids)
    return longest


@scene(faults=["java_synchronized"], healthy=["java_synchronized:twin", "java_no_work"])
def java_synchronized(stage):
    """A thread sleeps while it holds the monitor that requests need. Later the pool has no work."""
    jvm = _Jvm(stage, "/price")
    usual = yield from _twin(stage, "java_synchronized", jvm)
    with stage.act(whole_windows=True) as act:
        curls = jvm.load(act, requests=20)
        jvm.housekeep("refresh 3500")
        delay = Delay(usual, _longest(curls), at_least=2)
    holder = "housekeeper"
    culprit = Culprit(
        holder,
        ["lock"],
        jvm.pids,
        jvm.tids(holder),
        resource_kinds=["futex"],
        words=[holder],
        waited_in=["Shop.price"],
        held_in=["Shop.housekeep"],
    )
    yield act.stalled("java_synchronized", culprit, delay, pids=jvm.pids)

    with stage.act(whole_windows=True) as act:
        time.sleep(8)
    yield act.healthy("java_no_work", pids=jvm.pids)


@scene()
def java_deadlock(stage):
    """A payment and a refund lock two accounts in opposite orders. Other requests are still served."""
    jvm = _Jvm(stage, "/price")

    def transfer(act, *paths):
        others = jvm.load(act)
        transfers = [Curl(act, jvm.address + path, 10, rate="100/s") for path in paths]
        started = time.monotonic()
        _longest(others)
        return transfers, time.monotonic() - started

    with stage.act(whole_windows=True) as act:
        transfers, _ = transfer(act, "/pay", "/pay")
        usual = _longest(transfers)
    yield act.healthy("java_deadlock:twin", pids=jvm.pids)

    with stage.act(whole_windows=True) as act:
        transfers, waited = transfer(act, "/pay", "/refund")
        assert all(curl.process.poll() is None for curl in transfers), "they did not deadlock"
    workers = r"http-worker-\d"
    culprit = Culprit(
        workers,
        ["deadlock"],
        jvm.pids,
        jvm.tids(workers),
        words=["deadlock"],
        ongoing=True,
        waited_in=["Shop.transfer"],
        held_in=["Shop.transfer"],
    )
    yield act.stalled("java_deadlock", culprit, Delay(usual, waited, at_least=3), pids=jvm.pids)


@scene()
def java_pool(stage):
    """Its backend turns slow, so six clients fill the pool, and a request that needs no backend queues."""
    backend = Upstream(stage)
    jvm = _Jvm(stage, "/stock", f"-Dbackend={backend.url}")

    def serve(act, backend_seconds):
        bystander = Curl(act, f"{jvm.address}/price", 15, rate="5/s")
        curls = jvm.load(act, clients=6, requests=15)
        backend.delay(backend_seconds)
        time.sleep(3)
        backend.delay(0)
        _longest(curls)
        return bystander.longest()

    with stage.act(whole_windows=True) as act:
        usual = serve(act, 0)
    yield act.healthy("java_pool:twin", pids=jvm.pids)

    with stage.act(whole_windows=True) as act:
        delay = Delay(usual, serve(act, 2), at_least=1)
    culprit = Culprit("python3", ["pool", "peer"], [backend.pid], words=["pool|http-worker", "python3"])
    yield act.stalled("java_pool", culprit, delay, pids=jvm.pids)


@scene(alone=True)
def java_collections(stage):
    """A library calls System.gc() on a heap of many small objects."""
    jvm = _Jvm(stage, "/price", "-Xms1g", "-Xmx1g")
    jvm.housekeep("cache 16000000")
    jvm.housekeep("collect")
    usual = yield from _twin(stage, "java_collections", jvm)
    with stage.act(whole_windows=True) as act:
        curls = jvm.load(act, requests=20)
        for _ in range(3):
            jvm.housekeep("collect")
            time.sleep(0.7)
        delay = Delay(usual, _longest(curls), at_least=0.1)
    collectors = r"GC Thread#\d+|VM Thread"
    culprit = Culprit(
        collectors, ["own", "lock"], jvm.pids, jvm.tids(collectors), words=[collectors, "safepoint"]
    )
    yield act.stalled("java_collections", culprit, delay, pids=jvm.pids)
