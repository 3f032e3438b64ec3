import { once } from "node:events";
import { connect, createServer } from "node:net";
import { onTestFinished } from "vitest";

/** A TCP relay to `target`. While it is cut, bytes vanish and nothing is closed, as on a real network. */
export async function openRelay(target, { host = "127.0.0.1", port = 0 } = {}) {
  const [targetHost, targetPort] = target.split(":");
  const sockets = new Set();
  let isCut = false;
  const server = createServer((near) => {
    const far = connect(Number(targetPort), targetHost);
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from.setNoDelay());
      from.on("data", (bytes) => isCut || to.write(bytes));
      from.on("error", () => undefined).on("close", () => (sockets.delete(from), isCut || to.destroy()));
    }
  }).listen(port, host);
  await once(server, "listening");
  const dropAll = () => sockets.forEach((socket) => socket.destroy());
  return {
    address: `${host}:${server.address().port}`,
    cut: () => void (isCut = true),
    restore: () => ((isCut = false), dropAll()),
    close: () => (dropAll(), void server.close()),
  };
}

/** A relay for the current test. */
export async function startRelay(target, options) {
  const relay = await openRelay(target, options);
  onTestFinished(relay.close);
  return relay;
}
