// A cluster whose sync-barrier and workers each have a host of their own, on a slow network. Redis, the other services
// and storage are with this process, since no superstep waits for them.
import { mkdtempSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { startCluster } from "./cluster.js";
import { inCheckout } from "./command.js";
import { startRedis } from "./redis.js";
import { openRelay } from "./relay.js";
import { createSlowNetwork } from "./slow-network.js";

/** What each superstep added to the readings before it. */
const stepsOf = (readings) =>
  readings
    .slice(1)
    .map((now, at) =>
      Object.fromEntries(Object.entries(now).map(([name, value]) => [name, value - readings[at][name]])),
    );

/**
 * Calls `use` with a function that trains a model on some hosts, with one container on each. The count of hosts must
 * never fall. Everything is removed afterwards, and also if this process is killed.
 */
export async function withHosts(link, use) {
  const stops = [];
  try {
    const network = await createSlowNetwork(link);
    stops.push(network.close);
    const redis = await startRedis({ persist: true });
    stops.push(redis.stop);
    // Redis listens on loopback alone.
    const relay = await openRelay(`127.0.0.1:${redis.port}`, { host: network.ownAddress });
    stops.push(relay.close);
    const barrierHost = await network.addHost();
    const cluster = await startCluster({
      redis: `redis://${relay.address}`,
      host: network.ownAddress,
      barrierHost,
      workers: [],
      // Sixteen hosts share this machine's cores, and start their containers all at once.
      lease: "30s",
      env: { LOCKSTEP_ALLOW_PLAINTEXT: "true" },
      // The hosts share /proc and /dev/shm, through which containers would otherwise find each other.
      workerEnv: { LOCKSTEP_TRANSPORT: "tcp" },
    });
    stops.push(cluster.stop);

    /** Gives the result, the saved model, and each superstep's time and bytes. */
    async function train(hosts, job, options) {
      const added = [];
      while (cluster.workers.length + added.length < hosts) added.push(await network.addHost());
      await Promise.all(added.map((host) => cluster.addWorker(1, { LOCKSTEP_LISTEN: `${host.address}:0` }, host)));
      const output = join(mkdtempSync(join(cluster.folder, "job-")), "output");
      const counter = { file: inCheckout("test/support/count-traffic.ts"), params: { barrierPid: barrierHost.pid } };
      const final = await cluster.run(job, { ...options, containers: hosts, output, interceptors: [counter] });
      if (final.state !== "SUCCEEDED") throw new Error(`${job} failed on ${hosts} hosts: ${final.error}`);
      if (final.epochs > 1) throw new Error(`${job} took ${final.epochs} epochs on ${hosts} hosts.`);
      const saved = (name) => readFileSync(join(output, name), "utf8");
      return { result: final.result, model: saved("model.json"), steps: stepsOf(JSON.parse(saved("traffic.json"))) };
    }
    return await use(train);
  } finally {
    for (const stop of stops.reverse()) await stop();
  }
}
