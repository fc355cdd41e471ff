// The top of the chart: an overview of the whole timeline, and the time axis of the view.

const OVERVIEW = 24;
const HEAD = OVERVIEW + 24; // the overview and the axis
const TICK_STEPS = [
  ...indexes(9).flatMap((power) => [1, 2, 5].map((digit) => digit * 10 ** power)),
  ...[1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600].map((seconds) => seconds * SECOND),
];

/** [x, text] at round UTC times. */
function axisTicks(chart) {
  const digits = (step) => Math.max(0, 9 - Math.floor(Math.log10(step) + 1e-9));
  const perPixel = (chart.to - chart.from) / chart.raster.width;
  const step =
    TICK_STEPS.find((step) => step / perPixel >= 85 + 7 * digits(step)) ??
    DAY * Math.ceil((100 * perPixel) / DAY);
  const ticks = [];
  for (
    let time = Math.ceil((START_IN_DAY + chart.from) / step) * step - START_IN_DAY;
    time < chart.to;
    time += step
  ) {
    ticks.push([
      Math.round(chart.x(time)),
      step < DAY ? clock(time, digits(step)) : isoTime(time).slice(0, 10),
    ]);
  }
  return ticks;
}

function drawHead(chart, ticks) {
  const { pen, colours, gutter, raster } = chart;
  pen.font = `11px ${FONT}`;
  chart.box(0, 0, chart.width, HEAD, colours.paper);
  pen.drawImage(chart.overview, gutter, 0);
  const [left, right] = [chart.from, chart.to].map(
    (time) => gutter + (time / described.length) * raster.width,
  );
  chart.box(gutter, 0, left - gutter, OVERVIEW, `${colours.paper}a0`);
  chart.box(right, 0, chart.width - right, OVERVIEW, `${colours.paper}a0`);
  Object.assign(pen, { strokeStyle: colours.link, lineWidth: 1 });
  pen.strokeRect(Math.floor(left) + 0.5, 1.5, Math.max(right - left - 1, 2), OVERVIEW - 2);
  chart.text("Waiting, whole range", 8, OVERVIEW / 2 + 1, colours.faint);
  chart.text(`${isoTime(chart.from).slice(0, 10)} UTC`, 8, HEAD - 10, colours.faint);
  for (const [x, text] of ticks) {
    chart.box(x, HEAD - 16, 1, 16, colours.gap);
    if (x + 4 + pen.measureText(text).width < chart.width) chart.text(text, x + 4, HEAD - 10, colours.faint);
  }
  chart.box(0, HEAD - 1, chart.width, 1, colours.gap);
  chart.box(gutter - 1, 0, 1, chart.height, colours.rule);
}

/** All threads' waits over the whole timeline. */
function paintOverview(chart) {
  const strip = new Raster(chart.raster.width, OVERVIEW);
  const waiting = new Float64Array(strip.width);
  strip.begin(0, described.length);
  for (const { intervals } of chart.tracks.hosts) {
    const { state, start, end } = intervals;
    for (let row = 0; row < intervals.rows; row++) {
      if (state[row] !== State.WAIT) continue;
      const [left, right] = [start[row] * strip.scale, Math.min(end[row] * strip.scale, strip.width)];
      for (let x = left | 0; x < right; x++) waiting[x] += Math.min(right, x + 1) - Math.max(left, x);
    }
  }
  const most = waiting.reduce((a, b) => Math.max(a, b), 1);
  strip.fill(0, strip.width, 2, OVERVIEW, chart.colours.band);
  waiting.forEach((value, x) =>
    strip.fill(x, x + 1, OVERVIEW - Math.ceil((value / most) * (OVERVIEW - 4)), OVERVIEW, chart.colours.wait),
  );
  return strip.finish();
}
