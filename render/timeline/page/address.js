// The address holds the whole state, as #FROM-TO in nanoseconds and then whatever else differs from the start.
// Each selection is a step of the browser's history.

const SETTLE_MS = 150;
const GROUPS = ["cpus", "connections", "threads"];

function itemName(hosts, { host, frame, row, thread }) {
  const [name] = [...host.frames].find(([, each]) => each === frame);
  return [hosts.indexOf(host), name, row, ...(thread && name !== "interval" ? [thread.index] : [])].join(".");
}

function namedItem(hosts, text) {
  const [, place, name, kind, row, thread] = text?.match(/^(\d+)\.(([a-z]+)\d*)\.(\d+)(?:\.(\d+))?$/) ?? [];
  const [host, frame] = [hosts[place], hosts[place]?.frames.get(name)];
  if (!frame || row >= frame.rows) return null;
  if (kind === "interval") return intervalItem(host, Number(row));
  return { ...itemOf(kind, host, frame, Number(row)), thread: host.threads[kind === "priority" ? frame.thread[row] : thread] };
}

function keepInAddress(chart, panel) {
  const { tracks, scroller } = chart;
  const { hosts } = tracks;
  const groups = new Map(
    hosts.flatMap((host, place) => [[`${place}`, host], ...GROUPS.map((name) => [`${place}.${name}`, host[name]])]),
  );
  const foldedAtFirst = new Set(tracks.folded);
  let [timer, restoring] = [0, false];

  function state() {
    const toggled = [...groups].filter(([, group]) => tracks.folded.has(group) !== foldedAtFirst.has(group));
    const others = Object.entries({
      find: tracks.text,
      order: tracks.order !== "stalled" && tracks.order,
      toggled: toggled.map(([name]) => name).join(" "),
      item: chart.selected && itemName(hosts, chart.selected),
      scroll: Math.round(scroller.scrollTop),
    }).filter(([, value]) => value);
    const rest = others.length ? `&${new URLSearchParams(others)}` : "";
    return `#${Math.round(chart.from)}-${Math.round(chart.to)}${rest}`;
  }

  function restore() {
    clearTimeout(timer);
    restoring = true;
    const [, from = 0, to = described.length] = location.hash.match(/^#(\d{1,16})-(\d{1,16})(?:&|$)/) ?? [];
    const saved = new URLSearchParams(location.hash.slice(1));
    const toggled = saved.get("toggled")?.split(" ") ?? [];
    const order = document.getElementById("order");
    order.value = saved.get("order");
    tracks.order = order.value ||= "stalled";
    tracks.folded = new Set(
      [...groups].filter(([name, group]) => foldedAtFirst.has(group) !== toggled.includes(name)).map(([, group]) => group),
    );
    tracks.search((document.getElementById("search").value = saved.get("find") ?? ""));
    chart.show(Number(from), Number(to));
    panel.select(namedItem(hosts, saved.get("item")));
    chart.fitExtent();
    scroller.scrollTop = Number(saved.get("scroll"));
    restoring = false;
  }

  const save = () => history.replaceState(history.state, "", state());
  chart.onView = () => {
    const [from, to] = [chart.from, chart.to].map(Math.round);
    document.getElementById("view").textContent = `${duration(to - from)} from ${clock(from)}`;
    clearTimeout(timer);
    timer = setTimeout(() => {
      save();
      if (!chart.selected) panel.refresh();
    }, SETTLE_MS);
  };
  // Before a link moves the view, so that Back returns to where it was.
  panel.onLeave = save;
  panel.onSelect = () => {
    if (restoring) return;
    const before = new URLSearchParams(location.hash.slice(1)).get("item");
    if (before === (chart.selected && itemName(hosts, chart.selected))) chart.onView();
    else history.pushState({ depth: (history.state?.depth ?? 0) + 1 }, "", state());
  };
  history.scrollRestoration = "manual";
  addEventListener("popstate", restore);
  restore();
}
