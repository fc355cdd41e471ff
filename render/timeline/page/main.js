// Puts the page together. The address keeps the view, as #FROM-TO in nanoseconds, so that it can be passed on.

const LEGEND = {
  run: "running",
  wait: "waiting for a CPU",
  blocked: "blocked",
  sleep: "asleep",
  irq: "IRQ",
  softirq: "softirq",
  work: "work item",
  lent: "priority lent",
  unknown: "not known",
  gap: "no detail",
};
const SETTLE_MS = 150;
const page = {};

function followView(chart, panel) {
  let timer;
  chart.onView = () => {
    const [from, to] = [chart.from, chart.to].map(Math.round);
    document.getElementById("view").textContent = `${duration(to - from)} from ${clock(from)}`;
    clearTimeout(timer);
    timer = setTimeout(() => {
      history.replaceState(null, "", `#${from}-${to}`);
      if (!chart.selected) panel.refresh();
    }, SETTLE_MS);
  };
  const restore = () => {
    const [, from = 0, to = described.length] = location.hash.match(/^#(\d{1,16})-(\d{1,16})$/) ?? [];
    chart.show(Number(from), Number(to));
  };
  addEventListener("hashchange", restore);
  restore();
}

async function main() {
  const hosts = await loadHosts();
  const where = hosts.length > 1 ? `${hosts.length} hosts` : hosts[0].name;
  const range = `${where}, ${duration(described.length)} from ${isoTime(0).slice(0, 19).replace("T", " ")} UTC`;
  document.title = `${range} · stallscope`;
  document.getElementById("range").textContent = range;
  const keys = Object.entries(LEGEND).map(([colour, meaning]) => element("li", "", swatch(colour), meaning));
  document.getElementById("legend").append(...keys);
  page.chart = new Chart(new Tracks(hosts));
  page.panel = new Panel(page.chart);
  followView(page.chart, page.panel);
  listen(page.chart, page.panel);
  document.body.dataset.ready = "";
}

main().catch((error) => {
  document.getElementById("range").textContent =
    `This timeline cannot be shown (${error}). It needs a whole file and a browser from 2023 or later.`;
  throw error;
});
