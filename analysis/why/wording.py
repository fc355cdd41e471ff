"""Causes and chains in words."""

from collections.abc import Sequence

from stallscope.analysis.shared.containers import unit_name
from stallscope.analysis.shared.result import Row
from stallscope.analysis.why.blame import Blame, Chain, Step
from stallscope.schemas.services import service_of


def thread_count(threads: Sequence[Row]) -> int:
    """From rollups, a row stands for all the threads of its name."""
    return sum(row.get("thread_count", 1) for row in threads)


def subject(threads: Sequence[Row]) -> str:
    hosts = {row["host"] for row in threads}
    where = f"on {threads[0]['host']}" if len(hosts) == 1 else f"on {len(hosts):,} hosts"
    count = thread_count(threads)
    if count == 1 and threads[0]["tid"]:
        return f"{threads[0]['comm']} (tid {threads[0]['tid']}) {where}"
    leader = max(threads, key=lambda row: (row["tid"] == row["pid"], row["ran"]))
    if leader["pid"] and len({(row["host"], row["pid"]) for row in threads}) == 1:
        return f"{leader['comm']} (pid {leader['pid']}, {count:,} threads) {where}"
    others = "" if len({row["comm"] for row in threads}) == 1 else " and others"
    return f"{leader['comm']}{others} ({count:,} threads) {where}"


def doing(cause: Blame, one_thread: bool = True) -> str:
    """What follows an amount of time: `1.2s waiting for a CPU behind ...`."""
    if cause.because:
        return f"unable to send on the RDS connection {cause.resource}, because {cause.because}"
    if cause.resource_kind == "disk":
        by = _named(cause) if cause.kind == "task" else ""
        return on_disk(cause.name, cause.resource, by, cause.percent)
    if cause.resource_kind == "memory":
        return for_memory(cause.resource)
    if cause.kind in ("task", "other"):
        whose = "its" if one_thread else "the process's"
        if cause.own:
            named = "" if cause.kind == "other" else f" ({cause.name})"
            return f"waiting for a CPU behind {whose} own threads{named}"
        return (
            f"waiting for a CPU behind {'many small neighbours' if cause.kind == 'other' else _task(cause)}"
        )
    return {
        "run": "running",
        "irq": f"held up by the interrupt {cause.name}",
        "softirq": f"held up by the softirq {cause.name}",
        "throttled": f"throttled by the CPU quota of {unit_name(cause.name)}",
        "blocked": f"blocked ({cause.name})",
        "sleep": f"asleep in {cause.name}",
        "work": f"behind the work item {cause.name}",
        "rds": f"unable to send on the RDS connection {cause.name}",
        "steal": "on a virtual CPU that the hypervisor had taken away (steal, estimated)",
        "wakeup": "waiting for an idle CPU to wake",
        "unknown": "with no record",
    }[cause.kind]


def on_disk(reason: str, disk: str, filler: str, percent: int) -> str:
    if filler:
        return f"waiting for the disk {disk}, {percent}% of it taken by {filler}"
    return f"blocked ({reason})" + f" on the disk {disk}, where the device itself was slow" * bool(disk)


def for_memory(resource: str) -> str:
    return f"waiting for memory ({resource})"


def _named(cause: Blame) -> str:
    unit = service_of(unit_name(cause.cgroup or ""))
    pid = f"pid {cause.pid}" if cause.pid else ""
    about = ", ".join(filter(None, [pid, unit]))
    return cause.name + f" ({about})" * bool(about)


def _task(cause: Blame) -> str:
    return f"the {'real-time ' * cause.real_time}neighbour {_named(cause)}"


def story(chain: Chain, cause: Blame) -> str:
    """`asleep in futex until holder (tid 7) woke it, which was waiting for a CPU behind ...`."""
    if len(chain) > 1 and chain[-1].state in ("irq", "softirq"):
        waker = "interrupt" if chain[-1].state == "irq" else "softirq"
        return f"{story(chain[:-1], cause)} until the {waker} {chain[-1].comm} woke it"
    if len(chain) <= 1:
        return doing(cause)
    return f"{waiting(chain[0])} for {_waker(chain[1])}, which was {story(chain[1:], cause)}"


def waiting(step: Step) -> str:
    state = "blocked" if step.state == "blocked" else "asleep"
    return f"{state} in {step.syscall}" if step.syscall else state


def _waker(step: Step) -> str:
    thread = step.comm if step.tid is None else f"{step.comm} (tid {step.tid})"
    return f"the work item {step.work} in {thread}" if step.work else thread
