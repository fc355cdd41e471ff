// The mouse, touch and keyboard.

const DRAG_PIXELS = 4;
const ZOOM_STEP = 1.6;

function listen(chart, panel) {
  listenToPointer(chart, panel);
  const { tracks, scroller } = chart;
  const on = (id, type, action) => document.getElementById(id).addEventListener(type, action);
  const rearranged = () => {
    scroller.scrollTop = 0;
    panel.select(null);
  };
  on("zoom-in", "click", () => chart.zoom(1 / ZOOM_STEP));
  on("zoom-out", "click", () => chart.zoom(ZOOM_STEP));
  on("zoom-all", "click", () => chart.show(0, described.length));
  on("order", "change", ({ target }) => {
    tracks.order = target.value;
    tracks.arrange();
    rearranged();
  });
  const search = (text) => {
    tracks.search(text);
    rearranged();
    const [first] = tracks.listed;
    const track = tracks.words.length && first && tracks.byOwner.get(first[1]);
    if (track) chart.scrollTo(track);
  };
  const clear = () => search((document.getElementById("search").value = ""));
  listenToKeys(chart, panel, clear);
  on("search", "input", ({ target }) => search(target.value));
  on("search", "keydown", (event) => {
    const [worst] = event.key === "Enter" ? longest(tracks.listed, State.WAIT, 0, described.length, 1) : [];
    if (worst) panel.go(worst, true);
    if (event.key === "Escape") clear();
    if (worst || event.key === "Escape") scroller.focus();
  });
  scroller.addEventListener("scroll", () => {
    chart.redraw();
    chart.onView();
  });
  new ResizeObserver(() => chart.resize()).observe(scroller);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => chart.resize());
}

function listenToPointer(chart, panel) {
  const { canvas, scroller } = chart;
  const tooltip = document.getElementById("tooltip");
  let drag = null;

  const centreOn = (x) => {
    const [time, half] = [
      ((x - chart.gutter) / chart.raster.width) * described.length,
      (chart.to - chart.from) / 2,
    ];
    chart.show(time - half, time + half);
  };
  const hover = ({ offsetX: x, offsetY: y, clientX, clientY }) => {
    const [item, track] = [chart.itemAt(x, y), x < chart.gutter && chart.trackAt(y)];
    canvas.style.cursor = item || chart.trackAt(y)?.group ? "pointer" : "";
    tooltip.hidden = !item && (!track || Boolean(track.group));
    if (tooltip.hidden) return;
    tooltip.replaceChildren(...(item ? describe(item) : describeTrack(track)));
    const place = (at, size, room) => `${Math.max(0, at + 16 + size > room ? at - 12 - size : at + 16)}px`;
    tooltip.style.left = "0"; // so that the window's edge does not squeeze it while it is measured
    tooltip.style.top = place(clientY, tooltip.offsetHeight, innerHeight);
    tooltip.style.left = place(clientX, tooltip.offsetWidth, innerWidth);
  };

  canvas.addEventListener("pointerdown", ({ button, pointerId, offsetX: x, offsetY: y, shiftKey }) => {
    if (button !== 0) return;
    canvas.setPointerCapture(pointerId);
    const mode =
      x < chart.gutter ? "pan" : y < OVERVIEW ? "overview" : shiftKey || y < HEAD ? "brush" : "pan";
    drag = { mode, x, y, moved: false, time: chart.time(x) };
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!drag) return hover(event);
    const { offsetX: x, offsetY: y } = event;
    drag.moved ||= Math.hypot(x - drag.x, y - drag.y) > DRAG_PIXELS;
    if (!drag.moved) return;
    tooltip.hidden = true;
    if (drag.mode === "overview") centreOn(x);
    else if (drag.mode === "brush") chart.brush = [drag.time, chart.time(x)];
    else {
      chart.pan(drag.x - x);
      scroller.scrollTop += drag.y - y;
      Object.assign(drag, { x, y });
    }
    chart.redraw();
  });
  canvas.addEventListener("pointerup", ({ offsetX: x, offsetY: y }) => {
    if (!drag) return;
    const [{ mode, moved }, { brush }, track] = [drag, chart, chart.trackAt(y)];
    drag = chart.brush = null;
    if (brush) chart.show(Math.min(...brush), Math.max(...brush));
    else if (mode === "overview") centreOn(x);
    else if (!moved && track?.group) chart.tracks.toggle(track.group);
    else if (!moved) panel.select(chart.itemAt(x, y));
    chart.redraw();
    chart.onView();
  });
  canvas.addEventListener("pointercancel", () => (drag = chart.brush = null));
  canvas.addEventListener("pointerleave", () => (tooltip.hidden = true));
  canvas.addEventListener("dblclick", ({ offsetX, offsetY }) => {
    const item = chart.itemAt(offsetX, offsetY);
    if (item) chart.zoomTo(item);
  });
  canvas.addEventListener(
    "wheel",
    (event) => {
      tooltip.hidden = true;
      if (event.offsetX < chart.gutter) return; // the browser scrolls
      event.preventDefault();
      const [across, down] = [event.deltaX, event.deltaY].map((delta) => delta * (event.deltaMode ? 30 : 1));
      if (event.shiftKey || Math.abs(across) > Math.abs(down)) chart.pan(across || down);
      else chart.zoom(Math.exp(down / 300), chart.time(event.offsetX));
    },
    { passive: false },
  );
}

function listenToKeys(chart, panel, clearSearch) {
  const step = (side) => {
    const item = chart.selected;
    if (item?.kind !== "interval") return chart.pan(side * 120);
    const other = intervalItem(item.host, neighbour(item.frame, side > 0 ? item.last : item.row, side));
    if (other) panel.go(other);
  };
  const zoomIn = () => chart.zoom(1 / ZOOM_STEP);
  const zoomOut = () => chart.zoom(ZOOM_STEP);
  const actions = {
    w: zoomIn,
    "+": zoomIn,
    s: zoomOut,
    "-": zoomOut,
    a: () => chart.pan(-120),
    d: () => chart.pan(120),
    0: () => chart.show(0, described.length),
    f: () => chart.selected && chart.zoomTo(chart.selected),
    "/": () => document.getElementById("search").focus(),
    arrowleft: () => step(-1),
    arrowright: () => step(1),
    escape: () => (chart.selected ? panel.select(null) : chart.tracks.text && clearSearch()),
  };
  addEventListener("keydown", (event) => {
    const action = actions[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select"))
      return;
    event.preventDefault();
    action();
  });
}
