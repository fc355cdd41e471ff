"""A stall record in words: one sentence, and a line for each step between."""

from collections.abc import Sequence

from stallscope.analysis.why import wording
from stallscope.analysis.why.records import Link, Record
from stallscope.common.text import listed
from stallscope.common.units import duration
from stallscope.schemas.services import unit_of
from stallscope.schemas.waits import Doing, Resource

_PLAIN = {
    Doing.COMPUTING: "computing",
    Doing.NAPPING: "sleeping on a timer",
    Doing.IDLE: "idle",
    Doing.PARENTING: "waiting for its child",
    Doing.UNKNOWN: "doing something that was not recorded",
    Doing.DEADLOCKED: "in a deadlock",
    Doing.PROMPT: "answering promptly",
}


def who(link: Link, host: str) -> str:
    """By its pid, and its tid too if it is not its process's first thread."""
    if link.doing == Doing.REMOTE:
        return link.resource or "another host"
    ids = f"pid {link.pid or link.tid}" if link.tid in (0, link.pid) else f"tid {link.tid}"
    if link.pid and link.tid not in (0, link.pid):
        ids = f"pid {link.pid}, {ids}"
    return f"{link.comm or 'a process that has gone'} ({ids})" + f" on {link.host}" * (link.host != host)


def _server(resource: str) -> str:
    return resource.rpartition(" to ")[2] if resource[:1] not in "/@" else resource


def _resource(link: Link) -> str:
    """What follows `on` or `for`."""
    name, to = link.resource, f" to {_server(link.resource)}" * bool(link.resource)
    if link.doing == Doing.REQUESTING:
        return f"a request{to}"
    if link.doing == Doing.CONNECTING:
        return f"a connection{to}"
    full = "full " * (link.doing == Doing.WRITING)
    if link.resource_kind == Resource.PIPE:
        return f"the {full}{name}"
    if link.resource_kind == Resource.SOCKET:
        return f"the {full}socket {name}" if name else f"a {full}socket"
    if link.resource_kind == Resource.FILE_LOCK:
        return f"the lock {name}" if name else "a file lock"
    if link.resource_kind == Resource.FUTEX:
        return "a mutex" if link.doing == Doing.LOCKING else "a futex"
    if link.resource_kind == Resource.KERNEL_LOCK:
        return f"the kernel's {name}"
    return f"a wake-up in {name}" if name else "a wake-up"


def _is_waiting(link: Link) -> bool:
    return link.doing in (
        Doing.LOCKING,
        Doing.WAITING,
        Doing.REQUESTING,
        Doing.WRITING,
        Doing.READING,
        Doing.CONNECTING,
    )


def _doing(link: Link, cause: Link | None, own: bool) -> str:
    """What follows `was`."""
    by = who(cause, link.host) if cause else ""
    if _is_waiting(link):
        return f"waiting for {_resource(link)}"
    if link.doing == Doing.STARVED:
        thief = f"its own {by}" if own else f"the neighbour {by}"
        return "waiting for a CPU" + f" behind {thief}" * bool(cause)
    if link.doing == Doing.THROTTLED:
        return f"throttled by the CPU quota of {unit_of(link.cgroup)}"
    if link.doing == Doing.INTERRUPTED:
        return f"held up by the {link.reason.replace('irq ', 'interrupt ', link.reason.startswith('irq'))}"
    if link.doing == Doing.STOPPED:
        return f"stopped by {by} with {link.resource}" if cause else f"stopped by {link.resource}"
    if link.resource_kind == Resource.DISK:
        return wording.on_disk(link.reason, link.resource, by, cause.percent if cause else 0)
    if link.resource_kind == Resource.MEMORY:
        return wording.for_memory(link.resource) + f", which {by} pressed most" * bool(cause)
    if link.doing == Doing.BLOCKED:
        return f"blocked ({link.resource})"
    if link.doing == Doing.ASLEEP:
        return f"asleep in {link.syscall}" if link.syscall else "in many short sleeps"
    return _PLAIN[Doing(link.doing)]


def _end(record: Record) -> str:
    """What the last that waited was doing."""
    *before, end = record.waiters
    cause = record.links[-1] if record.links[-1].doing == Doing.CAUSING else None
    text = _doing(end, cause, record.cause.own)
    holds = before and before[-1].doing in (Doing.LOCKING, Doing.WAITING) and record.stalled
    return text + " while holding the lock" * bool(holds and end.doing == Doing.IDLE)


def _pool(link: Link) -> str:
    return f"a pool of {link.workers} busy workers"


