// The tracks, from top to bottom. Each has a name, a height, paint(chart, y) and hit(time, tolerance, y).
// paint fills the chart's raster, and asks for the text and marks that go on top of it.

const OPEN_CPUS = 16; // a host with more starts with their tracks folded
const DARK_TEXT = "#1b2430";
const LIGHT_TEXT = "#ffffff";

class Tracks {
  constructor(hosts) {
    Object.assign(this, { hosts, order: "stalled", text: "", words: [], guest: null, folded: new Set() });
    for (const host of hosts) if (host.cpus.size > OPEN_CPUS) this.folded.add(host.cpus);
    this.arrange();
  }

  /** Each word is [the field that it is limited to, or undefined; its text]. */
  search(text) {
    this.text = text;
    this.words = text
      .toLowerCase()
      .split(/\s+/)
      .map((word) => word.match(/^(?:(thread|process|cgroup|host):)?(.*)$/).slice(1))
      .filter(([, word]) => word);
    this.arrange();
  }

  matches(host, thread) {
    if (!this.words.length) return thread.selected;
    const { comm, process, cgroup, pid, tid } = thread;
    const fields = { thread: [[comm], tid], process: [[process], pid], cgroup: [[cgroup]], host: [[host.name]] };
    return this.words.every(([field, word]) => {
      const [names, ...ids] = fields[field] ?? [[comm, process, cgroup], pid, tid];
      // A number that is some thread's id means that thread, and not each name with those digits in it.
      if (ids.length && this.ids.has(word)) return ids.includes(Number(word));
      return names.some((name) => name.toLowerCase().includes(word));
    });
  }

  toggle(group) {
    if (!this.folded.delete(group)) this.folded.add(group);
    this.arrange();
  }

  /** The selected item's thread has a track while it is selected, even if the search leaves it out. */
  invite(item) {
    this.guest = item?.thread ?? null;
    this.arrange();
  }

  /** Unfolds what hides the item, and returns its track. */
  reveal(item) {
    const { host, thread } = item;
    this.folded.delete(host);
    this.folded.delete(thread ? host.threads : host.cpus);
    this.invite(item);
    return this.trackOf(item);
  }

  trackOf({ kind, host, frame, row, thread }) {
    if (thread) return this.byOwner.get(thread);
    return kind === "interrupt" ? this.byOwner.get(host.cpus.get(frame.cpu[row])) : undefined;
  }

  arrange() {
    const orders = {
      stalled: (a, b) => b.stalled - a.stalled,
      ran: (a, b) => b.ran - a.ran,
      process: (a, b) => a.process.localeCompare(b.process) || a.pid - b.pid || a.tid - b.tid,
    };
    this.ids ??= new Set(
      this.hosts.flatMap((host) => host.threads.flatMap(({ pid, tid }) => [`${pid}`, `${tid}`])),
    );
    Object.assign(this, { all: [], listed: [], byOwner: new Map(), height: 0 });
    const hosts = this.order === "stalled" ? this.hosts.toSorted(orders.stalled) : this.hosts;
    for (const host of hosts) {
      const add = (track) => {
        this.all.push(Object.assign(track, { host, top: this.height }));
        if (track.owner) this.byOwner.set(track.owner, track);
        this.height += track.height;
      };
      const opens = (group, name, note, height) => {
        add({ group, name, note, height, folded: this.folded.has(group) });
        return !this.folded.has(group);
      };
      const threads = host.threads.filter((thread) => thread.intervals.rows.length && this.matches(host, thread));
      threads.sort(orders[this.order]);
      for (const thread of threads) this.listed.push([host, thread]);
      const isGuest = host.threads[this.guest?.index] === this.guest && !threads.includes(this.guest);
      const picked =
        threads.length < host.threads.length && (this.words.length || host.threads.some((t) => !t.selected));
      const focus = picked ? new Set(threads.map((thread) => thread.index)) : null;
      const isEmpty = this.words.length && !threads.length && !isGuest && this.hosts.length > 1;
      const summary = isEmpty ? "no thread matches" : `${host.kernel}  waited or blocked ${duration(host.stalled)}`;
      if (!opens(host, host.name, summary.trim(), 26) || isEmpty) continue;
      add(queueTrack("Runnable, all CPUs", host, host.queue, 28));
      if (opens(host.cpus, "CPUs", count(host.cpus.size), 20)) {
        for (const cpu of host.cpus.values()) {
          add(cpuTrack(host, cpu, focus));
          add(queueTrack("runnable", host, cpu.queue, 20, 14));
        }
      }
      if (
        host.connections.size &&
        opens(host.connections, "RDS messages a second", count(host.connections.size), 20)
      ) {
        for (const [name, sequence] of host.connections) add(rdsTrack(host, name, sequence));
      }
      const note = picked
        ? `${count(threads.length)} of ${count(host.threads.length)}`
        : count(threads.length);
      if (!opens(host.threads, "Threads", note, 20)) continue;
      if (isGuest) add({ ...threadTrack(host, this.guest), note: "not a match" });
      for (const thread of threads) add(threadTrack(host, thread));
    }
  }

