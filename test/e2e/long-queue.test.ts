import { writeFileSync } from "node:fs";
import * as http2 from "node:http2";
import { join } from "node:path";
import { expect, test } from "vitest";
import { limits } from "../../base/limits.js";
import { connect } from "../../client/client.js";
import { prepareJob } from "../../client/prepare.js";
import { jobService } from "../../proto/schema.js";
import { jobWith } from "../support/job-files.js";
import { scratch } from "../support/scratch.js";
import { clusterWithTeams } from "../support/teams.js";
import { memoryBytes } from "../support/usage.js";

const isFinal = ({ endedAtMs }) => endedAtMs !== undefined;

test("hundreds of jobs are followed on one stream through a leader's death, and each end comes once", async () => {
  const cluster = await clusterWithTeams({ search: { cores: 1 } }, { workers: [1] });
  const { client, token } = cluster.as("search");
  const go = join(scratch(), "go");
  const job = await prepareJob(
    jobWith(`compute: () => waitWhile(() => !fs.existsSync(${JSON.stringify(go)})).then(() => 1)`),
    {},
  );
  const connection = connect({ address: cluster.clientEnv.LOCKSTEP_ADDRESS, token, tls: false });
  const jobIds = [];
  for (let n = 0; n < 200; n++) jobIds.push((await connection.submit(job, {})).jobId);
  connection.close();
  const late = await client.submit(jobWith(""), { timeoutMs: 300 });
  expect(late.reason).toMatch(/^Waiting in its team's queue, behind 199 jobs. Team search uses 1 core/);
  expect((await client.wait(late.jobId)).error).toMatch(
    /passed its 300ms deadline before it could start. Waiting in its team's queue/,
  );

  const seen = new Set();
  const ends = [];
  let steering;
  async function steer() {
    const cancel = (ids) => Promise.all(ids.map((jobId) => client.cancel(jobId)));
    await cancel(jobIds.slice(1, 100));
    await cluster.resourceManagers[0].restart();
    await cancel(jobIds.slice(100, -1));
    writeFileSync(go, "");
  }
  for await (const status of client.watchMany(jobIds)) {
    if (seen.add(status.jobId).size === jobIds.length) steering ??= steer();
    if (isFinal(status)) ends.push([status.jobId, status.state]);
  }
  await steering;
  expect(ends.sort()).toEqual(
    jobIds.map((jobId, at) => [jobId, at === 0 || at === 199 ? "SUCCEEDED" : "CANCELLED"]).sort(),
  );
  const again = [];
  const watchAgain = async () => {
    for await (const { jobId, state } of client.watchMany(["job-none", ...jobIds])) again.push([jobId, state]);
  };
  await expect(watchAgain()).rejects.toThrow('There is no job "job-none".');
  expect(again.sort()).toEqual(ends);
});

test("a team that stops reading is held to its limit, and keeps nobody from their own downloads", async () => {
  const cluster = await clusterWithTeams({ search: {}, ads: {} }, { workers: [1] });
  const [stalled, calm] = [cluster.as("search"), cluster.as("ads")];
  const saving = (bytes) => jobWith(`init: (ctx) => (ctx.save("large", Buffer.alloc(${bytes})), { model: 0 })`);
  const [{ jobId }, own] = [await stalled.run(saving(64e6)), await calm.run(saving(1e6))];
  const idleBytes = memoryBytes([cluster.resourceManagers[0].pid]);

  const session = http2.connect(`http://${cluster.clientEnv.LOCKSTEP_ADDRESS}`).on("error", () => undefined);
  const request = jobService.Download.requestSerialize({ jobId, name: "large" });
  const frame = Buffer.concat([Buffer.from([0, 0, 0, 0, request.length]), request]);
  const headers = {
    ":method": "POST",
    ":path": jobService.Download.path,
    "content-type": "application/grpc",
    authorization: `Bearer ${stalled.token}`,
  };
  // A gRPC client reads ahead by itself. These streams take their headers, and nothing more.
  const open = () =>
    new Promise((resolve) =>
      session
        .request(headers)
        .on("error", () => undefined)
        .on("response", resolve)
        .end(frame),
    );
  await Promise.all(Array.from({ length: limits.openDownloads }, open));

  await expect(stalled.client.result(jobId)).rejects.toMatchObject({ code: "too-large" });
  expect((await stalled.client.status(jobId)).state).toBe("SUCCEEDED");
  await Promise.all(Array.from({ length: 2 * limits.openDownloads }, () => calm.client.result(own.jobId)));
  await calm.client.download(own.jobId, join(scratch(), "out"));
  expect(memoryBytes([cluster.resourceManagers[0].pid]) - idleBytes).toBeLessThan(limits.openDownloads * 4 * 2 ** 20);
  session.destroy();
  await expect.poll(() => stalled.client.result(jobId).catch(({ code }) => code)).toBe(24);
});
