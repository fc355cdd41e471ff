"""What to try next, for each sort of culprit."""

from stallscope.analysis.why.blame import Blame
from stallscope.schemas.waits import Doing

_BY_RELATION = {
    "neighbour": "Move {name} to other CPUs, lower its priority, or give it a CPU limit.",
    "own": "Run fewer threads at once, or give them more CPUs.",
    "quota": "Raise the cgroup's CPU limit (cpu.max).",
    "steal": "Look at the physical host: it gave this one less CPU time than it wanted.",
    "interrupt": "Move that interrupt to other CPUs; `stallscope irqs` shows where it runs.",
    "blocked": "`stallscope stacks` shows where in the kernel it blocked.",
    "work": "`stallscope workqueues` shows what the workers were doing.",
    "rds": "`stallscope rds` shows the connection's send path.",
    "lock": "Have {name} hold the lock for less time, and not while it sleeps or waits for others.",
    "peer": "Look at what {name} does for such a request; the view `request_time` has its latency.",
    "pipe": "Find why {name} was not keeping up with the pipe.",
    "disk": "Limit the I/O of {name} (io.max), or move it to another disk; `disk_time` has the shares.",
    "memory": "Give it more memory, raise the cgroup's limit, or limit whoever uses the most.",
    "stopped": "Let it go on (SIGCONT, detach or thaw), and find why it was stopped.",
    "deadlock": "End one of them, and have all take those locks in one order.",
    "pool": "Give the pool more workers, or shorten what they wait for.",
}
_BY_KIND = {
    "network": "Look at the network between those hosts, for loss and delay.",
    "remote": "Run a collector on that host, or look at it and the network to it.",
}


def advice(cause: Blame, doing: str = "") -> str | None:
    """`doing` is what the end of its chain did, if that is known."""
    if cause.because and cause.relation == "peer":
        return (
            f"Find why {cause.name} was not reading its messages: `stallscope why` on {cause.host} may say."
        )
    if cause.kind == "blocked" and cause.resource_kind == "disk":
        return "Look at the device; the view `disk_time` has its latency."
    if cause.own and doing and doing != Doing.STARVED:
        return _BY_RELATION["peer"].format(name=cause.name)
    if cause.kind != "task" and cause.relation in ("lock", "pipe", "peer") and cause.kind not in _BY_KIND:
        return "Ask again once it has ended, when its waker is known."
    text = _BY_KIND.get(cause.kind) or _BY_RELATION.get(cause.relation)
    return text and text.format(name=cause.name)
