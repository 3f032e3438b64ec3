// What one team's flood of calls costs another team. The flood comes from a process of its own, at the lowest priority,
// so that the figure shows the resource-manager's share and not the machine's.
import { fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { setPriority, tmpdir } from "node:os";
import { join } from "node:path";
import { Client } from "../../dist/client.js";
import { inCheckout } from "../support/command.js";
import { containers, withCluster } from "./cluster.js";

const callsInFlight = 2_000;
const tokenOf = (team) => `${team}-token-for-the-benchmark`;

/** It lists a page of jobs, which is the dearest call that changes nothing, again and again. */
async function beTheFlood(address) {
  setPriority(19);
  const client = new Client({ address, token: tokenOf("flood"), tls: false });
  const commands = join(process.argv[3], "job.yaml");
  writeFileSync(commands, "groups: [{ name: a, command: [sleep, 1], cores: 64 }]");
  for (let n = 0; n < 100; n++) await client.submit(commands);
  process.on("disconnect", () => process.exit());
  let answers = 0;
  async function callForEver() {
    for (;;) {
      await client.jobs()[Symbol.asyncIterator]().next();
      if (++answers === callsInFlight / 4) process.send("flooding");
    }
  }
  await Promise.all(Array.from({ length: callsInFlight }, callForEver));
}

async function measureCalm(client) {
  const { jobId } = await client.submit(inCheckout("test/bench/jobs/empty.ts"), containers(2));
  const { result } = await client.wait(jobId);
  const times = [];
  for (let n = 0; n < 300; n++) {
    const startMs = performance.now();
    await client.status(jobId);
    times.push(performance.now() - startMs);
  }
  times.sort((a, b) => a - b);
  return {
    "a status, ms": times[150],
    "its 99th percentile, ms": times[297],
    "an empty superstep, ms": result.medianMs,
  };
}

export async function flood() {
  const folder = mkdtempSync(join(tmpdir(), "lockstep-bench-"));
  const teams = ["calm", "flood"].map((name) => ({ name, tokenFile: name, cores: 2 }));
  for (const { name } of teams) writeFileSync(join(folder, name), tokenOf(name));
  writeFileSync(join(folder, "teams.yaml"), JSON.stringify({ teams }));
  const measure = async ({ cluster }) => {
    const address = cluster.clientEnv.LOCKSTEP_ADDRESS;
    const client = new Client({ address, token: tokenOf("calm"), tls: false });
    await measureCalm(client);
    const quiet = await measureCalm(client);
    const flooder = fork(import.meta.filename, [address, folder]);
    try {
      await once(flooder, "message");
      const flooded = await measureCalm(client);
      return Object.keys(quiet).map((name) => ({
        name: `Beside a flood: ${name}`,
        ours: flooded[name],
        peer: "no flood",
        theirs: quiet[name],
      }));
    } finally {
      flooder.kill();
      client.close();
    }
  };
  return withCluster(measure, { workers: [4], env: { LOCKSTEP_TEAMS: join(folder, "teams.yaml") } }).finally(() =>
    rmSync(folder, { recursive: true }),
  );
}

if (process.argv[1] === import.meta.filename) await beTheFlood(process.argv[2]);
