"""A stall record in words: one sentence, and a line for each step between."""

from collections.abc import Iterable, Sequence

from stallscope.analysis.shared.containers import unit_name
from stallscope.analysis.why import wording
from stallscope.analysis.why.records import Link, Record
from stallscope.common.units import duration
from stallscope.schemas.waits import FOR_CHILDREN, Doing, Resource

_WAITING = (
    *(Doing.LOCKING, Doing.WAITING, Doing.REQUESTING, Doing.WRITING),
    *(Doing.READING, Doing.CONNECTING, Doing.AWAITING),
)
_PLAIN = {
    Doing.COMPUTING: "computing",
    Doing.NAPPING: "sleeping on a timer",
    Doing.IDLE: "idle",
    Doing.PARENTING: "waiting for its child",
    Doing.UNKNOWN: "doing something that was not recorded",
    Doing.DEADLOCKED: "in a deadlock",
    Doing.PROMPT: "answering promptly",
}


def who(link: Link, victim: Link) -> str:
    """By the ids that tell it from the victim."""
    if link.doing == Doing.REMOTE:
        return link.resource or "another host"
    if (link.host, link.pid) == (victim.host, victim.pid) and link.tid:
        return f"{link.comm} (tid {link.tid})"
    ids = f"pid {link.pid or link.tid}" + f", tid {link.tid}" * bool(
        link.pid and link.tid not in (0, link.pid)
    )
    return f"{link.comm or 'a process that has gone'} ({ids})" + f" on {link.host}" * (
        link.host != victim.host
    )


