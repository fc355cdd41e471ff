"use strict";
// Names come from traced hosts, so they reach the page only through textContent.

const ROW_PIXELS = 20;
const NARROWEST_PIXELS = 1;
const NARROWEST_LABEL_PIXELS = 28;
const REASON_COLOURS = [
  "#f4a261", "#8ecae6", "#a7d489", "#f2d264", "#f19c9c", "#b9aef0", "#7fd6c2", "#d9b38c", "#f3b8dc", "#c5d86d",
];
const RARE_COLOUR = "#e3d9c6";
const MIXED_COLOUR = "#cdd3dc";
const MISSING_COLOUR = "#a3a7ad";
const HINT = "Click a frame to zoom, or a reason to see only its stacks. / searches and Escape resets. " +
  "A frame has the colour of the reason for over half of its width.";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
// The address holds all of `view`. A reason, and each step of the zoom, is an index of `data.words`.
const view = {};
const nodeOf = new WeakMap();
const colours = reasonColours();
let root, focus; // the second is the zoomed frame

function element(tag, text) {
  const made = document.createElement(tag);
  made.textContent = text;
  return made;
}

function duration(ns) {
  const units = [["h", 3600e9, 2], ["min", 60e9, 2], ["s", 1e9, 1], ["ms", 1e6, 1], ["us", 1e3, 1]];
  const [name, size] = units.find(([, size, least]) => ns >= size * least) ?? ["ns", 1];
  const value = ns / size;
  return value.toFixed(size === 1 || value >= 100 ? 0 : value >= 10 ? 1 : 2) + name;
}

function percent(part, whole) {
  const share = whole ? (100 * part) / whole : 0;
  return share > 0 && share < 0.05 ? "<0.1%" : `${share.toFixed(1)}%`;
}

function total(stacks, weight = view.weight) {
  return stacks.reduce((sum, stack) => sum + stack[weight], 0);
}

// The words that `keysOf` finds in these stacks, each with its weight, heaviest first.
function ranked(stacks, keysOf, weight = view.weight) {
  const sums = new Map();
  for (const stack of stacks) {
    for (const key of keysOf(stack)) sums.set(key, (sums.get(key) ?? 0) + stack[weight]);
  }
  return [...sums].sort((a, b) => b[1] - a[1]);
}

function reasonsOf(stacks, weight) {
  return ranked(stacks, (stack) => [stack.reason], weight);
}

