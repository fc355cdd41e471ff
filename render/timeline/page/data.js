"use strict";
// Unpacks the columns that html.py wrote, and indexes them. Times are nanoseconds since the timeline's start.

const described = JSON.parse(document.getElementById("description").textContent);
const { State, Cause, IrqKind, WakerKind, Holder } = described.enums;
const NONE = -1;
const ARRAYS = { i1: Int8Array, i2: Int16Array, i4: Int32Array, f8: Float64Array };

/** Rows of a frame that follow one another in time. */
class Sequence {
  constructor(frame, rows) {
    this.rows = Int32Array.from(rows);
    this.start = new Float64Array(rows.length);
    this.end = new Float64Array(rows.length);
    for (let i = 0; i < rows.length; i++) {
      this.start[i] = frame.start[rows[i]];
      this.end[i] = frame.end[rows[i]];
    }
  }

  /** The position of the last span that starts at or before the time, or 0. */
  seek(time) {
    let low = 0;
    let high = this.start.length;
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (this.start[middle] <= time) low = middle;
      else high = middle;
    }
    return low;
  }

  /** The rows that overlap the range. `back` looks further for spans that others nest in. */
  overlapping(from, to, back = 0) {
    const found = [];
    for (let i = Math.max(0, this.seek(from) - back); i < this.rows.length && this.start[i] < to; i++) {
      if (this.end[i] > from || this.start[i] >= from) found.push(this.rows[i]);
    }
    return found;
  }

  /** The row at the time, or else the nearest within the tolerance, or NONE. */
  near(time, tolerance = 0) {
    const first = this.seek(time);
    let best = NONE;
    for (let i = first; i < Math.min(first + 2, this.rows.length); i++) {
      const distance = Math.max(this.start[i] - time, time - this.end[i], 0);
      if (distance <= tolerance) [best, tolerance] = [this.rows[i], distance];
    }
    return best;
  }
}

const NO_SEQUENCE = new Sequence({}, []);

function indexes(count) {
  return Array.from({ length: count }, (_, index) => index);
}

/** A sequence for each key. A row whose key is undefined is in none. */
function sequencesBy(frame, keyOf) {
  const groups = new Map();
  for (let row = 0; row < frame.rows; row++) {
    const key = keyOf(row);
    if (key === undefined) continue;
    if (groups.has(key)) groups.get(key).push(row);
    else groups.set(key, [row]);
  }
  const inOrder = (rows) => rows.sort((a, b) => frame.start[a] - frame.start[b]);
  return new Map([...groups].map(([key, rows]) => [key, new Sequence(frame, inOrder(rows))]));
}

/** A number column is a typed array, and a text column a function of the row. */
function unpack(block, { rows, columns }) {
  const frame = { rows };
  for (const [name, { type, at, words }] of Object.entries(columns)) {
    const values = new ARRAYS[type](block, at, rows);
    frame[name] = words ? (row) => words[values[row]] : values;
  }
  if (!frame.start) return frame;
  const [steps, lengths] = [frame.start, frame.end];
  frame.start = new Float64Array(rows);
  frame.end = new Float64Array(rows);
  for (let row = 0, time = 0; row < rows; row++) {
    frame.start[row] = time += steps[row];
    frame.end[row] = time += lengths ? lengths[row] : 0;
  }
  if (!lengths) frame.end = frame.start.map((_, row) => frame.start[row + 1] ?? described.length);
  return frame;
}

