// The side panel: the selected item and where it leads, or else the longest stalls in view.

const MOST_ENTRIES = 12;
const ANSWERS = ["holders", "throttled", "waker", "lender"];
const HELP =
  "Wheel: zoom. Drag: pan. Shift-drag: zoom to a range. Click: details. Double-click or F: zoom to it. " +
  "Wheel over the names: scroll. Keys: W A S D, 0 for all, ← → along a thread, Esc. " +
  "A search takes thread:, process:, cgroup: and host: before a word.";

class Panel {
  constructor(chart) {
    Object.assign(this, { chart, root: document.getElementById("panel"), onLeave() {}, onSelect() {} });
    this.refresh();
  }

  select(item) {
    const { chart } = this;
    if (chart.tracks.guest !== (item?.thread ?? null)) chart.tracks.invite(item);
    chart.selected = item;
    chart.waker = item?.kind === "interval" ? wakerOf(item)?.item : null;
    chart.redraw();
    this.refresh(true);
    this.onSelect();
  }

  /** Selects an item that may be out of sight, and brings it into view. */
  go(item, zoom = false) {
    const { chart } = this;
    this.onLeave();
    const track = chart.tracks.reveal(item);
    if (track) chart.scrollTo(track);
    const half = (chart.to - chart.from) / 2;
    if (zoom) chart.zoomTo(item);
    else if (item.end <= chart.from) chart.show(item.end - half, item.end + half);
    else if (item.start >= chart.to) chart.show(item.start - half, item.start + half);
    this.select(item);
  }

  back() {
    if (history.state?.depth) history.back();
    else this.select(null);
  }

  /** Focus that was in the panel stays there: on the same place in it, or for another item at its top. */
  refresh(isOther = false) {
    const [item, { root }] = [this.chart.selected, this];
    const controls = () => [...root.querySelectorAll("button, summary")];
    const [hadFocus, place] = [root.contains(document.activeElement), controls().indexOf(document.activeElement)];
    root.replaceChildren(...(item ? this.details(item) : this.summary()).filter(Boolean));
    if (isOther) root.scrollTop = 0;
    if (hadFocus) ((!isOther && controls()[place]) || root).focus({ preventScroll: true });
  }

  entry({ name, ns, item }, whole, zoom) {
    const parts = [
      element("span", "name", name),
      ns !== undefined && element("span", "amount", duration(ns)),
    ];
    const made = element(item ? "button" : "div", "entry", ...parts);
    if (whole) made.style.setProperty("--share", `${(100 * ns) / whole}%`);
    if (item) made.addEventListener("click", () => this.go(item, zoom));
    return made;
  }

  section(id, title, entries, { whole, zoom, total = entries.length } = {}) {
    if (!entries.length) return null;
    const made = element("section", "", element("h3", "", title));
    made.id = id;
    made.append(...entries.slice(0, MOST_ENTRIES).map((entry) => this.entry(entry, whole, zoom)));
    const [rest, more] = [entries.slice(MOST_ENTRIES), `and ${count(total - MOST_ENTRIES)} more`];
    if (rest.length) {
      const amount = element("span", "amount", duration(rest.reduce((sum, { ns }) => sum + ns, 0)));
      const others = rest.map((entry) => this.entry(entry, whole, zoom));
      made.append(element("details", "", element("summary", "", more, amount), ...others));
    } else if (total > MOST_ENTRIES) made.append(element("p", "note", more));
    return made;
  }

  summary() {
    const { tracks, from, to } = this.chart;
    const ranking = (id, title, state, most) => {
      const entries = longest(tracks.listed, state, from, to, most).map((item) => {
        const host = tracks.hosts.length > 1 ? `${item.host.name}: ` : "";
        return { name: host + threadName(item.thread), ns: item.end - item.start, item };
      });
      return this.section(id, title, entries, { whole: entries[0]?.ns, zoom: true });
    };
    return [
      !tracks.listed.length && element("p", "", "No thread matches."),
      ranking("waits", "Longest waits for a CPU in view", State.WAIT, 8),
      ranking("blocks", "Longest blocks in view", State.BLOCKED, 5),
      described.warnings.length && element("h3", "", "What is missing"),
      ...described.warnings.map((warning) => element("p", "note warning", warning)),
      element("h3", "", "Getting around"),
      element("p", "note", HELP),
    ];
  }

  details(item) {
    const button = (text, action) => {
      const made = element("button", "", text);
      made.addEventListener("click", action);
      return made;
    };
    const buttons = [
      button("Back", () => this.back()),
      button("Zoom to it", () => this.chart.zoomTo(item)),
      button("Close", () => this.select(null)),
    ];
    const links =
      item.kind === "interval"
        ? this.intervalLinks(item)
        : item.kind === "priority"
          ? [this.lender(item)]
          : [];
    // The answer comes before the facts, since a narrow window shows only the top of the panel.
    const [[title, facts], isAnswer] = [describe(item), (part) => ANSWERS.includes(part?.id)];
    const others = links.filter((part) => !isAnswer(part));
    const whose = links.some(isAnswer) && item.thread && element("p", "note", threadName(item.thread));
    return [element("div", "buttons", ...buttons), title, whose, ...links.filter(isAnswer), facts, ...others];
  }

  lender({ host, frame, row, start }) {
    const thread = host.threads[frame.lender[row]];
    const item = thread && intervalItem(host, thread.intervals.near(start));
    return thread && this.section("lender", "Lent by", [{ name: threadName(thread), item }]);
  }

  intervalLinks(item) {
    const { host, frame: intervals, row, last } = item;
    const state = intervals.state[row];
    const [previous, next] = [neighbour(intervals, row, -1), neighbour(intervals, last, 1)].map((other) =>
      intervalItem(host, other),
    );
    const links = [];
    if (state === State.WAIT) {
      links.push(
        this.section("holders", "Who held the CPU", holdersOf(item), { whole: item.end - item.start }),
      );
      if (intervals.throttled_ns.slice(row, last + 1).some(Boolean)) {
        const text = "While it was throttled its cgroup's quota kept it off the CPU, whoever held that.";
        links.push(Object.assign(element("p", "note warning", text), { id: "throttled" }));
      }
    }
    const waker = state === State.WAIT ? wakerOf(item) : state >= State.BLOCKED && next && wakerOf(next);
    if (waker)
      links.push(
        this.section("waker", intervals.began[row] === Cause.FORK ? "Forked by" : "Woken by", [waker]),
      );
    if (state === State.RUN) {
      const rows = wokenDuring(item);
      const woken = rows.slice(0, MOST_ENTRIES).map((other) => intervalItem(host, other));
      const entries = woken.map((wait) => ({
        name: threadName(wait.thread),
        ns: wait.end - wait.start,
        item: wait,
      }));
      links.push(this.section("woken", "It woke, and they waited", entries, { total: rows.length }));
    }
    const step = (word, other) =>
      other && {
        name: `${word}: ${STATE_TITLES[intervals.state[other.row]].toLowerCase()}`,
        ns: other.end - other.start,
        item: other,
      };
    links.push(
      this.section("steps", "This thread", [step("Before", previous), step("After", next)].filter(Boolean)),
    );
    const isSample = [State.RUN, State.WAIT].includes(intervals.state[row]) && !intervals.frames(row);
    const stacks = [
      ["Kernel stack", intervals.frames(row)],
      [isSample ? "User stack, sampled about this time" : "User stack", intervals.user_frames(row)],
    ];
    for (const [title, frames] of stacks)
      if (frames) links.push(element("h3", "", title), element("pre", "", frames.replaceAll(";", "\n")));
    return links;
  }
}