function reasonColours() {
  const unused = [...REASON_COLOURS];
  return new Map(reasonsOf(data.stacks, data.weight).map(([reason]) => [
    reason,
    /^(no stack|\[)/.test(data.words[reason]) ? MISSING_COLOUR : unused.shift() ?? RARE_COLOUR,
  ]));
}

// The program, the thread and the state stay on top either way.
function framesOf(stack) {
  const [state, ...frames] = stack.path;
  return [...(view.owned ? stack.owner : []), state, ...(view.inverted ? frames.reverse() : frames)];
}

// Built on demand, so a graph of many stacks costs only what is on the screen.
function childrenOf(node) {
  if (!node.children) {
    const depth = node.path.length;
    const groups = new Map();
    for (const stack of node.stacks.filter((stack) => depth < stack.frames.length)) {
      const word = stack.frames[depth];
      if (!groups.has(word)) groups.set(word, []);
      groups.get(word).push(stack);
    }
    node.children = [...groups]
      .map(([word, stacks]) => ({ name: data.words[word], path: [...node.path, word], stacks, width: total(stacks) }))
      .sort((a, b) => b.width - a.width || a.name.localeCompare(b.name));
  }
  return node.children;
}

function rebuild() {
  for (const stack of data.stacks) stack.frames = framesOf(stack);
  const stacks = data.stacks.filter((stack) => view.reason === null || stack.reason === view.reason);
  root = { name: "all", path: [], stacks, width: total(stacks) };
  draw();
}

// Of the zoomed frame, whichever reason is chosen.
function drawLegend() {
  const inside = data.stacks.filter((stack) => focus.path.every((word, depth) => stack.frames[depth] === word));
  const [whole, hadFocus] = [total(inside), document.activeElement.dataset?.reason];
  const shown = reasonsOf(inside).filter(([reason], rank) => rank < 16 || reason === view.reason);
  byId("legend").replaceChildren(...shown.map(([reason, weight]) => {
    const button = element("button", `${data.words[reason]} ${percent(weight, whole)}`);
    button.style.setProperty("--colour", colours.get(reason));
    button.setAttribute("aria-pressed", reason === view.reason);
    button.dataset.reason = reason;
    button.onclick = () => change({ reason: reason === view.reason ? null : reason });
    return button;
  }));
  if (hadFocus) byId("legend").querySelector(`[data-reason="${hadFocus}"]`)?.focus();
}

function draw() {
  const graph = byId("graph");
  const frames = document.createDocumentFragment();
  const pixels = graph.clientWidth;
  let deepest = 0;

  function place(node, left, share) {
    const frame = element("button", share * pixels >= NARROWEST_LABEL_PIXELS ? node.name : "");
    const [reason, weight] = reasonsOf(node.stacks)[0];
    frame.className = "frame";
    frame.classList.toggle("match", node !== root && Boolean(view.pattern?.test(node.name)));
    frame.classList.toggle("owner", view.owned && node !== root && node.path.length <= node.stacks[0].owner.length);
    frame.setAttribute("aria-label", node.name);
    frame.style.cssText = `left:${100 * left}%;width:${100 * share}%;top:${node.path.length * ROW_PIXELS}px`;
    frame.style.setProperty("--colour", 2 * weight > node.width ? colours.get(reason) : MIXED_COLOUR);
    nodeOf.set(frame, node);
    deepest = Math.max(deepest, node.path.length);
    return frames.appendChild(frame);
  }

  function placeTree(node, left, share) {
    place(node, left, share);
    for (const child of childrenOf(node)) {
      const part = (share * child.width) / node.width;
      if (part * pixels < NARROWEST_PIXELS) break;
      placeTree(child, left, part);
      left += part;
    }
  }

  focus = root;
  for (const word of view.zoom) {
    const child = childrenOf(focus).find((node) => node.path.at(-1) === word && node.width);
    if (!child) break;
    place(focus, 0, 1).classList.add("ancestor");
    focus = child;
  }
  if (root.width) placeTree(focus, 0, 1);
  else frames.append(element("p", "No thread left the CPU like that in this range."));
  graph.replaceChildren(frames);
  graph.style.height = `${(deepest + 1) * ROW_PIXELS}px`;
  byId("reset").disabled = focus === root;
  drawLegend();
  showMatches();
}

// By stack, so that a frame too narrow to draw counts, and one that recurs counts once.
function showMatches() {
  const matches = data.words.map((word) => view.pattern?.test(word));
  const matched = focus.stacks.filter((stack) => stack.frames.some((word) => matches[word]));
  byId("matched").textContent = view.pattern ? `Matched ${percent(total(matched), focus.width)}` : "";
}

function describe(node) {
  const few = (names) => names.slice(0, 5).join(", ") + (names.length > 5 ? ` and ${names.length - 5} more` : "");
  const reasons = reasonsOf(node.stacks).map(([word, part]) => `${data.words[word]} ${percent(part, node.width)}`);
  const hosts = ranked(node.stacks, (stack) => stack.hosts).map(([word]) => data.words[word]);
  const count = total(node.stacks, "count");
  const isInside = focus !== root && node.path.length > focus.path.length;
  const zoomed = isInside ? `${percent(node.width, focus.width)} of ${focus.name}, ` : "";
  return `${node.name}: ${duration(total(node.stacks, "time"))} off the CPU, ` +
    `${count.toLocaleString("en")} ${count === 1 ? "switch" : "switches"}, ` +
    `${zoomed}${percent(node.width, root.width)} of all\n${few(reasons)}${hosts.length ? `; on ${few(hosts)}` : ""}`;
}

function patternOf(text) {
  try {
    return text ? new RegExp(text, "i") : null;
  } catch {
    return new RegExp(text.replace(/\W/g, "\\$&"), "i"); // half typed, so take it literally
  }
}

function restore() {
  const saved = new URLSearchParams(location.hash.slice(1));
  const [reason, search] = [data.words.indexOf(saved.get("reason")), saved.get("search") ?? ""];
  Object.assign(view, {
    weight: ["time", "count"].find((weight) => weight === saved.get("weight")) ?? data.weight,
    owned: !saved.has("together"),
    inverted: saved.has("inverted"),
    reason: reason < 0 ? null : reason,
    zoom: saved.getAll("zoom").map((word) => data.words.indexOf(word)),
    search,
    pattern: patternOf(search),
  });
  [byId("weight").value, byId("owned").checked, byId("inverted").checked] = [view.weight, view.owned, view.inverted];
  if (byId("search").value !== search) byId("search").value = search;
  rebuild();
}

/** Back undoes it, unless it is only typing. */
function change(changes, how = "pushState") {
  const { weight, owned, inverted, reason, zoom, search } = { ...view, ...changes };
  const saved = new URLSearchParams([
    weight !== data.weight && ["weight", weight],
    !owned && ["together", ""],
    inverted && ["inverted", ""],
    reason !== null && ["reason", data.words[reason]],
    search && ["search", search],
    ...zoom.map((word) => word >= 0 && ["zoom", data.words[word]]),
  ].filter(Boolean));
  if (`${saved}` !== location.hash.slice(1)) history[how](null, "", `#${saved}`);
  restore();
}

function showDetails(event) {
  const node = nodeOf.get(event.target);
  byId("details").textContent = node ? describe(node) : HINT;
}

byId("details").textContent = HINT;
byId("weight").onchange = ({ target }) => change({ weight: target.value });
byId("owned").onchange = ({ target }) => change({ owned: target.checked, zoom: [] });
byId("inverted").onchange = ({ target }) => change({ inverted: target.checked, zoom: [] });
byId("search").oninput = ({ target }) => change({ search: target.value }, "replaceState");
byId("reset").onclick = () => {
  change({ zoom: [] });
  byId("graph").firstChild.focus({ preventScroll: true });
};
byId("graph").onclick = (event) => {
  const node = nodeOf.get(event.target);
  if (!node) return;
  change({ zoom: node.path });
  byId("graph").children[node.path.length].focus({ preventScroll: true });
};
document.addEventListener("mouseover", showDetails);
document.addEventListener("focusin", showDetails);
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    const wasInGraph = nodeOf.has(event.target);
    change({ search: "", zoom: [] });
    if (wasInGraph) byId("graph").firstChild.focus({ preventScroll: true });
  } else if (event.key === "/" && !event.target.matches("input, textarea")) {
    event.preventDefault();
    byId("search").focus();
  }
});
addEventListener("resize", draw);
addEventListener("popstate", restore);
restore();
