// Paints sequences straight into pixels, which costs the same for each span however many there are.
// Where several share a pixel column, each colour's height is its share of the time, and at least one pixel.

const WIDE = 2; // pixels from which a span is drawn as itself
const STATE_COLOURS = {
  [State.UNKNOWN]: "unknown",
  [State.RUN]: "run",
  [State.WAIT]: "wait",
  [State.BLOCKED]: "blocked",
  [State.SLEEP]: "sleep",
};
const THREAD_COLOURS = [
  "#8fbbe8",
  "#93d3b5",
  "#c9b1ea",
  "#eab4c6",
  "#c5d68c",
  "#8ad0dc",
  "#d9bfa0",
  "#aeb7ee",
  "#e3aee0",
  "#b0c9a6",
  "#efc2a8",
];
const PIXELS = new Map();

function readColours() {
  const style = getComputedStyle(document.documentElement);
  const names =
    "paper band rule ink faint link run wait blocked sleep unknown irq softirq work lent queue peak gap";
  return Object.fromEntries(
    names.split(" ").map((name) => [name, style.getPropertyValue(`--${name}`).trim()]),
  );
}

function pixel(colour) {
  const known = PIXELS.get(colour);
  if (known) return known;
  const bytes = [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
  return PIXELS.set(colour, new Int32Array(Uint8Array.of(...bytes, 255).buffer)[0]).get(colour);
}

class Raster {
  constructor(width, height) {
    Object.assign(this, { width, height, canvas: new OffscreenCanvas(width, height) });
    this.image = new ImageData(width, height);
    this.pixels = new Int32Array(this.image.data.buffer);
    this.sums = Array.from({ length: 5 }, () => new Float32Array(width));
    this.leader = new Int32Array(width);
  }

  begin(from, to) {
    Object.assign(this, { from, to, scale: this.width / (to - from) });
    this.pixels.fill(0);
  }

  finish() {
    this.canvas.getContext("2d").putImageData(this.image, 0, 0);
    return this.canvas;
  }

  fill(left, right, top, bottom, colour) {
    if (top >= bottom) return;
    const { width, pixels } = this;
    const value = pixel(colour);
    for (let y = Math.max(top, 0); y < Math.min(bottom, this.height); y++) {
      if (right - left === 1) pixels[y * width + left] = value;
      else pixels.fill(value, y * width + left, y * width + right);
    }
  }

  /**
   * Calls wide(row, left, right) for each wide span in view, if it is given. For the rest it calls
   * narrow(first, stop, x, from, to): the spans at those positions lie in column x, which covers that time.
   * A call for each span would take most of a frame.
   */
  sweep(sequence, wide, narrow) {
    const { from, to, scale, width } = this;
    const { start, end, rows } = sequence;
    for (const sums of this.sums) sums.fill(0);
    for (let i = sequence.seek(from); i < rows.length && start[i] < to; i++) {
      if (end[i] <= from || end[i] === start[i]) continue;
      const left = Math.max((start[i] - from) * scale, 0);
      const right = Math.min((end[i] - from) * scale, width);
      if (wide && right - left >= WIDE) {
        wide(rows[i], Math.round(left), Math.round(right));
        continue;
      }
      const first = i;
      for (let x = left | 0; x < right; x++) {
        const edge = from + (x + 1) / scale;
        if (x + 1 >= right) while (i + 1 < rows.length && end[i + 1] <= edge) i++;
        narrow(first, i + 1, x, from + x / scale, edge);
      }
    }
  }

  /** How much of the column from `from` to `to` the span at this position takes. */
  share({ start, end }, i, from, to) {
    const ns = (end[i] < to ? end[i] : to) - (start[i] > from ? start[i] : from);
    return ns > 0 ? ns * this.scale : 0;
  }

  /** Piles up the sums from the bottom. */
  stack(top, bottom, colours) {
    const height = bottom - top;
    for (let x = 0; x < this.width; x++) {
      let y = bottom;
      let share = 0;
      let later = 0;
      for (let k = 0; k < colours.length; k++) later += colours[k] && this.sums[k][x] > 0 ? 1 : 0;
      for (let k = 0; later; k++) {
        if (!colours[k] || this.sums[k][x] <= 0) continue;
        share += this.sums[k][x];
        later--;
        const next = Math.max(top + later, Math.min(y - 1, bottom - Math.round(share * height)));
        this.fill(x, x + 1, next, y, colours[k]);
        y = next;
      }
    }
  }

  /** Spans of one colour, at full height however short they are. */
  marks(sequence, top, bottom, colour, onWide) {
    const [seen] = this.sums;
    const wide = (row, left, right) => {
      this.fill(left, right, top, bottom, colour);
      onWide?.(row, left, right);
    };
    this.sweep(sequence, wide, (first, stop, x, from, to) => {
      for (let i = first; i < stop; i++) seen[x] += this.share(sequence, i, from, to);
    });
    // A short one is a stub, so that a thousand ticks do not look like a CPU full of them.
    for (let x = 0; x < this.width; x++) {
      const height = Math.round((bottom - top) * (0.25 + 0.75 * Math.min(seen[x], 1)));
      if (seen[x]) this.fill(x, x + 1, bottom - height, bottom, colour);
    }
  }

  /** A thread's states. Sleep is a thin line, so that the rest stands out. */
  states(sequence, state, top, bottom, colours, onWide) {
    const { sums } = this;
    const line = bottom - 2;
    const wide = (row, left, right) => {
      this.fill(
        left,
        right,
        state[row] === State.SLEEP ? line : top,
        bottom,
        colours[STATE_COLOURS[state[row]]],
      );
      onWide(row, left, right);
    };
    this.sweep(sequence, wide, (first, stop, x, from, to) => {
      for (let i = first; i < stop; i++) sums[state[sequence.rows[i]]][x] += this.share(sequence, i, from, to);
    });
    for (let x = 0; x < this.width; x++)
      if (sums[State.SLEEP][x]) this.fill(x, x + 1, line, bottom, colours.sleep);
    this.stack(
      top,
      bottom,
      indexes(State.SLEEP).map((kind) => colours[STATE_COLOURS[kind]]),
    );
  }

  /** A CPU's runs. A shared column is as high as the CPU was busy, in the colour of who had most of it. */
  holders(sequence, thread, top, bottom, colourOf, onWide) {
    const { leader } = this;
    const [busy, lead] = this.sums;
    const wide = (row, left, right) => {
      this.fill(left, right - (right - left > 4 ? 1 : 0), top, bottom, colourOf(thread[row]));
      onWide(row, left, right);
    };
    this.sweep(sequence, wide, (first, stop, x, from, to) => {
      for (let i = first; i < stop; i++) {
        const share = this.share(sequence, i, from, to);
        const holder = thread[sequence.rows[i]];
        busy[x] += share;
        lead[x] += leader[x] === holder ? share : -share;
        if (lead[x] < 0) {
          leader[x] = holder;
          lead[x] = -lead[x];
        }
      }
    });
    for (let x = 0; x < this.width; x++) {
      const height = Math.ceil(Math.min(busy[x], 1) * (bottom - top));
      if (height) this.fill(x, x + 1, bottom - height, bottom, colourOf(leader[x]));
    }
  }

  /** A value over time: its mean in each column, and behind that its peak. Returns the value at the top. */
  counter(sequence, values, top, bottom, colours, least = 1) {
    const [mean, peak, unknown] = this.sums;
    this.sweep(sequence, null, (first, stop, x, from, to) => {
      let sum = 0;
      let highest = peak[x];
      for (let i = first; i < stop; i++) {
        const value = values[sequence.rows[i]];
        const share = this.share(sequence, i, from, to);
        if (value < 0) unknown[x] += share;
        else sum += value * share;
        if (value > highest) highest = value;
      }
      mean[x] += sum;
      peak[x] = highest;
    });
    const most = peak.reduce((a, b) => Math.max(a, b), least);
    const level = (value) =>
      bottom - Math.min(bottom - top, Math.ceil((value / most) * (bottom - top) - 0.01));
    for (let x = 0; x < this.width; x++) {
      this.fill(x, x + 1, level(peak[x]), bottom, colours.peak);
      this.fill(x, x + 1, level(mean[x]), bottom, colours.queue);
      if (unknown[x])
        this.fill(x, x + 1, top, top + Math.ceil(Math.min(unknown[x], 1) * (bottom - top)), colours.unknown);
    }
    return most;
  }
}
