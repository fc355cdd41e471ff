// Questions about one interval: who held the CPU during it, who woke it, and whom it woke.

const NESTED_HANDLERS = 8; // how far back an interrupt that is still open is looked for
const LATEST_WAKEUP = 20e6; // after its waker: an idle virtual CPU can take that long

/** Who had the CPUs on which a wait was queued: [{name, ns, item}], largest first. They sum to the wait. */
function holdersOf(wait) {
  const { host } = wait;
  const { intervals } = host;
  const totals = new Map();
  const charge = (ns, name, item) => {
    const key = item?.thread ?? name;
    const entry = totals.get(key) ?? { name, ns: 0, item, longest: 0 };
    if (ns > entry.longest) Object.assign(entry, { item, longest: ns });
    entry.ns += ns;
    totals.set(key, entry);
  };
  for (let row = wait.row; row <= wait.last; row++) {
    const [from, to, cpu] = [intervals.start[row], intervals.end[row], host.cpus.get(intervals.cpu[row])];
    let unknown = to - from;
    for (const held of cpu?.holders.sequence.overlapping(from, to) ?? []) {
      const ns = Math.min(cpu.holders.end[held], to) - Math.max(cpu.holders.start[held], from);
      charge(ns, ...holderAt(host, cpu, cpu.holders.holder[held], cpu.holders.start[held]));
      unknown -= ns;
    }
    const blind = cpu?.blind.sequence.overlapping(from, to)[0] ?? NONE;
    charge(unknown, "not known", itemOf("blind", host, cpu?.blind, blind));
  }
  return [...totals.values()].filter((entry) => entry.ns > 0).sort((a, b) => b.ns - a.ns);
}

/** The name and the item of a holder of this kind. The analysis has said which kind it was. */
function holderAt(host, cpu, holder, time) {
  if (holder === Holder.IDLE) return ["an idle CPU, waking up", null];
  if (holder === Holder.TASK) {
    const item = intervalItem(host, cpu.runs.near(time));
    return [threadName(item.thread), item];
  }
  const [kind, handlers] = holder === Holder.SOFTIRQ ? ["softirq", cpu.softirqs] : ["irq", cpu.irqs];
  const row = handlers.overlapping(time, time + 1, NESTED_HANDLERS).at(-1) ?? handlers.near(time, Infinity);
  return [`${kind} ${host.interrupts.name(row)}`, itemOf("interrupt", host, host.interrupts, row)];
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
  const handler = lastHandler(host, soft ? "softirqs" : "irqs", name, start, intervals.cpu[row]);
  return { name: `${soft ? "softirq" : "irq"} ${name}`, item: itemOf("interrupt", host, interrupts, handler) };
}

/** The one of this name that ran at the time, or else last before it: a wake-up for another CPU lands late. */
function lastHandler({ cpus, interrupts }, layer, name, time, target) {
  let [best, least] = [NONE, Infinity];
  for (const cpu of cpus.values()) {
    for (const row of cpu[layer].overlapping(time - LATEST_WAKEUP, time + 1, NESTED_HANDLERS)) {
      const distance = Math.max(time - interrupts.end[row], 0) + (cpu.number === target ? 0 : 0.5);
      if (distance < least && interrupts.name(row) === name) [best, least] = [row, distance];
    }
  }
  return best;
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
  for (const [host, { intervals: sequence }] of threads) {
    const { state: states, ended, earlier_ns, began } = host.intervals;
    for (let i = sequence.seek(from); i < sequence.rows.length && sequence.start[i] < to; i++) {
      const row = sequence.rows[i];
      if (states[row] !== state || ended[row] === Cause.MIGRATE || sequence.end[i] <= from) continue;
      if (sequence.end[i] - sequence.start[i] + (began[row] === Cause.MIGRATE ? earlier_ns[row] : 0) <= shortest)
        continue;
      found.push(intervalItem(host, row));
      found.sort((a, b) => b.end - b.start - (a.end - a.start));
      if (found.length > most) found.pop();
      if (found.length === most) shortest = found[most - 1].end - found[most - 1].start;
    }
  }
  return found;
}
