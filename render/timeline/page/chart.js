// The canvas: the view's range, the names at the left, and the lanes that are scrolled into view.

const SHORTEST_VIEW = 100;
const SHORTEST_LABEL = 26;
const FONT = "system-ui, sans-serif";

class Chart {
  constructor(lanes) {
    Object.assign(this, { lanes, from: 0, to: described.length, selected: null, waker: null, brush: null });
    this.scroller = document.getElementById("scroller");
    this.canvas = document.getElementById("chart");
    this.pen = this.canvas.getContext("2d");
    this.onView = () => {};
    this.resize();
  }

  resize() {
    const { clientWidth, clientHeight } = this.scroller;
    [this.width, this.height] = [Math.max(clientWidth, 200), Math.max(clientHeight, 100)];
    this.gutter = Math.min(
      this.lanes.hosts.some((host) => host.connections.size) ? 260 : 200,
      this.width >> 1,
    );
    Object.assign(this.canvas, {
      width: this.width * devicePixelRatio,
      height: this.height * devicePixelRatio,
    });
    Object.assign(this.canvas.style, { width: `${this.width}px`, height: `${this.height}px` });
    this.colours = readColours();
    this.raster = new Raster(this.width - this.gutter, this.height);
    this.overview = paintOverview(this);
    this.hatch = this.paintHatch();
    this.draw();
  }

  x(time) {
    const x = this.gutter + ((time - this.from) / (this.to - this.from)) * this.raster.width;
    return Math.min(Math.max(x, -10), this.width + 10); // a canvas loses precision far outside itself
  }

  time(x) {
    return this.from + ((x - this.gutter) / this.raster.width) * (this.to - this.from);
  }

  y(lane) {
    return HEAD + lane.top - Math.round(this.scroller.scrollTop);
  }

  laneAt(y) {
    const lane = this.lanes.all[this.lanes.seek(y - HEAD + this.scroller.scrollTop)];
    return y >= HEAD && y < this.y(lane) + lane.height ? lane : null;
  }

  itemAt(x, y) {
    const [lane, time] = [this.laneAt(y), this.time(x)];
    if (!lane || x < this.gutter) return null;
    const gap = itemOf("gap", lane.host, lane.host.gaps, lane.host.gaps.track.near(time));
    return gap ?? lane.hit?.(time, this.time(x + 2) - time, y - this.y(lane)) ?? null;
  }

  show(from, to) {
    const length = Math.min(Math.max(to - from, SHORTEST_VIEW), described.length);
    this.from = Math.min(Math.max((from + to - length) / 2, 0), described.length - length);
    this.to = this.from + length;
    this.redraw();
    this.onView();
  }

  /** The time `around` stays where it is. */
  zoom(factor, around = (this.from + this.to) / 2) {
    const limited = Math.max(factor, SHORTEST_VIEW / (this.to - this.from));
    this.show(around - (around - this.from) * limited, around + (this.to - around) * limited);
  }

  pan(pixels) {
    const shift = this.time(this.gutter + pixels) - this.from;
    this.show(this.from + shift, this.to + shift);
  }

  zoomTo({ start, end }) {
    const margin = end > start ? end - start : (this.to - this.from) / 20;
    this.show(start - margin, end + margin);
  }

  scrollTo(lane) {
    this.fitExtent();
    const y = this.y(lane);
    if (y < HEAD || y + lane.height > this.height)
      this.scroller.scrollTop = lane.top - (this.height - HEAD) / 2;
  }

  fitExtent() {
    document.getElementById("extent").style.height = `${HEAD + this.lanes.height}px`;
  }

  redraw() {
    this.frame ||= requestAnimationFrame(() => this.draw());
  }

  /** For lanes: text inside a span, if it fits. */
  label(text, left, right, y, colour) {
    if (text && right - left >= SHORTEST_LABEL)
      this.labels.push([text, this.gutter + left + 4, right - left - 7, y, colour]);
  }

  /** For lanes: a sign at a time. */
  mark(sign, time, y, colour, align = "center") {
    const x = Math.round(this.x(time));
    if (x >= this.gutter) this.marks.set(`${sign} ${x} ${y}`, [sign, x, y, colour, align]);
  }

  draw() {
    const { pen, raster, colours, lanes } = this;
    cancelAnimationFrame(this.frame);
    Object.assign(this, { frame: 0, labels: [], marks: new Map() });
    this.fitExtent();
    const top = this.scroller.scrollTop;
    const visible = lanes.all.slice(lanes.seek(top), lanes.seek(top + this.height - HEAD) + 1);
    raster.begin(this.from, this.to);
    for (const lane of visible) lane.paint?.(this, this.y(lane));

    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    Object.assign(pen, { imageSmoothingEnabled: false, textBaseline: "middle", font: `11px ${FONT}` });
    this.box(0, 0, this.width, this.height, colours.paper);
    const ticks = axisTicks(this);
    for (const [x] of ticks) this.box(x, HEAD, 1, this.height, colours.band);
    if (this.selected) this.shade(this.selected.start, this.selected.end, "1c");
    pen.drawImage(raster.finish(), this.gutter, 0);
    for (const [text, x, room, y, colour] of this.labels) this.text(this.fitted(text, room), x, y, colour);
    for (const mark of this.marks.values()) this.text(...mark);
    for (const lane of visible) this.drawGaps(lane);
    this.drawSelection();
    this.box(0, 0, this.gutter, this.height, colours.paper);
    for (const lane of visible) this.drawName(lane);
    drawHead(this, ticks);
  }

