"""The replay's second half: adds up the stays that it has decided on, one millisecond at a time."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from stallscope.collector.core.events import LAYER_SHIFT, Kind
from tests.collector.core.script import ScriptedHost


@dataclass(eq=False)
class Stay:
    """A thread's time in one state. A run is also its CPU's stay, and an idle CPU's has no thread."""

    state: str
    start: int
    cpu: int | None = None
    thread: "Thread | None" = None
    group: int = 0
    seen_to_begin: bool = False
    seen_to_end: bool = False
    moves: list = field(default_factory=list)  # of a wait: when it left a CPU, and which

    def cpu_at(self, now):
        return next((cpu for left, cpu in self.moves if now < left), self.cpu)


@dataclass(eq=False)
class Thread:
    tid: int
    stays: list  # the last is open, and the first was open when its time was last settled
    settled: int
    name: str = ""
    birth: int = 0
    left_cpu: int | None = None
    reported: bool = False  # whether a switch or a census has ever said how it left a CPU
    switches: int | None = None  # the kernel's count at the last census, unless a switch was reported since
    doubted: bool = False
    figures: Counter = field(default_factory=Counter)  # of this window

    @property
    def stay(self):
        return self.stays[-1]


@dataclass
class Interrupt:
    source: int
    start: int
    end: int | None = None


class Ledger:
    """The results are `threads`, by window, tid and name; `cpus`, by window and CPU; and `losses`."""

    def __init__(self, window_ms):
        self.threads, self.cpus, self.losses = defaultdict(Counter), defaultdict(Counter), Counter()
        self.window_ms, self.position = window_ms, 0
        self._interrupts, self._throttled = defaultdict(list), set()

    @property
    def window(self):
        return self.position // self.window_ms

    def count(self, loss, probe="sched"):
        self.losses[self.window, probe, loss] += 1

    def forget_interrupts(self, cpu):
        self._interrupts[cpu] = []

    def forget_throttles(self, cpu):
        self._throttled = {queue for queue in self._throttled if queue[0] != cpu}

    def settle_cpus(self, holders, events, cut):
        """Returns, by CPU and ms, its stay and its innermost interrupt; and by ms, the throttled queues."""
        by_cpu, by_time, on_cpu = defaultdict(list), defaultdict(list), {}
        for event in events:
            by_cpu[event.cpu].append(event)
            by_time[event.time].append(event)
            self.cpus[self.window, event.cpu]["switches"] += event.kind == Kind.SWITCH
        for now in range(self.position, cut):
            for event in (event for event in by_time[now] if event.kind == Kind.THROTTLE):
                queue = {(event.arg, event.group)}
                self._throttled = self._throttled | queue if event.flags else self._throttled - queue
            on_cpu["throttled", now] = self._throttled
        for cpu in {*holders, *by_cpu, *self._interrupts}:
            stays, interrupts = holders[cpu], self._pair_interrupts(cpu, holders[cpu], by_cpu[cpu], cut)
            for stay, start, end in _spans(stays, self.position, cut):
                for now in range(start, end):
                    inside = [
                        i.source for i in interrupts if i.start <= now and (i.end is None or now < i.end)
                    ]
                    on_cpu[cpu, now] = stay, inside and ScriptedHost().interrupt_name(max(inside))
                    if inside:
                        self.cpus[self.window, cpu]["irq"] += 1
                    elif stay.state == "run":
                        self.cpus[self.window, cpu]["task" if stay.thread else "idle"] += 1
            holders[cpu] = stays[-1:]
        return on_cpu

    def _pair_interrupts(self, cpu, stays, events, cut):
        """One ends at its exit, or when the CPU changes hands. Any other event of its layer voids it."""
        marks = [event for event in events if event.kind in (Kind.IRQ_ENTER, Kind.IRQ_EXIT)]
        begun = [(interrupt, marks) for interrupt in self._interrupts[cpu]]
        begun += [
            (Interrupt(e.ref, e.time), marks[n + 1 :])
            for n, e in enumerate(marks)
            if e.kind == Kind.IRQ_ENTER
        ]
        sound = []
        for interrupt, later in begun:
            interrupt.start = max(interrupt.start, self.position)
            following = next(
                (event for event in later if event.ref >> LAYER_SHIFT == interrupt.source >> LAYER_SHIFT),
                None,
            )
            end = following.time if following else cut
            changes = [stay.start for stay in stays if interrupt.start < stay.start < end]
            handled = bool(changes)
            if changes:
                interrupt.end = changes[0]
            elif following and (following.kind, following.ref) == (Kind.IRQ_EXIT, interrupt.source):
                interrupt.end, handled = end, following.flags
            elif following:
                self.count("unreported", "irq")
                continue
            self.cpus[self.window, cpu]["handled", ScriptedHost().interrupt_name(interrupt.source)] += handled
            sound.append(interrupt)
        self._interrupts[cpu] = [interrupt for interrupt in sound if interrupt.end is None]
        return sound

    def settle_thread(self, thread, on_cpu, cut):
        figures = thread.figures
        for stay, start, end in _spans(thread.stays, thread.settled, cut):
            for now in range(start, end):
                self._charge(figures, stay, now, on_cpu)
            if stay.state in ("wait", "blocked"):
                figures["longest", stay.state] = max(figures["longest", stay.state], end - stay.start)
            if stay.state in ("run", "wait") and stay.seen_to_begin and stay.seen_to_end:
                figures["on_cpu" if stay.state == "run" else "waits", end - stay.start] += 1
            if stay.state == "run" and stay.seen_to_begin and thread.left_cpu is not None:
                figures["off_cpu", stay.start - thread.left_cpu] += 1
            if stay.state in ("run", "unknown"):
                thread.left_cpu = end if stay.state == "run" and stay.seen_to_end else None
        thread.stays, thread.settled = thread.stays[-1:], cut

    def _charge(self, figures, stay, now, on_cpu):
        if stay.state in ("unseen", "dead"):
            return
        cpu = stay.cpu_at(now)
        held, interrupt = on_cpu.get((cpu, now), (Stay("unknown", now), None))
        if stay.state == "run" and interrupt:
            figures["irq"] += 1
            figures["thief", interrupt] += 1
            return
        figures[stay.state] += 1
        if stay.state != "wait":
            return
        if cpu is not None:
            self.cpus[self.window, cpu]["wait"] += 1
        if (cpu, stay.group) in on_cpu["throttled", now]:
            figures["thief", "throttled"] += 1
        elif interrupt or held.state == "unknown":
            figures["thief", interrupt or "unknown"] += 1
        else:
            figures["thief", held.thread or "wakeup"] += 1

    def close_window(self, threads):
        """Threads go by the names that they have now."""
        for thread in (thread for thread in threads if thread.stay.state != "unseen"):
            row = self.threads[self.window, thread.tid, thread.name]
            for figure, value in thread.figures.items():
                if isinstance(figure[1], Thread):
                    figure = "thief", figure[1].name
                row[figure] = max(row[figure], value) if figure[0] == "longest" else row[figure] + value
        for thread in threads:
            thread.figures = Counter()


def _spans(stays, start, end):
    """Each stay, with the part of the time from start to end that it lasts."""
    edges = [start, *(stay.start for stay in stays[1:]), end]
    return zip(stays, edges[:-1], edges[1:], strict=True)
