// The canvas: the view's range, the names at the left, and the tracks that are scrolled into view.

const SHORTEST_VIEW = 100;
const SHORTEST_LABEL = 26;
const FONT = "system-ui, sans-serif";

class Chart {
  constructor(tracks) {
    Object.assign(this, { tracks, from: 0, to: described.length, selected: null, waker: null, brush: null });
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
      this.tracks.hosts.some((host) => host.connections.size) ? 260 : 200,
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

  y(track) {
    return HEAD + track.top - Math.round(this.scroller.scrollTop);
  }

  trackAt(y) {
    const track = this.tracks.all[this.tracks.seek(y - HEAD + this.scroller.scrollTop)];
    return y >= HEAD && y < this.y(track) + track.height ? track : null;
  }

  itemAt(x, y) {
    const [track, time] = [this.trackAt(y), this.time(x)];
    if (!track || x < this.gutter) return null;
    const gap = itemOf("gap", track.host, track.host.gaps, track.host.gaps.sequence.near(time));
    return gap ?? track.hit?.(time, this.time(x + 2) - time, y - this.y(track)) ?? null;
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

  scrollTo(track) {
    this.fitExtent();
    const y = this.y(track);
    if (y < HEAD || y + track.height > this.height)
      this.scroller.scrollTop = track.top - (this.height - HEAD) / 2;
  }

  fitExtent() {
    document.getElementById("extent").style.height = `${HEAD + this.tracks.height}px`;
  }

  redraw() {
    this.frame ||= requestAnimationFrame(() => this.draw());
  }

  /** For tracks: text inside a span, if it fits. */
  label(text, left, right, y, colour) {
    if (text && right - left >= SHORTEST_LABEL)
      this.labels.push([text, this.gutter + left + 4, right - left - 7, y, colour]);
  }

  /** For tracks: a sign at a time. */
  mark(sign, time, y, colour, align = "center") {
    const x = Math.round(this.x(time));
    if (x >= this.gutter) this.marks.set(`${sign} ${x} ${y}`, [sign, x, y, colour, align]);
  }

  draw() {
    const { pen, raster, colours, tracks } = this;
    cancelAnimationFrame(this.frame);
    Object.assign(this, { frame: 0, labels: [], marks: new Map() });
    this.fitExtent();
    const top = this.scroller.scrollTop;
    const visible = tracks.all.slice(tracks.seek(top), tracks.seek(top + this.height - HEAD) + 1);
    raster.begin(this.from, this.to);
    for (const track of visible) track.paint?.(this, this.y(track));

    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    Object.assign(pen, { imageSmoothingEnabled: false, textBaseline: "middle", font: `11px ${FONT}` });
    this.box(0, 0, this.width, this.height, colours.paper);
    const ticks = axisTicks(this);
    for (const [x] of ticks) this.box(x, HEAD, 1, this.height, colours.band);
    if (this.selected) this.shade(this.selected.start, this.selected.end, "1c");
    pen.drawImage(raster.finish(), this.gutter, 0);
    for (const [text, x, room, y, colour] of this.labels) this.text(this.fitted(text, room), x, y, colour);
    for (const mark of this.marks.values()) this.text(...mark);
    for (const track of visible) this.drawGaps(track);
    this.drawSelection();
    this.box(0, 0, this.gutter, this.height, colours.paper);
    for (const track of visible) this.drawName(track);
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

  drawGaps(track) {
    const { gaps } = track.host;
    for (const row of gaps.sequence.overlapping(this.from, this.to)) {
      const left = Math.max(Math.round(this.x(gaps.start[row])), this.gutter);
      const width = Math.max(Math.round(this.x(gaps.end[row])) - left, 1);
      this.box(left, this.y(track), width, track.height, this.hatch);
    }
  }

  drawName(track) {
    const { pen, colours, gutter } = this;
    const [y, middle] = [this.y(track), this.y(track) + Math.min(track.height, 26) / 2 + 1];
    if (track.group) {
      const isHost = track.group === track.host;
      this.box(0, y, isHost ? this.width : gutter, track.height, isHost ? colours.rule : colours.band);
      pen.font = `600 ${isHost ? 13 : 11}px ${FONT}`;
      const title = `${track.folded ? "▸" : "▾"} ${track.name}`;
      this.text(title, 8, middle, colours.ink);
      const after = 16 + pen.measureText(title).width;
      pen.font = `11px ${FONT}`;
      this.text(track.note, after, middle, colours.faint);
      return;
    }
    if (track.owner && track.owner === this.selected?.thread) this.box(0, y, gutter, track.height, colours.rule);
    if (!track.indent) this.box(0, y, this.width, 1, colours.band);
    pen.font = `11px ${FONT}`;
    this.text(track.note ?? "", gutter - 8, middle, colours.faint, "right");
    const [left, noted] = [20 + (track.indent ?? 0), pen.measureText(track.note ?? "").width];
    if (track.owner?.irqs && track.host.interrupts.rows) this.text("interrupts", 34, y + 31, colours.faint);
    if (!track.indent) pen.font = `12px ${FONT}`;
    this.text(
      this.fitted(track.name, gutter - left - noted - 14),
      left,
      middle,
      track.indent ? colours.faint : colours.ink,
    );
  }

  /** Outlines the selection, for a wait also the CPU that it waited for, and points to it from its waker. */
  drawSelection() {
    const { pen, colours, tracks, selected, waker, brush } = this;
    if (brush) this.shade(Math.min(...brush), Math.max(...brush), "40");
    if (!selected) return;
    Object.assign(pen, { strokeStyle: colours.ink, lineWidth: 1.5 });
    const outline = (track, from, to, top, bottom) => {
      if (track)
        pen.strokeRect(
          this.x(from),
          this.y(track) + top,
          Math.max(this.x(to) - this.x(from), 1),
          bottom - top,
        );
    };
    const track = tracks.trackOf(selected);
    const [top, bottom] = { interval: [5, 21], priority: [1, 5] }[selected.kind] ?? [22, 36];
    outline(track, selected.start, selected.end, top, bottom);
    const { intervals, cpus } = selected.host;
    for (let row = selected.row; selected.kind === "interval" && row <= selected.last; row++) {
      if (intervals.state[row] !== State.WAIT && intervals.state[row] !== State.RUN) break;
      outline(
        tracks.byOwner.get(cpus.get(intervals.cpu[row])),
        intervals.start[row],
        intervals.end[row],
        3,
        22,
      );
    }
    const source = waker && tracks.trackOf(waker);
    if (track && source)
      this.drawArrow(this.x(selected.start), this.y(source) + (waker.thread ? 13 : 30), this.y(track) + 13);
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
