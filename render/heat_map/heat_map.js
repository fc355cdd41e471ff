"use strict";

const { edges, rows: strips } = JSON.parse(document.getElementById("heat-data").textContent);
const steps = Math.max(0, edges.length - 1);

// Fixed bands, so that two pages can be laid side by side. Each is [the share it starts at, its colour].
const BANDS = [
  [0, "var(--calm)"], [0.01, "#fdf0c2"], [0.02, "#fddc8c"], [0.05, "#fdb863"],
  [0.1, "#f5873f"], [0.2, "#dd4a2b"], [0.4, "#a81624"], [0.7, "#6b0a2a"],
];
const HATCH = "repeating-linear-gradient(45deg, var(--paper) 0 3px, var(--gap) 3px 4px)";
const STALL = "var(--ink)";
const TICKS = 5;

const edge = (step) => `${(100 * step) / steps}%`;
const clock = (step) => edges[step].slice(0, 19).replace("T", " ");
// A cell is [share, workload, longest stall, whether the time stolen is too little to matter].
const shown = (cell) => (cell[3] ? 0 : (cell[0] ?? 0));
const printable = (text) => text.replace(/\p{C}/gu, (letter) => `\\u{${letter.codePointAt(0).toString(16)}}`);

// One gradient for each row: a thousand hosts would be too many elements with one for each cell.
function paint(strip, cells) {
  const layer = (colour) =>
    `linear-gradient(to right, ${cells.map((cell, step) => `${colour(cell) ?? "transparent"} ${edge(step)} ${edge(step + 1)}`)})`;
  const shares = layer((cell) => (cell ? BANDS.findLast(([from]) => shown(cell) >= from)[1] : null));
  const stalls = `${layer((cell) => (cell?.[2] ? STALL : null))} bottom / 100% 5px no-repeat`;
  strip.style.background = steps ? `${stalls}, ${shares}, ${HATCH}` : HATCH;
}

/** The options with which `why` explains a cell. */
function optionsOf(row, step) {
  const workload = row.cells[step]?.[1];
  const own = [...(workload ? [["comm", workload]] : []), ["since", `${edges[step]}..${edges[step + 1]}`]];
  return [...row.options.filter(([name]) => !own.some(([other]) => other === name)), ...own];
}

function quoted(word) {
  if (/^[\w@%+=:,./-]+$/.test(word)) return word;
  const escaped = (byte) => (byte < 32 || byte > 126 || byte === 39 || byte === 92 ? `\\x${byte.toString(16).padStart(2, "0")}` : String.fromCharCode(byte));
  return `$'${[...new TextEncoder().encode(word)].map(escaped).join("")}'`;
}

function read(row, step) {
  const [share, workload, stall, isLittle] = row.cells[step] ?? [null];
  const figures = share === null ? ["not observed, or not runnable"] : [`${(100 * share).toFixed(1)}% stolen${isLittle && share >= 0.01 ? " of little time" : ""}`];
  if (stall) figures.push(`${printable(workload)} stalled for ${stall}`);
  else if (workload) figures.push(`most from ${printable(workload)}`);
  return `${row.name}, ${clock(step)}: ${figures.join(", ")}`;
}

let pointed = null;

function point(strip, row, step) {
  pointed?.classList.remove("at");
  pointed = strip;
  strip.classList.add("at");
  strip.dataset.step = step;
  strip.style.setProperty("--left", edge(step));
  strip.style.setProperty("--width", edge(1));
  document.getElementById("readout").textContent = read(row, step);
  if (!document.getElementById("next")) strip.search = new URLSearchParams(optionsOf(row, step));
}

/** A file has no server behind it, so a cell gives the command instead. */
function offer(event, row, step) {
  const next = document.getElementById("next");
  if (!next) return;
  event.preventDefault();
  const words = optionsOf(row, step).map(([name, value]) => `--${name}=${quoted(value)}`);
  next.textContent = `stallscope why ${words.join(" ")}${next.dataset.ending}`;
}

function worstStep({ cells }) {
  const weight = (cell) => (cell ? (cell[2] ? 1 : 0) + shown(cell) : -1);
  return cells.reduce((best, cell, step) => (weight(cell) >= weight(cells[best]) ? step : best), 0);
}

function listen(strip, row) {
  const at = () => Number(strip.dataset.step ?? worstStep(row));
  const follow = ({ clientX }) => {
    const { left, width } = strip.getBoundingClientRect();
    point(strip, row, Math.max(0, Math.min(steps - 1, Math.floor(((clientX - left) / width) * steps))));
  };
  strip.addEventListener("pointermove", follow);
  strip.addEventListener("pointerdown", follow);
  strip.addEventListener("focus", () => point(strip, row, at()));
  strip.addEventListener("click", (event) => offer(event, row, at()));
  strip.addEventListener("keydown", (event) => {
    const across = { ArrowLeft: at() - 1, ArrowRight: at() + 1, Home: 0, End: steps - 1 }[event.key];
    const down = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (event.altKey || event.metaKey || (across === undefined && !down)) return;
    event.preventDefault();
    if (!down) return point(strip, row, Math.max(0, Math.min(steps - 1, across)));
    const visible = [...document.querySelectorAll(".heat-row:not([hidden]) .strip")];
    const other = visible[visible.indexOf(strip) + down];
    if (other) other.dataset.step = at();
    other?.focus();
  });
}

function addLegend(label, background) {
  const entry = document.getElementById("legend").appendChild(document.createElement("span"));
  const swatch = entry.appendChild(document.createElement("i"));
  swatch.className = "swatch";
  swatch.style.background = background;
  entry.append(label);
}

function drawAxis() {
  const oneDay = edges[0].slice(0, 10) === edges[steps - 1].slice(0, 10);
  const toSeconds = edges.some((time) => time.slice(17, 19) !== "00");
  for (let step = 0; step < steps; step += Math.ceil(steps / TICKS)) {
    if (step > 0.88 * steps) break; // its label would be cut off
    const tick = document.getElementById("axis").appendChild(document.createElement("span"));
    tick.textContent = oneDay ? clock(step).slice(11, toSeconds ? 19 : 16) : clock(step).slice(5, 16);
    tick.style.left = edge(step);
  }
}

const elements = [...document.querySelectorAll(".strip")];
const filter = document.getElementById("filter");

function applyFilter() {
  const wanted = filter.value.toLowerCase();
  for (const { parentElement: row } of elements) {
    row.hidden = !row.querySelector(".name").textContent.toLowerCase().includes(wanted);
  }
}

function restoreFilter() {
  filter.value = new URLSearchParams(location.hash.slice(1)).get("filter") ?? "";
  applyFilter();
}

elements.forEach((strip, index) => {
  paint(strip, strips[index].cells);
  if (steps) listen(strip, strips[index]);
});
const calm = strips.some(({ cells }) => cells.some((cell) => cell?.[3])) ? "<1%, or of little time" : "<1%";
for (const [from, background] of BANDS) addLegend(from ? `${Math.round(100 * from)}%` : calm, background);
addLegend("no data", HATCH);
if (strips.some(({ cells }) => cells.some((cell) => cell?.[2]))) {
  addLegend("a stall", `linear-gradient(${STALL}, ${STALL}) bottom / 100% 4px no-repeat var(--calm)`);
}
if (steps) drawAxis();
filter.addEventListener("input", () => {
  history.replaceState(null, "", `#${filter.value && new URLSearchParams({ filter: filter.value })}`);
  applyFilter();
});
addEventListener("hashchange", restoreFilter);
restoreFilter();
