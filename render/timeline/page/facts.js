// What the tooltip and the panel say about an item: [colour, title, {name: value}]. Empty values are left out.

const STATE_TITLES = {
  [State.UNKNOWN]: "Not known for",
  [State.RUN]: "Ran",
  [State.WAIT]: "Waited",
  [State.BLOCKED]: "Blocked",
  [State.SLEEP]: "Slept",
};
const SLEEP_KINDS = { I: "idle kernel thread", T: "stopped", t: "traced", P: "parked" };

function threadFacts(thread) {
  const process = thread.pid && thread.pid !== thread.tid ? `${thread.process} ${thread.pid}` : "";
  return { Thread: threadName(thread), Process: process, Cgroup: thread.cgroup === "/" ? "" : thread.cgroup };
}

function intervalFacts(item) {
  const { frame: intervals, row, last, start, end } = item;
  const [state, began, ended] = [intervals.state[row], intervals.began[row], intervals.ended[last]];
  const parts = indexes(last - row + 1).map((offset) => row + offset);
  const cut = state !== State.UNKNOWN && (began === Cause.NONE || ended === Cause.NONE);
  const throttled = parts.reduce((sum, part) => sum + intervals.throttled_ns[part], 0);
  const earlier = began === Cause.NONE && state !== State.UNKNOWN ? intervals.earlier_ns[row] : 0;
  const beginnings = { [Cause.PREEMPT]: "preempted", [Cause.WAKEUP]: "woken", [Cause.FORK]: "forked" };
  const exit = intervals.ends_process[last] ? "its process exited" : "the thread exited";
  const endings = { [Cause.PREEMPT]: "preempted", [Cause.EXIT]: exit };
  const waker = state === State.WAIT && wakerOf(item);
  const facts = {
    ...threadFacts(item.thread),
    From: clock(start, 9),
    Before: earlier > 0 && `${duration(earlier)} more of the same`,
    CPU: parts.map((part) => (intervals.cpu[part] === NONE ? "not known" : intervals.cpu[part])).join(" → "),
    Priority: intervals.prio[row] !== described.noPrio && priorityName(intervals.prio[row]),
    Began: beginnings[began] && beginnings[began] + (waker ? ` by ${waker.name}` : ""),
    Ended: endings[ended],
    Interrupts:
      state === State.RUN &&
      (intervals.irq_ns[row] === NONE ? "not measured" : duration(intervals.irq_ns[row])),
    Throttled: throttled > 0 && duration(throttled),
    State: SLEEP_KINDS[intervals.task_state(row)],
    "System call": intervals.syscall(row).replace("?", "not recorded"),
    Reason: intervals.reason(row),
    Why: state === State.UNKNOWN && "events were lost or not reported",
  };
  return [
    STATE_COLOURS[state],
    `${STATE_TITLES[state]} ${cut ? "at least " : ""}${duration(end - start)}`,
    facts,
  ];
}

const FACTS = {
  interval: intervalFacts,
  interrupt({ frame, row, start, end }) {
    const kind = frame.kind[row] === IrqKind.SOFTIRQ ? "softirq" : "irq";
    const facts = {
      From: clock(start, 9),
      CPU: `${frame.cpu[row]}`,
      Number: frame.irq[row] !== NONE && `${frame.irq[row]}`,
    };
    const unhandled = kind === "softirq" ? "not yet: it was switched out" : "no: it declined";
    return [
      kind,
      `${kind} ${frame.name(row)}, ${duration(end - start)}`,
      { ...facts, Handled: !frame.handled[row] && unhandled },
    ];
  },
  work({ frame, row, start, end, thread }) {
    const facts = {
      Function: frame.function(row) || "not known",
      Workqueue: frame.workqueue(row) || "not known",
      Worker: thread && threadName(thread),
      From: clock(start, 9),
      "Queued for": frame.wait_ns[row] === NONE ? "not known" : duration(frame.wait_ns[row]),
    };
    return ["work", `Work item, ${duration(end - start)}`, facts];
  },
  priority({ host, frame, row, start, end, thread }) {
    const lender = host.threads[frame.lender[row]];
    const title = frame.lent[row]
      ? `Borrowed a priority for ${duration(end - start)}`
      : frame.inherited[row]
        ? "Gave a priority back"
        : "Changed its priority";
    const facts = {
      Thread: threadName(thread),
      [frame.inherited[row] ? "From" : "First seen"]: clock(start, 9),
      Was: priorityName(frame.old_prio[row]),
      Became: priorityName(frame.new_prio[row]),
      Lender: frame.lent[row] > 0 && (lender ? threadName(lender) : "not recorded"),
    };
    return ["lent", title, facts];
  },
  queue({ frame, row, start, end }) {
    const threads = frame.threads[row];
    const title = threads === NONE ? "Run queue not known" : `${count(threads)} running or waiting`;
    return [
      threads === NONE ? "unknown" : "queue",
      title,
      { From: clock(start, 9), For: duration(end - start) },
    ];
  },
  rds({ frame, row, start, end }) {
    const rate = (column) =>
      column[row] === NONE ? "not measured" : `${count((column[row] * SECOND) / (end - start))} a second`;
    const rates = {
      Messages: rate(frame.messages),
      Bytes: rate(frame.bytes),
      "Failed sends": rate(frame.errors),
    };
    return [
      "queue",
      `RDS ${frame.connection(row)}`,
      { From: clock(start), For: duration(end - start), ...rates },
    ];
  },
  blind: ({ start, end }) => [
    "unknown",
    `Not known for ${duration(end - start)}`,
    { From: clock(start, 9), Why: "this CPU's events were lost or not reported" },
  ],
  gap: ({ start, end }) => [
    "gap",
    `No detail for ${duration(end - start)}`,
    { From: clock(start), Why: "it was not captured, was lost, or has expired" },
  ],
};

function factList(facts) {
  const shown = Object.entries(facts).filter(([, value]) => value);
  return element(
    "dl",
    "",
    ...shown.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]),
  );
}

function describe(item) {
  const [colour, title, facts] = FACTS[item.kind](item);
  return [
    element("h2", "", swatch(colour), title),
    factList({ Host: described.hosts.length > 1 && item.host.name, ...facts }),
  ];
}

function describeTrack({ name, owner, host }) {
  const thread = owner?.intervals && {
    ...threadFacts(owner),
    Ran: duration(owner.ran),
    "Waited or blocked": duration(owner.stalled),
  };
  return [element("h2", "", name), factList({ Host: host.name, ...thread })];
}
