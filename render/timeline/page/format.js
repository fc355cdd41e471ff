// Numbers, times and names as text, and the one way in which text gets into the page.

const SECOND = 1e9;
const DAY = 86400 * SECOND;
const START = BigInt(described.start);
const START_IN_DAY = Number(START % BigInt(DAY));

function duration(ns) {
  if (ns < 999.5) return `${Math.round(ns)} ns`;
  const units = [
    ["µs", 1e3, 999.5],
    ["ms", 1e6, 999.5],
    ["s", SECOND, 120],
    ["min", 60 * SECOND, 120],
  ];
  const [unit, size] = units.find(([, size, limit]) => ns < size * limit) ?? ["h", 3600 * SECOND];
  return `${ns / size < 999.5 ? (ns / size).toPrecision(3) : Math.round(ns / size)} ${unit}`;
}

function count(number) {
  return number.toLocaleString("en", { maximumFractionDigits: number < 10 ? 1 : 0 });
}

/** ISO 8601 in UTC, with all nine digits and no zone. */
function isoTime(time) {
  const ns = START + BigInt(Math.round(time));
  const seconds = new Date(Number(ns / 1000000n)).toISOString().slice(0, 19);
  return `${seconds}.${String(ns % 1000000000n).padStart(9, "0")}`;
}

function clock(time, digits = 6) {
  return isoTime(time).slice(11, digits ? 20 + digits : 19);
}

function threadName(thread) {
  return `${thread.comm || "(no name)"} ${thread.tid}`;
}

function priorityName(prio) {
  if (prio === described.noPrio) return "not recorded";
  if (prio < 0) return "deadline";
  if (prio < 100) return `${prio} (real-time ${99 - prio})`;
  return prio < 140 ? `${prio} (nice ${prio - 120})` : `${prio}`;
}

/** Children that are strings become text, never markup. */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

function swatch(colour) {
  const made = element("span", `swatch ${colour}`);
  if (colour !== "gap") made.style.background = `var(--${colour})`;
  return made;
}
