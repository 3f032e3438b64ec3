// The commands that call a running cluster.
import { connect } from "../../sdk/client/client.js";
import type { Connection } from "../../sdk/client/connection.js";
import type { JobOptions } from "../../sdk/client/job-options.js";
import { isFinal, type JobStatus } from "../../sdk/client/job-status.js";
import { prepareJob } from "../../sdk/client/prepare.js";
import { counted } from "../../sdk/wording.js";
import { describeExplanation } from "../explanation-report.js";
import { describeOutput, follow, print, printEnd, printJson, printResult, printStatus, resultOf } from "../report.js";

export interface RemoteFlags {
  json?: boolean;
  wait?: boolean;
}

/** Long enough for a resource-manager that is being restarted. */
const patienceMs = 12_000;

export async function withCluster(use: (connection: Connection) => Promise<void>): Promise<void> {
  const connection = connect({ patienceMs });
  try {
    await use(connection);
  } finally {
    connection.close();
  }
}

async function followToEnd(connection: Connection, jobId: string, { json }: RemoteFlags): Promise<void> {
  const final = await connection.deliver(await follow(connection, jobId));
  await printEnd(final, await resultOf(connection, final), json, describeOutput(final));
}

async function started(connection: Connection, status: JobStatus, flags: RemoteFlags): Promise<void> {
  const local = connection.localOutputs.get(status.jobId);
  if (local && !flags.wait) {
    process.stderr.write(
      `The cluster cannot write to ${local.folder}, so it keeps the output. Once the job has ended, fetch it with \`lockstep download\`.\n`,
    );
  }
  if (flags.wait) process.stderr.write(`Submitted ${status.jobId}. It goes on if this command is stopped.\n`);
  if (status.pageUrl) process.stderr.write(`Follow it at ${status.pageUrl}\n`);
  if (!flags.wait) return flags.json ? printJson(status) : print(status.jobId);
  await followToEnd(connection, status.jobId, flags);
}

export const submit = (job: string, options: JobOptions, flags: RemoteFlags): Promise<void> =>
  withCluster(async (connection) =>
    started(connection, await connection.submit(await prepareJob(job, options), options), flags),
  );

export const resume = (jobId: string, options: JobOptions, flags: RemoteFlags): Promise<void> =>
  withCluster(async (connection) => started(connection, await connection.resume(jobId, options), flags));

export const watch = (jobId: string, flags: RemoteFlags): Promise<void> =>
  withCluster((connection) => followToEnd(connection, jobId, flags));

export const status = (jobId: string, { json }: RemoteFlags): Promise<void> =>
  withCluster(async (connection) => {
    const found = await connection.status(jobId);
    if (json) printJson(found, await resultOf(connection, found));
    else printStatus(found);
  });

export const result = (jobId: string, { json }: RemoteFlags): Promise<void> =>
  withCluster(async (connection) => {
    const found = await connection.status(jobId);
    if (isFinal(found) && found.state !== "SUCCEEDED") return printEnd(found, undefined, false);
    const bytes = await connection.result(jobId);
    if (json) print(bytes);
    else await printResult(found, bytes);
  });

export const explain = (jobId: string, { json }: RemoteFlags): Promise<void> =>
  withCluster(async (connection) => {
    const explanation = await connection.explain(jobId);
    print(json ? JSON.stringify(explanation) : describeExplanation(explanation));
  });

export const download = (
  jobId: string,
  { output, overwrite = false }: { output: string; overwrite?: boolean },
): Promise<void> =>
  withCluster(async (connection) => {
    const copied = await connection.download(jobId, { folder: output, overwrite });
    process.stderr.write(`Copied ${counted(copied.files, "file")} to ${output}.\n`);
  });

export const cancel = (jobId: string, { json }: RemoteFlags): Promise<void> =>
  withCluster(async (connection) => {
    const final = await connection.cancel(jobId);
    if (json) printJson(final);
    else
      print(
        final.state === "CANCELLED" ? `${jobId} is cancelled.` : `${jobId} had ended already: it is ${final.state}.`,
      );
  });