  /** The position in `all` of the track at this height. */
  seek(y) {
    let [low, high] = [0, this.all.length];
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (this.all[middle].top <= y) low = middle;
      else high = middle;
    }
    return low;
  }
}

function queueTrack(name, host, queue, height, indent = 0) {
  return {
    name,
    height,
    indent,
    paint(chart, y) {
      const most = chart.raster.counter(queue.sequence, queue.threads, y + 3, y + height - 1, chart.colours, 2);
      this.note = `0–${count(most)}`;
    },
    hit: (time) => itemOf("queue", host, queue, queue.sequence.near(time)),
  };
}

function rdsTrack(host, name, sequence) {
  const { rds } = host;
  rds.rate ??= Float64Array.from(rds.messages, (messages, row) =>
    messages === NONE ? NONE : (messages * SECOND) / (rds.end[row] - rds.start[row]),
  );
  return {
    name,
    height: 26,
    paint(chart, y) {
      this.note = `0–${count(chart.raster.counter(sequence, rds.rate, y + 3, y + 25, chart.colours))}`;
    },
    hit: (time) => itemOf("rds", host, rds, sequence.near(time)),
  };
}

function paintWork(chart, host, sequence, y) {
  const label = (row, left, right) => chart.label(host.work.function(row), left, right, y + 7, LIGHT_TEXT);
  chart.raster.marks(sequence, y, y + 13, chart.colours.work, label);
}

/** Who ran, and under that the interrupts. With a `focus`, the other threads are grey. */
function cpuTrack(host, cpu, focus) {
  const { intervals, interrupts, threads } = host;
  return {
    name: `CPU ${cpu.number}`,
    owner: cpu,
    height: 37 + (cpu.work.rows.length ? 14 : 0),
    paint(chart, y) {
      const { raster, colours } = chart;
      const dimmed = (thread) => focus && !focus.has(thread);
      const colourOf = (thread) =>
        dimmed(thread) ? colours.sleep : THREAD_COLOURS[threads[thread].tid % THREAD_COLOURS.length];
      raster.holders(cpu.runs, intervals.thread, y + 3, y + 22, colourOf, (row, left, right) => {
        const thread = intervals.thread[row];
        chart.label(threads[thread].comm, left, right, y + 13, dimmed(thread) ? colours.faint : DARK_TEXT);
      });
      raster.marks(cpu.blind.sequence, y + 3, y + 22, colours.unknown);
      const named = (ink) => (row, left, right) =>
        chart.label(interrupts.name(row), left, right, y + 30, ink);
      raster.marks(cpu.softirqs, y + 23, y + 36, colours.softirq, named(colours.ink));
      raster.marks(cpu.irqs, y + 23, y + 36, colours.irq, named(LIGHT_TEXT));
      paintWork(chart, host, cpu.work, y + 37);
    },
    hit(time, tolerance, y) {
      if (y >= 37) return itemOf("work", host, host.work, cpu.work.near(time, tolerance));
      const first = (...items) => items.find(Boolean) ?? null;
      const handler = (sequence, within) => itemOf("interrupt", host, interrupts, sequence.near(time, within));
      if (y >= 23) {
        return first(
          ...[0, tolerance].flatMap((within) => [handler(cpu.irqs, within), handler(cpu.softirqs, within)]),
        );
      }
      return first(
        itemOf("blind", host, cpu.blind, cpu.blind.sequence.near(time)),
        intervalItem(host, cpu.runs.near(time, tolerance)),
      );
    },
  };
}

