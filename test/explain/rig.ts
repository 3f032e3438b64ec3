// A real cluster in which to plant causes of slowness, and the records of the jobs that run in it.
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { stringify } from "yaml";
import { records } from "../../cluster/records.js";
import { keys } from "../../cluster/storage-layout.js";
import { Client } from "../../dist/client.js";
import { startCluster } from "../support/cluster.js";
import { inCheckout } from "../support/command.js";
import { signal } from "../support/processes.js";

export const jobFile = (name) => inCheckout(`test/explain/jobs/${name}.ts`);

const teamCeilings = { narrow: 2, wide: 4 };
const tokenOf = (team) => `${team}-token-for-tests`;

/** What `explain` reads of a job that has ended, without the paths of the machine that it ran on. */
function recordsOf({ storage }, jobId, folder) {
  const read = (type, key) => type.decode(readFileSync(join(storage, key)));
  const { spec, inputs } = read(records.submission, keys.submission(jobId));
  const { job } = read(records.final, keys.final(jobId));
  const kept = {
    job: { ...job, error: job.error.split("\n")[0], request: undefined, output: undefined, pageUrl: "" },
    submission: {
      spec: { ...spec, inputs: [], givenPaths: undefined, paramsJson: "", timeZone: "", locale: "" },
      inputs: inputs.map(({ path }) => ({ path: basename(path) })),
    },
    profile: { ...read(records.profile, keys.profile(jobId)), series: [], trace: {} },
  };
  const rounded = (_key, value) => (typeof value === "number" ? Math.round(1_000 * value) / 1_000 : value);
  return JSON.parse(JSON.stringify(kept, rounded).replaceAll(folder, ""));
}

/** Calls `use` with two workers of two cores, a third that is drained, and two teams. */
export async function withRig(use) {
  const folder = mkdtempSync(join(tmpdir(), "lockstep-explain-"));
  function file(name, content) {
    if (!existsSync(join(folder, name))) writeFileSync(join(folder, name), content());
    return join(folder, name);
  }
  const teams = Object.entries(teamCeilings).map(([name, maxCores]) => ({
    ...{ name, cores: 0, maxCores },
    tokenFile: file(`${name}.token`, () => tokenOf(name)),
  }));
  const env = { LOCKSTEP_TEAMS: file("teams.yaml", () => stringify({ teams })) };
  const cluster = await startCluster({ workers: [2, 2, 2], pool: 2, env });
  const address = cluster.clientEnv.LOCKSTEP_ADDRESS;
  const clients = Object.fromEntries(teams.map(({ name }) => [name, new Client({ address, token: tokenOf(name) })]));
  const submitted = [];
  const spare = "worker-3";
  const drain = (worker, ...flags) => cluster.lockstep(["drain", worker, ...flags]);

  const rig = {
    cluster,
    file,

    async submit(job, { team, ...options }) {
      const { jobId } = await (clients[team] ?? cluster.client).submit(job, options);
      submitted.push(jobId);
      return jobId;
    },

    /** Its containers, once the job has done that many supersteps. */
    async reached(jobId, count) {
      const isThere = ({ supersteps, containers }) => supersteps >= count && containers?.every(({ pid }) => pid > 0);
      return (await cluster.until(jobId, isThere)).containers;
    },

    /** A job of one command, with an instance on each of `cores`, that sleeps. */
    sleeper: (ms, cores) =>
      file(`sleep-${ms}-${cores}.yaml`, () =>
        stringify({ groups: [{ name: "sleeper", instances: cores, command: ["sleep", String(ms / 1_000)] }] }),
      ),

    /** Resolves to the id of a job that holds that many cores. */
    async occupy(ms, cores, options = {}) {
      const jobId = await rig.submit(rig.sleeper(ms, cores), options);
      await cluster.until(jobId, ({ state }) => state !== "PENDING");
      return jobId;
    },

    /** Until the job ends, lets its processes on one worker run for only a share of the time, as a crowded machine would. */
    async throttle(jobId, worker, share) {
      const pids = (await rig.reached(jobId, 0)).flatMap((each) => (each.worker === worker ? each.pid : []));
      let hasEnded = false;
      const ended = cluster.client.wait(jobId).finally(() => (hasEnded = true));
      const runMs = 4;
      while (!hasEnded) {
        for (const pid of pids) signal(pid, "SIGSTOP");
        await delay(runMs / share - runMs);
        for (const pid of pids) signal(pid, "SIGCONT");
        await delay(runMs);
      }
      await ended;
    },

    /** Runs `work` with the third worker in the cluster, and perhaps without another. */
    async withSpare(work, without = undefined) {
      await drain(spare, "--undo");
      if (without) await drain(without);
      const jobId = await work();
      await cluster.client.wait(jobId);
      await drain(spare);
      if (without) await drain(without, "--undo");
      return jobId;
    },

    /** Runs a case, as it is or with the change that `explain` should advise. */
    async record({ run }, isCured = false) {
      const jobId = await run(rig, isCured);
      for (const each of submitted.splice(0)) await cluster.client.wait(each);
      // The pools refill, and a cancelled job's profile is stored.
      await delay(1_500);
      return recordsOf(cluster, jobId, folder);
    },
  };
  try {
    await drain(spare);
    return await use(rig);
  } finally {
    for (const client of Object.values(clients)) client.close();
    await cluster.stop();
    rmSync(folder, { recursive: true, force: true });
  }
}