  box(x, y, width, height, colour) {
    this.pen.fillStyle = colour;
    this.pen.fillRect(x, y, width, height);
  }

  shade(from, to, opacity) {
    const width = Math.max(this.x(to) - this.x(from), 1);
    this.box(this.x(from), HEAD, width, this.height, this.colours.link + opacity);
  }

  text(text, x, y, colour, align = "left") {
    Object.assign(this.pen, { fillStyle: colour, textAlign: align });
    this.pen.fillText(text, x, y);
  }

  fitted(text, room) {
    const width = this.pen.measureText(text).width;
    if (width <= room) return text;
    const letters = [...text];
    const kept = Math.floor((letters.length * room) / width) - 2;
    const isAmount = /^(≥ )?[\d.]+ \S+$|^CPU \d+$/.test(text); // cut short, it would be another
    return kept < 3 || isAmount ? "" : `${letters.slice(0, kept).join("")}…`;
  }

  drawGaps(lane) {
    const { gaps } = lane.host;
    for (const row of gaps.track.overlapping(this.from, this.to)) {
      const left = Math.max(Math.round(this.x(gaps.start[row])), this.gutter);
      const width = Math.max(Math.round(this.x(gaps.end[row])) - left, 1);
      this.box(left, this.y(lane), width, lane.height, this.hatch);
    }
  }

  drawName(lane) {
    const { pen, colours, gutter } = this;
    const [y, middle] = [this.y(lane), this.y(lane) + Math.min(lane.height, 26) / 2 + 1];
    if (lane.group) {
      const isHost = lane.group === lane.host;
      this.box(0, y, isHost ? this.width : gutter, lane.height, isHost ? colours.rule : colours.band);
      pen.font = `600 ${isHost ? 13 : 11}px ${FONT}`;
      const title = `${lane.folded ? "▸" : "▾"} ${lane.name}`;
      this.text(title, 8, middle, colours.ink);
      const after = 16 + pen.measureText(title).width;
      pen.font = `11px ${FONT}`;
      this.text(lane.note, after, middle, colours.faint);
      return;
    }
    if (lane.owner && lane.owner === this.selected?.thread) this.box(0, y, gutter, lane.height, colours.rule);
    if (!lane.indent) this.box(0, y, this.width, 1, colours.band);
    pen.font = `11px ${FONT}`;
    this.text(lane.note ?? "", gutter - 8, middle, colours.faint, "right");
    const [left, noted] = [20 + (lane.indent ?? 0), pen.measureText(lane.note ?? "").width];
    if (lane.owner?.irqs && lane.host.interrupts.rows) this.text("interrupts", 34, y + 31, colours.faint);
    if (!lane.indent) pen.font = `12px ${FONT}`;
    this.text(
      this.fitted(lane.name, gutter - left - noted - 14),
      left,
      middle,
      lane.indent ? colours.faint : colours.ink,
    );
  }

  /** Outlines the selection, for a wait also the CPU that it waited for, and points to it from its waker. */
  drawSelection() {
    const { pen, colours, lanes, selected, waker, brush } = this;
    if (brush) this.shade(Math.min(...brush), Math.max(...brush), "40");
    if (!selected) return;
    Object.assign(pen, { strokeStyle: colours.ink, lineWidth: 1.5 });
    const outline = (lane, from, to, top, bottom) => {
      if (lane)
        pen.strokeRect(
          this.x(from),
          this.y(lane) + top,
          Math.max(this.x(to) - this.x(from), 1),
          bottom - top,
        );
    };
    const lane = lanes.laneOf(selected);
    const [top, bottom] = { interval: [5, 21], priority: [1, 5] }[selected.kind] ?? [22, 36];
    outline(lane, selected.start, selected.end, top, bottom);
    const { intervals, cpus } = selected.host;
    for (let row = selected.row; selected.kind === "interval" && row <= selected.last; row++) {
      if (intervals.state[row] !== State.WAIT && intervals.state[row] !== State.RUN) break;
      outline(
        lanes.byOwner.get(cpus.get(intervals.cpu[row])),
        intervals.start[row],
        intervals.end[row],
        3,
        22,
      );
    }
    const source = waker && lanes.laneOf(waker);
    if (lane && source)
      this.drawArrow(this.x(selected.start), this.y(source) + (waker.thread ? 13 : 30), this.y(lane) + 13);
  }

  drawArrow(x, from, to) {
    const { pen } = this;
    pen.fillStyle = this.colours.ink;
    pen.beginPath();
    pen.moveTo(x, from);
    pen.bezierCurveTo(x - 30, from, x - 36, to, x - 6, to);
    pen.stroke();
    pen.beginPath();
    pen.arc(x, from, 3, 0, 2 * Math.PI);
    pen.moveTo(x, to);
    pen.lineTo(x - 8, to - 4);
    pen.lineTo(x - 8, to + 4);
    pen.fill();
  }

  paintHatch() {
    const tile = new Raster(8, 8);
    tile.fill(0, 8, 0, 8, this.colours.band);
    for (const y of indexes(8)) tile.fill(7 - y, 8 - y, y, y + 1, this.colours.gap);
    return this.pen.createPattern(tile.finish(), "repeat");
  }
}
