// Puts the page together.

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
const page = {};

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
  keepInAddress(page.chart, page.panel);
  listen(page.chart, page.panel);
  document.body.dataset.ready = "";
}

main().catch((error) => {
  document.getElementById("range").textContent =
    `This timeline cannot be shown (${error}). It needs a whole file and a browser from 2023 or later.`;
  throw error;
});
