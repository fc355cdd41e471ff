"""The definitions of docs/accounting.md, carried out the slow way: one millisecond at a time."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from stallscope.collector.events import PAYLOAD, Kind, TaskState
from tests.accounting.script import MS, ScriptedHost


@dataclass
class Thread:
    name: str = ""
    state: str = "new"
    cpu: int = 0
    group: int = 0
    since: int = 0
    left: int | None = None


@dataclass
class Replay:
    """Keys start with a thread's name and a window's number."""

    window_ms: int
    parts: Counter = field(default_factory=Counter)
    thefts: Counter = field(default_factory=Counter)
    counts: Counter = field(default_factory=Counter)
    longest_wait: Counter = field(default_factory=Counter)
    stays: Counter = field(default_factory=Counter)  # by name, histogram and length
    handled: Counter = field(default_factory=Counter)  # by CPU and interrupt

    def run(self, events, end):
        self.threads, self.holders, self.stacks, self.throttled = {}, {}, defaultdict(list), set()
        by_time = defaultdict(list)
        for event, payload in zip(events, events.view(PAYLOAD), strict=True):
            by_time[event["time"] // MS].append((event, payload))
        for now in range(end):
            for event, payload in by_time[now]:
                self.apply(now, event, payload)
            for thread in self.threads.values():
                self.charge(now, thread)
        return self

    def apply(self, now, event, payload):
        kind, cpu, thread = event["kind"], int(event["cpu"]), self.threads.get(event["tid"])
        if kind == Kind.IDENTITY:
            self.threads[event["tid"]] = Thread()
        elif kind == Kind.NAME:
            thread.name = payload["text"].decode()
        elif kind == Kind.WAKEUP and thread.state not in ("run", "wait"):
            thread.state, thread.cpu, thread.group, thread.since = "wait", event["arg"], event["group"], now
        elif kind == Kind.MIGRATE:
            thread.cpu = event["arg"]
            self.counts[thread.name, now // self.window_ms, "migrations"] += 1
        elif kind == Kind.SWITCH:
            self.switch(now, cpu, event, thread, self.threads.get(event["other"]))
        elif kind == Kind.IRQ_ENTER:
            self.stacks[cpu].append(ScriptedHost().interrupt_name(int(event["ref"])))
        elif kind == Kind.IRQ_EXIT:
            self.handled[cpu, self.stacks[cpu].pop()] += int(event["flags"])
        elif kind == Kind.THROTTLE:
            (self.throttled.add if event["flags"] else self.throttled.discard)((event["arg"], event["group"]))

    def switch(self, now, cpu, event, leaves, follows):
        if leaves:
            self.stays[leaves.name, "on_cpu", now - leaves.since] += 1
            self.counts[leaves.name, now // self.window_ms, "switches"] += 1
            leaves.state = {TaskState.R: "wait", TaskState.D: "blocked"}.get(event["flags"], "sleep")
            leaves.group, leaves.since, leaves.left = event["group"], now, now
            if event["flags"] == TaskState.X:
                del self.threads[event["tid"]]
        if follows:
            self.stays[follows.name, "waits", now - follows.since] += 1
            key = follows.name, now // self.window_ms
            self.longest_wait[key] = max(self.longest_wait[key], (now - follows.since) * MS)
            if follows.left is not None:
                self.stays[follows.name, "off_cpu", now - follows.left] += 1
            follows.state, follows.cpu, follows.since = "run", cpu, now
        self.holders[cpu] = follows

    def charge(self, now, thread):
        key, stack, holder = (
            (thread.name, now // self.window_ms),
            self.stacks[thread.cpu],
            self.holders.get(thread.cpu),
        )
        if thread.state == "run" and stack:
            self.parts[*key, "irq"] += MS
            self.thefts[*key, stack[-1]] += MS
            return
        self.parts[*key, thread.state] += MS
        if thread.state == "wait":
            self.longest_wait[key] = max(self.longest_wait[key], (now + 1 - thread.since) * MS)
            if (thread.cpu, thread.group) in self.throttled:
                self.thefts[*key, "throttled"] += MS
            else:
                self.thefts[*key, stack[-1] if stack else holder.name if holder else "wakeup"] += MS
