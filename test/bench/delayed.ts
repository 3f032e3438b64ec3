// Supersteps through relays that hold every byte for a millisecond, beside the same relays without the delay.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { records } from "../../cluster/records.js";
import { systemWorld } from "../../cluster/world.js";
import { ZnodeClient } from "../../cluster/znode-client.js";
import { serviceToken } from "../support/cluster.js";
import { inCheckout } from "../support/command.js";
import { containers, withCluster } from "./cluster.js";

/** Each process listens on 127.0.0.1 and advertises this, where a relay takes the same port. */
const relayHost = "127.0.0.2";

async function relay(address, delayMs) {
  const port = Number(address.split(":")[1]);
  const server = createServer({ noDelay: true }, (near) => {
    const far = connect({ port, host: "127.0.0.1", noDelay: true });
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      from.on("data", (bytes) => (delayMs > 0 ? setTimeout(() => to.write(bytes), delayMs) : to.write(bytes)));
      from.on("error", () => undefined).on("close", () => setTimeout(() => to.destroy(), delayMs));
    }
  });
  await once(server.listen(port, relayHost), "listening");
  return server;
}

async function measure({ client, syncBarriers: [{ address }], until }, job, delayMs) {
  const relays = [await relay(address, delayMs)];
  const znodes = new ZnodeClient(systemWorld, {
    addresses: [address],
    credentials: { token: serviceToken },
    leaseMs: 8_000,
  });
  const options = { ...containers(4), params: { rounds: job === "empty" ? 300 : 15 } };
  const { jobId } = await client.submit(inCheckout(`test/bench/jobs/${job}.ts`), options);
  await until(jobId, ({ state }) => state === "RUNNING");
  const { placements } = records.epoch.decode((await znodes.get(`/jobs/${jobId}/barrier/epoch`)).data);
  for (const { dataAddress } of placements) relays.push(await relay(dataAddress, delayMs));
  const { result, error } = await client.wait(jobId);
  znodes.close();
  await Promise.all(relays.map((server) => once(server.close(), "close")));
  if (error) throw new Error(error);
  return result.medianMs;
}

export const delayed = () =>
  withCluster(
    async ({ cluster, untilIdle }) => {
      const rows = [];
      for (const job of ["empty", "vector"]) {
        const times = [];
        for (const delayMs of [1, 0]) times.push(await untilIdle().then(() => measure(cluster, job, delayMs)));
        rows.push({ name: `${job} with 1 ms each way, ms`, ours: times[0], peer: "no delay", theirs: times[1] });
      }
      return rows;
    },
    {
      barrierEnv: { LOCKSTEP_ADVERTISE: relayHost },
      workerEnv: { LOCKSTEP_ADVERTISE: relayHost, LOCKSTEP_TRANSPORT: "tcp" },
    },
  );
