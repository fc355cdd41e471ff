"""The rules of docs/accounting.md, carried out the slow way: event by event, then millisecond by millisecond.

`Replay` takes the calls that the real `Accountant` takes, and shares no code with it. Its times are whole ms.
It leaves out execs, ksoftirqd, folding and the kinds of event that only imports have.
"""

from collections import defaultdict

from stallscope.collector.core.events import PAYLOAD, Flag, Kind, TaskState
from tests.collector.core.ledger import Ledger, Stay, Thread
from tests.collector.core.script import MS

GRACE_MS = 20
STATE_AFTER = defaultdict(lambda: "sleep", {TaskState.R: "wait", TaskState.D: "blocked", TaskState.X: "dead"})


class Event:
    def __init__(self, record, payload):
        for name in record.dtype.names:
            setattr(self, name, int(record[name]))
        self.time //= MS
        self.text, self.birth = bytes(payload["text"]), int(payload["words"][1])
        self.until = int(payload["wide"][0]) // MS
        self.is_census = self.kind == Kind.FOUND or (self.kind, self.flags) == (Kind.RUNNING, Flag.IF_UNKNOWN)
        # Filled in later: what `tid` and `other` mean, whose tid it takes, and the run it begins.
        self.thread = self.entrant = self.replaces = self.run = None