function unpackHost(block, packed) {
  const whole = (frame) => Object.assign(frame, { sequence: new Sequence(frame, indexes(frame.rows)) });
  const host = { name: packed.name, kernel: packed.kernel };
  for (const name of ["intervals", "interrupts", "priorities", "work", "rds"]) {
    host[name] = unpack(block, packed[name]);
  }
  const { intervals, interrupts, priorities, work, rds } = host;
  host.gaps = whole(unpack(block, packed.gaps));
  host.queue = whole(unpack(block, packed.queue));
  host.connections = sequencesBy(rds, rds.connection);

  const runs = sequencesBy(intervals, (row) =>
    intervals.state[row] === State.RUN ? intervals.cpu[row] : undefined,
  );
  const handlers = sequencesBy(interrupts, (row) => 2 * interrupts.cpu[row] + interrupts.kind[row]);
  // A work item that ran in a softirq has a CPU and no worker.
  const items = sequencesBy(work, (row) =>
    work.thread[row] === NONE ? `cpu ${work.cpu[row]}` : work.thread[row],
  );
  host.cpus = new Map();
  for (const { number, blind, queue, holders } of packed.cpus) {
    host.cpus.set(number, {
      number,
      blind: whole(unpack(block, blind)),
      queue: whole(unpack(block, queue)),
      holders: whole(unpack(block, holders)),
      runs: runs.get(number) ?? NO_SEQUENCE,
      irqs: handlers.get(2 * number + IrqKind.IRQ) ?? NO_SEQUENCE,
      softirqs: handlers.get(2 * number + IrqKind.SOFTIRQ) ?? NO_SEQUENCE,
      work: items.get(`cpu ${number}`) ?? NO_SEQUENCE,
    });
  }

  const threads = unpack(block, packed.threads);
  const lives = sequencesBy(intervals, (row) => intervals.thread[row]);
  const changes = sequencesBy(priorities, (row) => priorities.thread[row]);
  host.threads = indexes(threads.rows).map((index) => ({
    index,
    pid: threads.pid[index],
    tid: threads.tid[index],
    comm: threads.comm(index),
    cgroup: threads.cgroup(index),
    process: threads.process(index),
    selected: threads.selected[index] > 0,
    intervals: lives.get(index) ?? NO_SEQUENCE,
    priorities: changes.get(index) ?? NO_SEQUENCE,
    work: items.get(index) ?? NO_SEQUENCE,
    ran: 0,
    stalled: 0,
  }));
  for (let row = 0; row < intervals.rows; row++) {
    const [thread, state] = [host.threads[intervals.thread[row]], intervals.state[row]];
    const length = intervals.end[row] - intervals.start[row];
    if (state === State.RUN) thread.ran += length;
    else if (state === State.WAIT || state === State.BLOCKED) thread.stalled += length;
  }
  host.stalled = host.threads.reduce((sum, thread) => sum + (thread.selected ? thread.stalled : 0), 0);
  // By the names that they have in the address.
  host.frames = new Map([
    ...Object.entries({ interval: intervals, interrupt: interrupts, priority: priorities, work, rds }),
    ...Object.entries({ gap: host.gaps, queue: host.queue }),
    ...[...host.cpus].flatMap(([number, cpu]) => [[`queue${number}`, cpu.queue], [`blind${number}`, cpu.blind]]),
  ]);
  return host;
}

async function loadHosts() {
  const text = atob(document.getElementById("columns").textContent);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const inflated = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const block = await new Response(inflated).arrayBuffer();
  return described.hosts.map((packed) => unpackHost(block, packed));
}

/** What can be pointed at: a row of one of a host's frames. */
function itemOf(kind, host, frame, row) {
  return row === NONE ? null : { kind, host, frame, row, start: frame.start[row], end: frame.end[row] };
}

/** The same thread's interval that touches this one, before (-1) or after (1) it, or NONE. */
function neighbour({ thread, start, end }, row, side) {
  const other = row + side;
  return thread[other] === thread[row] && (side > 0 ? start[other] === end[row] : end[other] === start[row])
    ? other
    : NONE;
}

/** An interval. A wait that migrated is one item, from `row` to `last`. */
function intervalItem(host, row) {
  if (row === NONE) return null;
  const { intervals } = host;
  const waits = (other) => other !== NONE && intervals.state[other] === State.WAIT;
  let last = row;
  while (waits(row) && intervals.began[row] === Cause.MIGRATE && waits(neighbour(intervals, row, -1))) row--;
  while (waits(last) && intervals.ended[last] === Cause.MIGRATE && waits(neighbour(intervals, last, 1)))
    last++;
  const thread = host.threads[intervals.thread[row]];
  return { ...itemOf("interval", host, intervals, row), last, end: intervals.end[last], thread };
}
