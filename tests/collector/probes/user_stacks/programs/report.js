// Leaves its input unread while it computes.
function buildReport(until) {
  let total = 0;
  while (Date.now() < until) for (let row = 0; row < 1e6; row++) total += Math.sqrt(row);
  return total;
}

console.log(process.pid);
buildReport(Date.now() + Number(process.argv[2]));
process.stdin.resume();
