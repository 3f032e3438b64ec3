// `lockstep run` removes its cluster when it ends, so it first copies out what the cluster has kept.
import { mkdir, rm } from "node:fs/promises";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import type { Connection } from "../sdk/client/connection.js";
import { hasCommands, type JobStatus } from "../sdk/client/job-status.js";
import { LockstepError, messageOf } from "../sdk/errors.js";
import { hiddenPrefix } from "../sdk/output/names.js";
import { inputReaching } from "../sdk/output/outside-inputs.js";

/** Makes NAME-output, or NAME-output-2 and so on. Where an input would reach it, it is hidden, which inputs skip. */
async function makeNewFolder(parent: string, name: string, inputs: readonly string[], mode: number): Promise<string> {
  const stem = `${
    name
      .replace(/[^\p{L}\p{N}_]+/gu, "-")
      .replace(/^-|-$/g, "")
      .slice(0, 48) || "job"
  }-output`;
  for (let number = 1; ; number++) {
    const visible = number === 1 ? stem : `${stem}-${number}`;
    const isReached = (await inputReaching(join(parent, visible), inputs)) !== undefined;
    const folder = join(parent, isReached ? hiddenPrefix + visible : visible);
    try {
      await mkdir(folder, { mode });
      return folder;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
    }
  }
}

async function hasKeptFiles(connection: Connection, final: JobStatus): Promise<boolean> {
  if (final.state === "SUCCEEDED") return final.output !== undefined && final.output.folder === undefined;
  return hasCommands(final) && (await connection.listOutput(final.jobId)).files.length > 0;
}

/** Copies the files that the cluster has kept, if any, into a new folder. Returns the status with that folder in it. */
export async function saveKeptOutput(
  connection: Connection,
  final: JobStatus,
  inputs: readonly string[],
): Promise<JobStatus> {
  if (!(await hasKeptFiles(connection, final))) return final;
  for (const parent of new Set([process.cwd(), tmpdir(), homedir()])) {
    let folder: string | undefined;
    try {
      // The user has not chosen the other places, and may share them.
      folder = await makeNewFolder(parent, final.name, inputs, parent === process.cwd() ? 0o777 : 0o700);
      return { ...final, output: await connection.download(final.jobId, { folder, overwrite: false }) };
    } catch (error) {
      process.stderr.write(`The output cannot be left in ${parent}: ${messageOf(error)}\n`);
      if (folder) await rm(folder, { recursive: true, force: true }).catch(() => undefined);
    }
  }
  throw new LockstepError("unavailable", "The job's output fits nowhere. Run it again with --output on another disk.");
}