class Replay:
    """Decides what each CPU and thread did. The results are in its `ledger`."""

    def __init__(self, window_ms):
        self.ledger = Ledger(window_ms)
        self._events, self._gaps, self._checks, self._used_check, self._is_live = [], [], [], None, False
        self._by_tid, self._in_window = {}, []
        self._holders = defaultdict(lambda: [Stay("unknown", 0)])  # by CPU, as a thread's `stays`

    # The seam

    def feed(self, events):
        for event in map(Event, events, events.view(PAYLOAD)):
            if event.kind == Kind.CHECK:
                self._checks.append(event)
                self._is_live = True
            elif event.time < self.ledger.position:
                self.ledger.count("late")
            else:
                self._events.append(event)
        self._events.sort(key=lambda event: event.time)

    def lose(self, cpu, start, end):
        self._gaps.append((cpu, start // MS, end // MS))

    def advance(self, watermark):
        """As the real one does when asked to go all the way."""
        self._cut_up_to(watermark // MS, last=False)

    def finish(self, end):
        self._cut_up_to(end // MS, last=True)

    def _cut_up_to(self, end, last):
        """Time is cut there, at the edges of windows and gaps, and at a check that no cut has used."""
        while self.ledger.position < end:
            window_end = (self.ledger.window + 1) * self.ledger.window_ms
            unused = [check.time for check in self._checks if check is not self._used_check]
            cut = min(t for t in (end, window_end, *self._gap_edges(), *unused) if t > self.ledger.position)
            self._account(cut, closes=cut == window_end or (last and cut == end))

    # One slice

    def _gap_edges(self):
        return [edge for _, start, end in self._gaps for edge in (start, end) if edge > self.ledger.position]

    def _account(self, cut, closes):
        events = [event for event in self._events if event.time < cut]
        self._events = self._events[len(events) :]
        blind = {cpu for cpu, start, end in self._gaps if start <= self.ledger.position < end}
        events = [event for event in events if not self._shed(event, blind)]
        eventful = {thread for thread in self._in_window if thread.stay.state != "sleep"}
        for event in events:
            self._identify(event)
        for event in events:
            self._follow_cpu(event)
        self._look_ahead()
        for event in events:
            eventful |= self._follow_threads(event, bool(blind))
        self._check(cut)

        gap_begins = [cpu for cpu, start, _ in self._gaps if start == cut]
        on_cpu = self.ledger.settle_cpus(self._holders, events, cut)
        for thread in self._in_window:
            # A sleep is settled as late as it can be.
            if thread in eventful or closes or gap_begins:
                self.ledger.settle_thread(thread, on_cpu, cut)
        for cpu in gap_begins:
            self._go_blind(cpu, cut)
        for cpu in (cpu for cpu, start, end in self._gaps if cut in (start, end)):
            self.ledger.forget_throttles(cpu)
        if closes:
            self.ledger.close_window(self._in_window)
            self._in_window = [thread for thread in self._in_window if thread.stay.state != "dead"]
        self.ledger.position = cut

    def _shed(self, event, blind):
        """Of a CPU inside its gap, only who is who is kept."""
        if event.cpu not in blind or event.kind in (Kind.IDENTITY, Kind.NAME):
            return False
        if event.kind not in (Kind.FOUND, Kind.RUNNING):
            self.ledger.count("shed")
        return True

    def _go_blind(self, cpu, now):
        for thread in self._in_window:
            stay = thread.stay
            if stay.state not in ("unseen", "dead") and (stay.state != "run" or stay.cpu == cpu):
                thread.stays = [Stay("unknown", now)]
        self._holders[cpu] = [Stay("unknown", now)]
        self.ledger.forget_interrupts(cpu)

    # Who is who

    def _identify(self, event):
        known = self._by_tid.get(event.tid)
        if event.kind == Kind.IDENTITY and known:
            is_another = event.birth != known.birth if known.birth else event.flags & Flag.NEW
            event.replaces = self._by_tid.pop(event.tid) if is_another else None
        event.thread = self._thread(event.tid)
        if event.kind in (Kind.SWITCH, Kind.RUNNING):
            event.entrant = self._thread(event.other)
        if event.kind == Kind.IDENTITY:
            event.thread.birth = event.birth
        elif event.kind == Kind.NAME:
            event.thread.name = event.text.decode()
        elif event.kind == Kind.SWITCH and event.flags == TaskState.X:
            del self._by_tid[event.tid]

    def _thread(self, tid):
        if tid and tid not in self._by_tid:
            self._by_tid[tid] = Thread(tid, [Stay("unseen", self.ledger.position)], self.ledger.position)
            self._in_window.append(self._by_tid[tid])
        return self._by_tid.get(tid)

    # Who held each CPU

    def _follow_cpu(self, event):
        if event.kind not in (Kind.SWITCH, Kind.RUNNING):
            return
        held = self._holders[event.cpu][-1]
        if event.kind == Kind.SWITCH:
            self._disbelieve(held, unless=held.thread is event.thread)
        elif held.state != "unknown" and (held.thread is event.entrant or event.is_census):
            return
        else:
            self._disbelieve(held)
        event.run = Stay("run", event.time, event.cpu, event.entrant, seen_to_begin=event.kind == Kind.SWITCH)
        self._holders[event.cpu].append(event.run)

    def _look_ahead(self):
        """Each CPU's next event, if it has been fed and no gap's edge comes first, must agree."""
        until, seen = min(self._gap_edges(), default=float("inf")), set()
        for event in self._events:
            tells = event.kind == Kind.SWITCH or (event.kind == Kind.RUNNING and not event.is_census)
            if tells and event.time < until and event.cpu not in seen:
                seen.add(event.cpu)
                held = self._holders[event.cpu][-1]
                tid = event.tid if event.kind == Kind.SWITCH else event.other
                self._disbelieve(held, unless=tid == (held.thread.tid if held.thread else 0))

    def _disbelieve(self, stay, unless=False, counted=True):
        """What is not yet settled of the stay becomes unknown."""
        if not unless and stay.state not in ("unknown", "unseen"):
            if counted or stay.state == "run":
                self.ledger.count("unreported")
            stay.state = "unknown"

    # What each thread did

    def _follow_threads(self, event, blind):
        """Returns the threads that the event concerns."""

        def begin(thread, state, cpu, **details):
            # A CPU in a gap may have woken or pulled any thread that is off the others.
            state = "unknown" if blind and state != "dead" else state
            thread.stays.append(Stay(state, event.time, cpu, group=event.group, **details))

        thread, stay = event.thread, event.thread and event.thread.stay
        if event.replaces:
            self._disbelieve(event.replaces.stay)
            begin(event.replaces, "dead", None)
        if not thread or event.kind in (Kind.IDENTITY, Kind.NAME) or self._is_ignored(event):
            thread = None
        elif event.kind == Kind.SWITCH:
            # Unless it ran elsewhere, this CPU's stay was wrong too, and that has been counted.
            self._disbelieve(stay, unless=(stay.state, stay.cpu) == ("run", event.cpu), counted=False)
            stay.seen_to_end = True
            thread.figures["switches"] += 1
            thread.figures["preemptions"] += event.flags == TaskState.R
            begin(thread, STATE_AFTER[event.flags], event.cpu, seen_to_begin=True)
        elif event.kind == Kind.WAKEUP and stay.state not in ("run", "wait"):
            begin(thread, "wait", event.arg, seen_to_begin=True)
        elif event.kind == Kind.FOUND and stay.state in ("unknown", "unseen"):
            begin(thread, STATE_AFTER[event.flags], event.cpu)
        elif event.kind == Kind.MIGRATE:
            thread.figures["migrations"] += 1
            if stay.state == "wait":
                stay.moves.append((event.time, stay.cpu))
                stay.cpu = event.arg

        entrant = event.run and event.entrant
        if entrant:
            stay, switched = entrant.stay, event.kind == Kind.SWITCH
            is_unheard_of = self._is_live and not (entrant.birth or entrant.reported)
            is_doubtful = is_unheard_of and event.time - stay.start > GRACE_MS
            fits = switched and stay.state == "wait" and not is_doubtful
            self._disbelieve(stay, unless=fits, counted=switched)
            stay.seen_to_end = switched
            if stay.state == "wait" and stay.cpu != event.cpu:
                stay.cpu = None  # a migration was not reported, so it is not known behind whom it waited
            entrant.stays.append(event.run)
        return {thread, entrant, event.replaces}

    # Checks against the kernel

    def _is_ignored(self, event):
        """A doubted thread stays unknown until it is seen to switch, or a census finds it has not."""
        thread = event.thread
        if event.kind == Kind.SWITCH:
            thread.reported, thread.switches, thread.doubted = True, None, False
        elif event.kind == Kind.FOUND:
            thread.doubted &= thread.switches not in (None, event.other)
            thread.reported, thread.switches = True, event.other
            return thread.doubted
        elif event.kind == Kind.WAKEUP and thread.doubted:
            self.ledger.count("unreported")
            return True
        return False

    def _check(self, cut):
        self._checks = [check for check in self._checks if check.time >= cut]
        check = self._used_check = self._checks[0] if self._checks else None
        about = defaultdict(list)
        for event in (event for event in self._events if check and event.time <= check.until):
            about[event.tid].append(event)
            if event.kind in (Kind.SWITCH, Kind.RUNNING):
                about[event.other].append(event)
        for thread in self._in_window:
            if not self._is_live or thread.stay.state not in ("run", "wait", "blocked"):
                continue
            if check:
                believed = self._is_confirmed(thread, about[thread.tid], check)
            else:
                believed = thread.stay.state != "wait" or thread.birth or thread.reported
            if not believed:
                self._disbelieve(thread.stay)
                thread.doubted = True

    def _is_confirmed(self, thread, events, check):
        """By its next event, or if it has none, by what the kernel lists."""
        stay = thread.stay
        for event in (event for event in events if not event.is_census):
            if event.kind == Kind.SWITCH and event.other == thread.tid:
                return stay.state == "wait"
            if event.kind in (Kind.SWITCH, Kind.RUNNING):
                return (stay.state, stay.cpu) == ("run", event.cpu)
            if event.kind == Kind.WAKEUP and stay.state == "blocked":
                return True
            if event.kind == Kind.IDENTITY and event.flags & Flag.NEW:
                return False
        listed = next((event for event in events if event.is_census), None)
        if stay.start > check.time - GRACE_MS:
            return True
        if not listed or listed.kind == Kind.RUNNING:
            return listed and (stay.state, stay.cpu) == ("run", listed.cpu)
        return stay.state == STATE_AFTER[listed.flags] and thread.switches in (None, listed.other)
