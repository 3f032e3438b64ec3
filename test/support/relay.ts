import { once } from "node:events";
import { connect, createServer } from "node:net";
import { onTestFinished } from "vitest";

/** A TCP relay to `target`. While it is cut, bytes vanish and nothing is closed, as on a real network. */
export async function startRelay(target) {
  const [host, port] = target.split(":");
  const sockets = new Set();
  let isCut = false;
  const server = createServer((near) => {
    const far = connect(Number(port), host);
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from.setNoDelay());
      from.on("data", (bytes) => isCut || to.write(bytes));
      from.on("error", () => undefined).on("close", () => (sockets.delete(from), isCut || to.destroy()));
    }
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const dropAll = () => sockets.forEach((socket) => socket.destroy());
  onTestFinished(() => (dropAll(), void server.close()));
  return {
    address: `127.0.0.1:${server.address().port}`,
    cut: () => void (isCut = true),
    restore: () => ((isCut = false), dropAll()),
  };
}