/** Its priority on top, its states, and for a kernel worker its work items. */
function threadTrack(host, thread) {
  const { intervals, priorities } = host;
  const { rows } = thread.intervals;
  const caption = (row) => {
    const state = intervals.state[row];
    if (state === State.RUN) return [`CPU ${intervals.cpu[row]}`, LIGHT_TEXT];
    if (state === State.WAIT) {
      const cut = intervals.began[row] === Cause.NONE || intervals.ended[row] === Cause.NONE;
      const length = (cut ? "≥ " : "") + duration(intervals.end[row] - intervals.start[row]);
      return [intervals.throttled_ns[row] ? "throttled" : length, DARK_TEXT];
    }
    if (state === State.UNKNOWN) return ["not known", LIGHT_TEXT];
    return [
      intervals.reason(row) || intervals.syscall(row).replace("?", ""),
      state === State.BLOCKED ? LIGHT_TEXT : null,
    ];
  };
  return {
    name: thread.comm || "(no name)",
    note: `${thread.tid}`,
    owner: thread,
    height: 22 + (thread.work.rows.length ? 14 : 0),
    paint(chart, y) {
      const { raster, colours } = chart;
      raster.states(thread.intervals, intervals.state, y + 5, y + 21, colours, (row, left, right) => {
        if (right - left < SHORTEST_LABEL) return;
        const [text, ink] = caption(row);
        chart.label(text, left, right, ink ? y + 13 : y + 12, ink ?? colours.faint);
      });
      raster.marks(thread.priorities, y + 1, y + 5, colours.lent);
      for (const row of thread.priorities.overlapping(chart.from, chart.to)) {
        if (!priorities.inherited[row]) chart.mark("◆", priorities.start[row], y + 4, colours.lent);
      }
      if (intervals.began[rows[0]] === Cause.FORK)
        chart.mark("▸", intervals.start[rows[0]], y + 13, colours.ink, "right");
      if (intervals.ended[rows.at(-1)] === Cause.EXIT)
        chart.mark("×", intervals.end[rows.at(-1)], y + 13, colours.ink, "left");
      paintWork(chart, host, thread.work, y + 22);
    },
    hit(time, tolerance, y) {
      const own = (item) => item && { ...item, thread };
      if (y >= 22) return own(itemOf("work", host, host.work, thread.work.near(time, tolerance)));
      const change = y < 7 && itemOf("priority", host, priorities, thread.priorities.near(time, tolerance));
      if (change) return own(change);
      // A sleep is easy to hit and seldom what was meant, so anything else within reach comes first.
      const exact = thread.intervals.near(time, tolerance);
      if (exact === NONE || intervals.state[exact] !== State.SLEEP) return intervalItem(host, exact);
      const length = (row) => intervals.end[row] - intervals.start[row];
      const awake = thread.intervals
        .overlapping(time - tolerance, time + tolerance)
        .filter((row) => intervals.state[row] !== State.SLEEP);
      return intervalItem(
        host,
        awake.length ? awake.reduce((a, b) => (length(b) > length(a) ? b : a)) : exact,
      );
    },
  };
}
