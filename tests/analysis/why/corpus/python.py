"""Python's threads, and its processes joined by pipes."""

import subprocess
import time

from tests.analysis.why.corpus.case import Culprit, Delay
from tests.analysis.why.corpus.scene import BUSY_CPU, QUIET_CPU, on, output, python, scene


@scene(alone=True)
def interpreter_lock(stage):
    """One thread's regular expression backtracks on bad input, and holds the lock all the while."""

    def validate(act, text):
        return map(float, output(act.start(*python("validator.py"), text)).split())

    with stage.act() as act:
        worker, _, usual = validate(act, "a" * 24)
    yield act.healthy("interpreter_lock:twin", tids=[int(worker)])

    with stage.act() as act:
        worker, holder, longest = validate(act, "a" * 24 + "!")
    culprit = Culprit("python3", ["lock"], tids=[int(holder)], resource_kinds=["futex"])
    yield act.stalled("interpreter_lock", culprit, Delay(usual, longest, at_least=0.2), tids=[int(worker)])


def _stream(act, seconds, producer_under=(), consumer_pause=0):
    """A producer of 100 records a second, piped to a consumer. Each ends by saying its longest wait."""
    producer = act.start(*producer_under, *python("producer.py"), seconds, stderr=subprocess.PIPE)
    consumer = act.start(*on(QUIET_CPU), *python("consumer.py"), consumer_pause, stdin=producer.stdout)
    producer.stdout.close()
    return producer, consumer


@scene()
def full_pipe(stage):
    """The reader stops reading for 4 s."""
    with stage.act() as act:
        writer, _ = _stream(act, 4)
        usual = float(writer.stderr.read())
    yield act.healthy("full_pipe:twin", pids=[writer.pid])

    with stage.act() as act:
        writer, reader = _stream(act, 7, consumer_pause=4)
        delay = Delay(usual, float(writer.stderr.read()), at_least=3)
    culprit = Culprit("python3", ["pipe"], [reader.pid], resource_kinds=["pipe"])
    yield act.stalled("full_pipe", culprit, delay, pids=[writer.pid])


@scene(alone=True)
def starved_producer(stage):
    """The victim has a CPU to itself, but its producer's is taken."""
    with stage.act() as act:
        _, consumer = _stream(act, 3, on(BUSY_CPU, nice=10))
        usual = float(output(consumer))
    yield act.healthy("starved_producer:twin", pids=[consumer.pid])

    with stage.act() as act:
        _, consumer = _stream(act, 6, on(BUSY_CPU, nice=10))
        time.sleep(2)
        hog = act.hog(BUSY_CPU, nice=-20)
        time.sleep(3)
        hog.kill()
        delay = Delay(usual, float(output(consumer)), at_least=0.2)
    culprit = Culprit("gzip", ["neighbour"], [hog.pid], words=["gzip"])
    yield act.stalled("starved_producer", culprit, delay, pids=[consumer.pid])


@scene(healthy=["woken_once:futex", "woken_once:pipe"], alone=True)
def woken_once(stage):
    """A starved job at last wakes two that had nothing to do: one on a semaphore, and `cat` on a pipe."""
    with stage.act() as act:
        job = act.start(*on(QUIET_CPU), *python("starved_job.py"), BUSY_CPU)
        idler = int(job.stdout.readline())
        cat = act.start(*on(QUIET_CPU), "cat", stdin=job.stdout)
        act.hog(BUSY_CPU)
        cpu_share = float(output(cat))
        assert cpu_share < 0.25, "the job was not starved"
    yield act.healthy("woken_once:futex", pids=[idler])
    yield act.healthy("woken_once:pipe", pids=[cat.pid])
