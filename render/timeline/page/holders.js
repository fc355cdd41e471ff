// Questions about one interval: who held the CPU during it, who woke it, and whom it woke.

const NESTED_HANDLERS = 8; // how far back an interrupt that is still open is looked for

/** Who had the CPUs on which a wait was queued: [{name, ns, item}], largest first. They sum to the wait. */
function holdersOf(wait) {
  const { host } = wait;
  const { intervals } = host;
  const totals = new Map();
  const charge = (key, name, ns, item) => {
    const entry = totals.get(key) ?? { name, ns: 0, item, longest: 0 };
    if (ns > entry.longest) Object.assign(entry, { item, longest: ns });
    entry.ns += ns;
    totals.set(key, entry);
  };
  for (let row = wait.row; row <= wait.last; row++) {
    const [from, to, cpu] = [intervals.start[row], intervals.end[row], host.cpus.get(intervals.cpu[row])];
    if (cpu) chargeCpu(host, cpu, from, to, charge);
    else charge("unknown", "not known", to - from, null);
  }
  return [...totals.values()].filter((entry) => entry.ns > 0).sort((a, b) => b.ns - a.ns);
}

/** Each moment goes to what began last among those that cover it: an interrupt, a run, or else idleness. */
function chargeCpu(host, cpu, from, to, charge) {
  const { intervals, interrupts } = host;
  const spans = [];
  const add = (depth, key, name, item, { start, end } = item) =>
    spans.push({ depth, key, name, item, start: Math.max(start, from), end: Math.min(end, to) });
  add(0, "idle", "an idle CPU, waking up", null, { start: from, end: to });
  for (const row of cpu.runs.overlapping(from, to)) {
    const item = intervalItem(host, row);
    add(1, item.thread, threadName(item.thread), item);
  }
  for (const row of cpu.softirqs.overlapping(from, to)) {
    const run = cpu.runs.near(interrupts.start[row]);
    if (run !== NONE && host.threads[intervals.thread[run]].comm.startsWith("ksoftirqd/")) continue; // its own work
    const name = `softirq ${interrupts.name(row)}`;
    add(2, name, name, itemOf("interrupt", host, interrupts, row));
  }
  for (const row of cpu.irqs.overlapping(from, to, NESTED_HANDLERS)) {
    const name = `irq ${interrupts.name(row)}`;
    add(3, name, name, itemOf("interrupt", host, interrupts, row));
  }
  for (const row of cpu.blind.track.overlapping(from, to)) {
    add(4, "unknown", "not known", null, itemOf("blind", host, cpu.blind, row));
  }
  spans.sort((a, b) => a.start - b.start || a.depth - b.depth);
  let open = [];
  for (let now = from, next = 0; now < to;) {
    while (next < spans.length && spans[next].start <= now) open.push(spans[next++]);
    open = open.filter((span) => span.end > now);
    const top = open.reduce((best, span) => (span.depth >= best.depth ? span : best));
    const until = Math.min(top.end, spans[next]?.start ?? to);
    charge(top.key, top.name, until - now, top.item);
    now = until;
  }
}

/** What woke the thread at the start of a wait: {name, item}. The item is null if it is not in the page. */
function wakerOf({ host, row, start }) {
  const { intervals, interrupts } = host;
  const kind = intervals.waker_kind[row];
  if (kind === WakerKind.NONE) return null;
  const name = intervals.waker_name(row);
  if (kind === WakerKind.TASK) {
    const thread = host.threads[intervals.waker[row]];
    if (!thread?.intervals.rows.length) return { name, item: null };
    // A wake-up for another CPU can land after the waker has left its own.
    let position = thread.intervals.seek(start - 1);
    while (position > 0 && intervals.state[thread.intervals.rows[position]] > State.RUN) position--;
    return { name: threadName(thread), item: intervalItem(host, thread.intervals.rows[position]) };
  }
  const soft = kind === WakerKind.SOFTIRQ;
  const target = host.cpus.get(intervals.cpu[row]);
  const found = [...(target ? [target] : []), ...host.cpus.values()]
    .flatMap((cpu) => (soft ? cpu.softirqs : cpu.irqs).overlapping(start - 1, start + 1, NESTED_HANDLERS))
    .find((handler) => interrupts.name(handler) === name);
  return {
    name: `${soft ? "softirq" : "irq"} ${name}`,
    item: itemOf("interrupt", host, interrupts, found ?? NONE),
  };
}

/** The waits that a run's thread began by waking or forking others. */
function wokenDuring({ host, thread, start, end }) {
  const { intervals } = host;
  const rows = [];
  for (let row = 0; row < intervals.rows; row++) {
    if (
      intervals.waker[row] === thread.index &&
      intervals.start[row] >= start &&
      intervals.start[row] <= end
    ) {
      rows.push(row);
    }
  }
  return rows.sort((a, b) => intervals.start[a] - intervals.start[b]);
}

/** The longest intervals in this state that reach into the range, among these [host, thread] pairs. */
function longest(threads, state, from, to, most) {
  const found = [];
  let shortest = 0;
  for (const [host, { intervals: track }] of threads) {
    const { state: states, ended, earlier_ns, began } = host.intervals;
    for (let i = track.seek(from); i < track.rows.length && track.start[i] < to; i++) {
      const row = track.rows[i];
      if (states[row] !== state || ended[row] === Cause.MIGRATE || track.end[i] <= from) continue;
      if (track.end[i] - track.start[i] + (began[row] === Cause.MIGRATE ? earlier_ns[row] : 0) <= shortest)
        continue;
      found.push(intervalItem(host, row));
      found.sort((a, b) => b.end - b.start - (a.end - a.start));
      if (found.length > most) found.pop();
      if (found.length === most) shortest = found[most - 1].end - found[most - 1].start;
    }
  }
  return found;
}
