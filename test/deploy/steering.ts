import { chmodSync } from "node:fs";
import { join } from "node:path";
import { createProbe, probeJob } from "../support/probe.js";

/** The job's first status, from now on, that passes `test`. */
export async function until(client, jobId, test) {
  let status;
  for await (status of client.watch(jobId)) if (test(status)) return status;
  throw new Error(`The job ended first: ${JSON.stringify(status)}`);
}

/** The ids of the jobs that a client's token shows. */
export async function listedIds(client, filter) {
  const ids = [];
  for await (const { jobId } of client.jobs(filter)) ids.push(jobId);
  return ids;
}

/** Submits a probe that workers in the engine can be steered through. Its output comes back as a download. */
export async function submitProbe(engine, client, options) {
  const probe = createProbe({ ...options, parent: engine.steering.source });
  chmodSync(probe.folder, 0o755);
  chmodSync(join(probe.folder, "journal"), 0o666);
  const { jobId } = await client.submit(probeJob, probe.options);
  return Object.assign(probe, {
    jobId,
    until: (test) => until(client, jobId, test),
    async finished() {
      const final = await client.wait(jobId);
      await probe.expectFaultFreeBits(final);
      return final;
    },
  });
}