def _both(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def _server(resource: str) -> str:
    return resource.rpartition(" to ")[2] if resource[:1] not in "/@" else resource


def _resource(link: Link) -> str:
    """What follows `on` or `for`."""
    name, to = link.resource, f" to {_server(link.resource)}" * bool(link.resource)
    if link.doing == Doing.REQUESTING:
        return f"a request{to}"
    if link.doing == Doing.CONNECTING:
        return f"a connection{to}"
    if link.doing == Doing.AWAITING:
        return "its child's exit" if link.syscall in FOR_CHILDREN else "a pipe"
    full = "full " * (link.doing == Doing.WRITING)
    if link.resource_kind == Resource.PIPE:
        return f"the {full}{name}"
    if link.resource_kind == Resource.SOCKET:
        return f"the {full}socket {name}" if name else f"a {full}socket"
    if link.resource_kind == Resource.FILE_LOCK:
        return f"the lock {name}" if name else "a file lock"
    if link.resource_kind == Resource.FUTEX:
        return f"a {link.reason or 'mutex'}" if link.doing == Doing.LOCKING else "a futex"
    if link.resource_kind == Resource.KERNEL_LOCK:
        return f"the kernel's {name}"
    return f"a wake-up in {name}" if name else "a wake-up"


def _inside(link: Link) -> str:
    """Where in its own code it was, if that is known."""
    return f" in `{function}`" if (function := link.stack.function()) else ""


def _is_waiting(link: Link) -> bool:
    return link.doing in _WAITING


def _doing(link: Link, cause: Link | None, own: bool) -> str:
    """What follows `was`."""
    by = who(cause, link) if cause else ""
    if _is_waiting(link):
        return f"waiting for {_resource(link)}"
    if link.doing == Doing.STARVED:
        thief = f"its own {by}" if own else f"the neighbour {by}"
        return "waiting for a CPU" + f" behind {thief}" * bool(cause)
    if link.doing == Doing.THROTTLED:
        return f"throttled by the CPU quota of {unit_name(link.cgroup)}"
    if link.doing == Doing.INTERRUPTED:
        return f"held up by the {link.reason.replace('irq ', 'interrupt ', link.reason.startswith('irq'))}"
    if link.doing == Doing.STOPPED:
        if not cause:
            return f"stopped by {link.resource}"
        return (
            f"stopped by the tracer {by}"
            if link.resource == "a tracer"
            else f"stopped by {by} with {link.resource}"
        )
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
    if before and (inside := _inside(end)):
        text = f"{text}{inside}" if end.doing in _PLAIN else f"{inside[1:]}, {text}"
    return text + " while holding the lock" * bool(holds and end.doing == Doing.IDLE)


def state(record: Record) -> str:
    """What follows `was`, of a thread that is not itself the victim."""
    first, *rest = record.waiters
    if not rest:
        return _end(record)
    return f"{_doing(first, None, False)}, and {who(rest[-1], first)} was {_end(record)}"


def _pool(link: Link) -> str:
    return f"a pool of {link.workers} busy workers"


def _lead(record: Record) -> str:
    """What the victim itself waited on."""
    first = record.links[0]
    on = f"on {_resource(first)}" if _is_waiting(first) else ""
    if first.doing == Doing.STOPPED and len(record.waiters) > 1:
        return "while it was stopped by its tracer"
    if record.row["role"] != "server":
        return on
    if first.workers:
        return f"with a request queued for {_pool(first)}"
    # Before it read the request, its sleep may have been only a wait for work.
    return "with a request unread" if first.unread else on or "with a request open"


def predicate(record: Record) -> str:
    """What follows `was stalled for 2s`."""
    return f"{_inside(record.links[0])} {_story(record)}".lstrip()


def _story(record: Record) -> str:
    first, *rest = links = record.waiters
    end, lead = links[-1], _lead(record)
    if not rest and _is_waiting(first):
        return f"{lead}, whose holder is not known"
    if not rest and first.doing == Doing.STOPPED and not lead:
        return f"while it was {_end(record)}"
    if not rest:
        return f"{lead}, while it was {_end(record)}" if lead else _end(record)
    if end.doing == Doing.DEADLOCKED:
        cycle = [
            who(link, first) + _inside(link)
            for link in rest[:-1]
            if (link.host, link.tid) != (first.host, first.tid)
        ]
        among = "in a deadlock with" if end.tid == first.tid else "behind a deadlock of"
        return f"{lead}, {among} {_both(cycle or ['itself'])}"
    if end.doing == Doing.PROMPT:
        return f"{lead}; the time went between the hosts {links[-2].host} and {end.host}"
    between = [_pool(link) if link.workers else who(link, first) for link in rest[:-1]]
    through = f", through {_both(between if len(between) < 3 else [between[0], 'others'])}" if between else ""
    if end.doing == Doing.REMOTE:
        silence = "did not acknowledge it" if end.reason else "has no collector to say why"
        return f"{lead}{through}, and {who(end, first)} {silence}"
    if not between and not end.workers and first.doing != Doing.REQUESTING and lead.startswith("on "):
        return f"{lead}{_link(first)} {who(end, first)}, which was {_end(record)}"
    pool = f", one of {_pool(end)}," if end.workers else ""
    return f"{lead}{through}, because {who(end, first)}{pool} was {_end(record)}"


def _link(link: Link) -> str:
    """What comes between a resource and its holder."""
    if link.resource_kind == Resource.OTHER or link.doing == Doing.PARENTING:
        return " from"
    words = {
        Doing.REQUESTING: "served",
        Doing.CONNECTING: "served",
        Doing.WRITING: "read",
        Doing.READING: "fed",
        Doing.AWAITING: "held up",
    }
    return f", {words.get(Doing(link.doing), 'held')} by"


def steps(record: Record) -> list[str]:
    """Nothing, if the sentence says it all."""
    first, *rest = record.waiters
    if len(rest) < 2 and not any(link.unread or link.doing == Doing.PROMPT for link in rest):
        return []
    lines = []
    for link, following in zip(rest, [*rest[1:], None], strict=True):
        if link.doing in (Doing.DEADLOCKED, Doing.REMOTE):
            break
        before = "had yet to read the request, and " * link.unread
        before = f"was one of {_pool(link)}, and " if link.workers else before
        doing = _doing(link, None, False) + _inside(link) if following else _end(record)
        if following and _is_waiting(link):
            doing += f"{_link(link)} {who(following, first)}"
        lines.append(f"{who(link, first)} {before}was {doing}.")
    return lines


def caption(record: Record, place: int) -> str:
    """What one step was doing, without naming the next."""
    link, before = record.links[place], record.links[place - 1]
    if link.doing == Doing.CAUSING:
        taken = {Resource.DISK: "the disk", Resource.MEMORY: "the memory"}.get(Resource(before.resource_kind))
        if before.doing == Doing.STOPPED:
            return "traced it" if before.resource == "a tracer" else f"stopped it with {before.resource}"
        return f"took {link.percent}% of {taken or 'that CPU'}"
    if link.doing == Doing.REMOTE:
        return "did not acknowledge it" if link.reason else "has no collector to say why"
    holds = place and before.doing in (Doing.LOCKING, Doing.WAITING) and link.doing == Doing.IDLE
    pool = f", in {_pool(link)}" * bool(link.workers)
    return _doing(link, None, False) + " while holding the lock" * bool(holds and record.stalled) + pool


def subject(record: Record) -> str:
    return wording.subject([record.row])


def how_long(records: Sequence[Record]) -> str:
    """Of one thread's stalls, the worst first."""
    worst = records[0]
    ns = duration(worst.row["lost_ns"]) + " so far" * bool(worst.row["ongoing"])
    if len(records) > 1:
        return f"{'twice' if len(records) == 2 else f'{len(records):,} times'}, for up to {ns},"
    is_episode = worst.row["waits"] > 1 and len(worst.waiters) > 1
    return f"for {ns}" + f" in {worst.row['waits']:,} waits" * is_episode


def doubt(record: Record) -> str:
    """Of a record that is no stall for certain."""
    links, row = record.waiters, record.row
    first, end, ns = links[0], links[-1], duration(row["lost_ns"]) + " so far" * bool(row["ongoing"])
    if row["role"]:
        usual = f", against a usual {duration(row['usual_ns'])}" if row["usual_ns"] else ""
        if end.doing == Doing.REMOTE or (end is first and row["role"] == "client"):
            meanwhile = f"It went to {_server(first.resource) or 'a socket'}, of which no more is known"
        else:
            meanwhile = f"{'It' if end is first else who(end, first)} was {_end(record)}"
        maybe = (
            "a long poll or a hidden wait"
            if end.doing != Doing.ASLEEP
            else "a lock whose holder does not show"
        )
        return f"had a request open for {ns}{_inside(first)}{usual}. {meanwhile}, so it may be {maybe}"
    if first.doing == Doing.STOPPED:
        return f"was {_end(record)} for {ns}, but may have had no work to do"
    woken = f" until {who(end, first)} woke it" if end is not first else ", and nobody has woken it"
    return f"slept in {first.syscall} for {ns}{woken}, which may be idleness or a hidden wait"
