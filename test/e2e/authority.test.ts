// Terms, adoptions and epochs only rise, whatever happens to the store.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { serviceToken } from "../support/cluster.js";
import { startCommand } from "../support/command.js";
import { jobWith } from "../support/job-files.js";
import { freePort } from "../support/ports.js";
import { pidsOf, probeInMidJob } from "../support/probe.js";
import { eventually, signal } from "../support/processes.js";
import { lacksRedis, startRedis } from "../support/redis.js";
import { startRelay } from "../support/relay.js";
import { scratch } from "../support/scratch.js";
import { clusterForTest } from "../support/test-cluster.js";

const lease = "2s";
const said =
  (text) =>
  ({ msg }) =>
    msg.includes(text);

test.skipIf(lacksRedis())("a job whose Redis was emptied keeps the checkpoints that it takes afterwards", async () => {
  const redis = await startRedis();
  onTestFinished(redis.stop);
  const cluster = await clusterForTest({ redis: redis.url, lease });
  const journal = join(scratch({ journal: "" }), "journal");
  const job = jobWith(
    `load: () => void (isLoaded = true),
    init: () => ({ model: new Float64Array(30_000) }),
    async compute(_data, _model, ctx) {
      if (isLoaded) fs.appendFileSync("${journal}", ctx.superstep + " ");
      isLoaded = false;
      await new Promise((resolve) => setTimeout(resolve, 5));
      return 1;
    },
    update: (_total, { model }) => ({ model }),`,
    "let isLoaded = false;",
  );
  const { jobId } = await cluster.client.submit(job, { partitions: 1 });
  /** The superstep at which each container began. */
  const starts = () => readFileSync(journal, "utf8").split(" ").slice(0, -1).map(Number);
  let status = await cluster.client.status(jobId);
  async function nextCommit() {
    status = await cluster.until(jobId, (now) => now.supersteps > status.supersteps && pidsOf(now).some(Boolean));
  }
  async function replaceContainer() {
    const count = starts().length;
    signal(pidsOf(await cluster.client.status(jobId))[0], "SIGKILL");
    await eventually("another container", () => starts().length > count);
  }

  for (let epoch = 1; epoch < 4; epoch++) await nextCommit().then(replaceContainer);
  for (let commits = 0; commits < 3; commits++) await nextCommit();
  await Promise.all(cluster.all.map((service) => service.kill()));
  await redis.restart();
  await Promise.all(cluster.all.map((service) => service.start()));
  for (let commits = 0; commits < 3; commits++) await nextCommit();
  // By then the copies of older commits have been removed.
  await cluster.until(jobId, (now) => now.supersteps + (now.uncommittedSupersteps ?? 0) > status.supersteps + 5);
  await replaceContainer();
  expect(starts().at(-1)).toBeGreaterThanOrEqual(status.supersteps);
});

test("a leader that is cut off from the store hands its workers to the next, and no container ends", async () => {
  const cluster = await clusterForTest({ lease, resourceManagers: 2 });
  const [first, second] = cluster.resourceManagers;
  const relay = await startRelay(cluster.syncBarriers[0].address);
  await Promise.all([first.kill(), second.kill()]);
  await first.start({ LOCKSTEP_SYNC_BARRIER: relay.address });
  const probe = await probeInMidJob(cluster);
  await second.start();

  relay.cut();
  await cluster.logged((entry) => entry.pid === second.pid && said("A worker has registered")(entry));
  relay.restore();
  probe.release("compute-5");
  expect(await probe.finished()).toMatchObject({ epochs: 1 });
  expect(probe.reloaded()).toEqual([]);
});

test("an application-master that cannot write to storage leaves the job to one that can", async () => {
  const cluster = await clusterForTest({ lease, applicationMasters: 2 });
  const [first, second] = cluster.applicationMasters;
  const probe = await probeInMidJob(cluster);
  await Promise.all([first.kill("SIGTERM"), second.kill("SIGTERM")]);
  // In this copy of storage the job can be read, and a file is where its adoptions belong.
  const submission = `jobs/${probe.jobId}/submission`;
  const files = {
    [submission]: readFileSync(join(cluster.storage, submission)),
    [`jobs/${probe.jobId}/adoptions`]: "",
  };
  await first.start({ LOCKSTEP_STORAGE: scratch({ "lockstep-storage": "", ...files }) });
  await cluster.logged((entry) => entry.pid === first.pid && said("cannot be used")(entry));
  await second.start();
  probe.release("compute-5");
  await probe.finished();
});

test("a cluster with another store is refused the storage of one that runs, and may have it afterwards", async () => {
  const cluster = await clusterForTest({ lease });
  const probe = await probeInMidJob(cluster);
  const env = {
    LOCKSTEP_TOKEN: cluster.clientEnv.LOCKSTEP_TOKEN,
    LOCKSTEP_SERVICE_TOKEN: serviceToken,
    LOCKSTEP_STORAGE: cluster.storage,
    LOCKSTEP_SYNC_BARRIER: `127.0.0.1:${await freePort()}`,
    LOCKSTEP_LEASE: lease,
  };
  function serve(...args) {
    const command = startCommand(["serve", ...args], { env });
    onTestFinished(async () => void (signal(command.pid, "SIGKILL"), await command.ended));
    return command;
  }
  serve("sync-barrier", "--listen", env.LOCKSTEP_SYNC_BARRIER, "--data", scratch());

  const refused = serve("resource-manager", "--listen", "127.0.0.1:0");
  expect((await refused.printed(/"Leading\.|This storage belongs to a running cluster/))[0]).toMatch(/^This/);
  expect((await refused.ended).status).toBe(2);
  probe.release("compute-5");
  expect(await probe.finished()).toMatchObject({ epochs: 1 });

  await cluster.resourceManagers[0].kill();
  await serve("resource-manager", "--listen", "127.0.0.1:0").printed(/"Leading\./);
});
