// lookups.js PORT COUNT: resolves a new name every 30 ms, at a name server on loopback.
const { Resolver } = require("node:dns/promises");
const { setTimeout: sleep } = require("node:timers/promises");

async function main(port, count) {
  const resolver = new Resolver({ timeout: 1000, tries: 8 });
  resolver.setServers([`127.0.0.1:${port}`]);
  let longest = 0;
  for (let n = 0; n < count; n++) {
    const started = performance.now();
    await resolver.resolve4(`host${n}.shop.test`);
    longest = Math.max(longest, performance.now() - started);
    await sleep(30);
  }
  console.log(String(longest / 1000));
}

main(...process.argv.slice(2).map(Number));