def _is_plain_request(link: Link) -> bool:
    return link.doing == Doing.REQUESTING


def predicate(record: Record) -> str:
    """What follows `was stalled for 2s`."""
    first, *rest = links = record.waiters
    end, host = links[-1], first.host
    lead = f"on {_resource(first)}" if _is_waiting(first) else ""
    if record.row["role"] == "server":
        state = f"queued for {_pool(first)}" if first.workers else "unread" if first.unread else "open"
        lead = f"with a request {state}" + (f", {lead}" if lead and not rest else "")
        if not rest:
            return lead if _is_waiting(first) else f"{lead}, while it was {_end(record)}"
        if not _is_plain_request(first):
            lead += f", on {_resource(first)}"
    elif not rest:
        return f"{lead}, whose holder is not known" if lead else _end(record)
    if end.doing == Doing.DEADLOCKED:
        cycle = dict.fromkeys(who(link, host) for link in rest if link.tid != first.tid or link.host != host)
        return f"{lead}, in a deadlock with {listed(cycle, 4)}"
    if end.doing == Doing.REMOTE:
        through = f", through {listed([who(link, host) for link in rest[:-1]], 3)}" * (len(rest) > 1)
        silence = "did not acknowledge it" if end.reason else "has no collector to say why"
        return f"{lead}{through}, and {who(end, host)} {silence}"
    if end.doing == Doing.PROMPT:
        return f"{lead}; the time went between the hosts {links[-2].host} and {end.host}"
    if len(rest) == 1 and not end.workers and first.doing != Doing.REQUESTING:
        role = {Doing.WRITING: "read by", Doing.READING: "fed by", Doing.CONNECTING: "of"}.get(
            Doing(first.doing)
        )
        return f"{lead}, {role or 'held by'} {who(end, host)}, which was {_end(record)}"
    between = [_pool(link) if link.workers else who(link, host) for link in rest[:-1]]
    through = f", through {listed(between, 3)}" if between else ""
    pool = f", one of {_pool(end)}," if end.workers else ""
    return f"{lead}{through}, because {who(end, host)}{pool} was {_end(record)}"


def steps(record: Record) -> list[str]:
    """Nothing, if the sentence says it all."""
    links, host = record.waiters, record.row["host"]
    if len(links) <= 2 and not (len(links) == 2 and (links[1].unread or links[1].doing == Doing.PROMPT)):
        return []
    lines = []
    for link, following in zip(links[1:], [*links[2:], None], strict=True):
        if link.doing in (Doing.DEADLOCKED, Doing.REMOTE):
            break
        before = "had yet to read the request, and " * link.unread
        before = f"was one of {_pool(link)}, and " if link.workers else before
        if following and _is_waiting(link):
            held = {Doing.LOCKING: "held by", Doing.REQUESTING: "served by"}.get(
                Doing(link.doing), "ended by"
            )
            doing = f"waiting for {_resource(link)}, {held} {who(following, host)}"
        else:
            doing = _doing(link, None, False) if following else _end(record)
        lines.append(f"{who(link, host)} {before}was {doing}.")
    return lines


def subject(record: Record) -> str:
    return wording.subject([record.row])


def how_long(records: Sequence[Record]) -> str:
    """Of one thread's stalls, the worst first."""
    worst = records[0]
    ns = duration(worst.row["lost_ns"]) + " so far" * bool(worst.row["ongoing"])
    return f"for {ns}" if len(records) == 1 else f"{len(records):,} times, for up to {ns},"


def doubt(record: Record) -> str:
    """Of a record that is no stall for certain."""
    links, host, row = record.waiters, record.row["host"], record.row
    first, end, ns = links[0], links[-1], duration(row["lost_ns"]) + " so far" * bool(row["ongoing"])
    if row["role"]:
        usual = f", against a usual {duration(row['usual_ns'])}" if row["usual_ns"] else ""
        if end.doing == Doing.REMOTE or (end is first and row["role"] == "client"):
            meanwhile = f"It went to {_server(first.resource) or 'a socket'}, of which no more is known"
        else:
            meanwhile = f"{'It' if end is first else who(end, host)} was {_end(record)}"
        return f"had a request open for {ns}{usual}. {meanwhile}, so it may be a long poll or a hidden wait"
    if first.doing == Doing.STOPPED:
        return f"was {_end(record)} for {ns}, but may have had no work to do"
    woken = f" until {who(end, host)} woke it" if end is not first else ", and nobody has woken it"
    return f"slept in {first.syscall} for {ns}{woken}, which may be idleness or a hidden wait"
