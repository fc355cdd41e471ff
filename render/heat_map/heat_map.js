"use strict";

const { times, hosts } = JSON.parse(document.getElementById("data").textContent);

// Fixed bands, so that two pages can be laid side by side. Each is [the share it starts at, its colour].
const BANDS = [
  [0, "#e4eef7"], [0.01, "#fdf0c2"], [0.02, "#fddc8c"], [0.05, "#fdb863"],
  [0.1, "#f5873f"], [0.2, "#dd4a2b"], [0.4, "#a81624"], [0.7, "#54051c"],
];
const HATCH = "repeating-linear-gradient(45deg, #fff 0 3px, #c9cdd2 3px 4px)";
const TICKS = 5;

const colour = (share) => (share === null ? "transparent" : BANDS.findLast(([from]) => share >= from)[1]);
const edge = (step) => `${(100 * step) / times.length}%`;

// One gradient for each host: a thousand hosts would be too many elements with one for each cell.
function paint(strip, cells) {
  const stops = cells.map((share, step) => `${colour(share)} ${edge(step)} ${edge(step + 1)}`);
  strip.style.background = stops.length ? `linear-gradient(to right, ${stops}), ${HATCH}` : HATCH;
}

function read(event, host) {
  const box = event.target.getBoundingClientRect();
  const place = Math.floor(((event.clientX - box.left) / box.width) * times.length);
  const step = Math.max(0, Math.min(times.length - 1, place));
  const share = host.cells[step];
  const figure = share === null ? "not observed, or not runnable" : `${(100 * share).toFixed(1)}% stolen`;
  document.getElementById("readout").textContent = `${host.name}, ${times[step]}: ${figure}`;
}

function addLegend(label, background) {
  const entry = document.createElement("span");
  entry.appendChild(document.createElement("i")).style.background = background;
  entry.append(label);
  document.getElementById("legend").append(entry);
}

function drawAxis() {
  const oneDay = times[0].slice(0, 10) === times.at(-1).slice(0, 10);
  const stride = Math.ceil(times.length / TICKS);
  for (let step = 0; step < times.length; step += stride) {
    if (step && step > 0.88 * times.length) break; // its label would run into the next heading
    const tick = document.getElementById("axis").appendChild(document.createElement("span"));
    tick.textContent = oneDay ? times[step].slice(11) : times[step].slice(5, 16);
    tick.style.left = edge(step);
  }
}

const rows = [...document.querySelectorAll("tbody tr")];
rows.forEach((row, index) => {
  const strip = row.querySelector(".strip");
  paint(strip, hosts[index].cells);
  if (times.length) strip.addEventListener("pointermove", (event) => read(event, hosts[index]));
});
for (const [from, background] of BANDS) addLegend(from ? `${Math.round(100 * from)}%` : "<1%", background);
addLegend("no data", HATCH);
if (times.length) drawAxis();

document.getElementById("filter").addEventListener("input", ({ target }) => {
  for (const row of rows) row.hidden = !row.cells[0].textContent.includes(target.value);
});
