// Checks the name in the path with a pattern that can backtrack, and gives up after 2.5 s.
const http = require("node:http");
const vm = require("node:vm");

const check = new vm.Script("/^([a-z]+)*$/.test(name)");
const context = vm.createContext({ name: "" });

function isValid(name) {
  context.name = name;
  try {
    // A timeout costs a thread, so only long names get one.
    return check.runInContext(context, name.length > 16 ? { timeout: 2500 } : {});
  } catch {
    return false;
  }
}

const server = http.createServer((request, response) => response.end(`${isValid(request.url.slice(1))}\n`));
server.listen(0, "127.0.0.1", () => console.log(String(server.address().port)));
