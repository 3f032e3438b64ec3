import { randomInt } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";

// The kernel hands out ports from 32768 up, to any connection, so one of those may be taken before its server starts.
// Each of the runner's workers has a range of its own below that.
const rangeSize = 3_000;
const firstPort = 20_000 + rangeSize * (Number(process.env.VITEST_POOL_ID ?? 0) % 4);
let turn = randomInt(rangeSize);

/** A loopback port that is free, and that no other test is given. */
export async function freePort() {
  for (;;) {
    const port = firstPort + (turn++ % rangeSize);
    const server = createServer().listen(port, "127.0.0.1");
    try {
      await once(server, "listening");
      await once(server.close(), "close");
      return port;
    } catch (error) {
      if (error.code !== "EADDRINUSE") throw error;
    }
  }
}

export const freePorts = (count) => Promise.all(Array.from({ length: count }, freePort));
