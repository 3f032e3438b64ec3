// A job ends in two steps, each a create-if-absent, so that leaders that race or die agree on one true end. The verdict
// says how its work has ended, and only a stored verdict of success lets anyone touch the output folder. The final
// record follows once the result and output are in place, or could not be put there.
import type { Job, JobOutput } from "../../proto/generated/index.js";
import { hasCode, LockstepError, messageOf } from "../../sdk/errors.js";
import { locate } from "../../sdk/location.js";
import { parseListing, totalsOf, type Listing } from "../../sdk/output/listing.js";
import { stagedFolder, stagingFolder, successFile } from "../../sdk/output/names.js";
import { clearedMark, publishOutput, stageCopy, withdrawOutput, type Publication } from "../../sdk/output/publish.js";
import { formatDuration } from "../../sdk/quantities.js";
import type { Storage } from "../../sdk/storage/storage.js";
import { patienceInLeases } from "../common/failure-table.js";
import { isKept, keptOutput, outputOf } from "../common/job-output.js";
import { keys } from "../common/paths.js";
import { readEnd, readFinal, records, type Commit, type FinalRecord, type Submission } from "../common/records.js";
import { gatherInstanceFiles } from "./instance-files.js";
import { retry } from "../../base/retry.js";
import type { World } from "../common/world.js";

export interface WindUp {
  readonly world: World;
  readonly storage: Storage;
  readonly submission: Submission;
  readonly leaseMs: number;
  /** Aborts when this replica stops leading. */
  readonly signal: AbortSignal;
  /** A cancel ends the wait for an output that cannot be put in place. */
  readonly isCancelled: () => boolean;
  readonly waiting: (reason: string) => void;
  readonly lastCommit: () => Promise<Commit | undefined>;
}

const hasSucceeded = ({ job }: FinalRecord): boolean => job.state === "JOB_STATE_SUCCEEDED";

/** True for a final record that 0.1.0 wrote before it published. No client was told while the job was marked active. */
export const awaitsPublishing = (final: FinalRecord): boolean => hasSucceeded(final) && final.epochId !== "";

const hasFiles = async (storage: Storage, { jobId, spec }: Submission, epochId: string): Promise<boolean> =>
  !isKept(spec) || storage.has(keys.outputMark(jobId, epochId));

/** Stores an end at `key` unless one is there, and returns the one that stands. */
async function storeOnce(storage: Storage, key: string, end: FinalRecord): Promise<FinalRecord> {
  if (await storage.create(key, records.final.encode(end))) return end;
  const first = await readEnd(storage, key);
  if (!first) throw new LockstepError("unavailable", `${key} has gone from storage.`);
  return first;
}

/** Returns the verdict that stands. A success with no files has nothing to race over, and so saves the write. */
export async function storeVerdict({ storage, submission }: WindUp, proposed: FinalRecord): Promise<FinalRecord> {
  if (hasSucceeded(proposed) && !(await hasFiles(storage, submission, proposed.epochId))) return proposed;
  return storeOnce(storage, keys.verdict(submission.jobId), proposed);
}

async function isOver({ storage, submission }: WindUp): Promise<boolean> {
  const final = await readFinal(storage, submission.jobId);
  return final !== undefined && !awaitsPublishing(final);
}

function publicationOf({ world, storage, submission }: WindUp, epochId: string): Publication {
  const { jobId, spec } = submission;
  return { output: outputOf(world, storage, submission), jobId, attempt: epochId, overwrite: spec.overwrite };
}

async function publishFiles(windUp: WindUp, epochId: string): Promise<Listing | undefined> {
  const { storage, submission } = windUp;
  const { jobId, spec } = submission;
  if (!(await hasFiles(storage, submission, epochId))) return undefined;
  const publication = publicationOf(windUp, epochId);
  if (spec.commands) {
    const listed = await gatherInstanceFiles(storage, jobId, { hasSucceeded: true });
    if (isKept(spec)) return parseListing(listed);
    await stageCopy(publication, listed, (name) => keptOutput(storage, jobId).stream(name));
  }
  return publishOutput(publication, () => isOver(windUp));
}

/** 0.1.0 moved the staged `_SUCCESS` into place, and marked the folder as cleared only with `--overwrite`. */
async function publishFilesOfOldRelease(windUp: WindUp, epochId: string): Promise<Listing | undefined> {
  if (windUp.submission.spec.output === "") return undefined;
  const publication = publicationOf(windUp, epochId);
  const { output, jobId, overwrite } = publication;
  if (!(await output.has(`${stagedFolder(jobId, epochId)}/${successFile}`))) {
    const published = await output.read(successFile);
    if (published) return parseListing(published);
  } else if (!overwrite) await output.create(clearedMark(jobId), "");
  return publishOutput(publication, () => isOver(windUp));
}

async function publish(windUp: WindUp, epochId: string, files: typeof publishFiles): Promise<JobOutput | undefined> {
  const { storage, submission } = windUp;
  const { jobId, spec } = submission;
  const staged = keys.stagedResult(jobId, epochId);
  if (!(await storage.move(staged, keys.result(jobId))) && !(await storage.has(keys.result(jobId))))
    throw new LockstepError("damaged", `The staged result ${staged} is missing from storage.`);
  const listing = await files(windUp, epochId);
  return listing && { ...totalsOf(listing), folder: isKept(spec) ? "" : spec.output };
}

/** The end of a job whose work has succeeded, and whose result or output could not be put in place. */
async function giveUp(windUp: WindUp, { job, epochId }: FinalRecord, cause: string): Promise<Partial<FinalRecord>> {
  const { jobId, spec } = windUp.submission;
  const commit = (await windUp.lastCommit()) ?? null;
  const progress = commit?.progress ?? job.progress;
  if (windUp.isCancelled()) return { job: { ...job, state: "JOB_STATE_CANCELLED", progress }, commit, epochId };
  const waited = formatDuration(patienceInLeases.storage * windUp.leaseMs);
  const lines = [`The job has done its work, but its output could not be put in place for ${waited}. ${cause}`];
  if (!isKept(spec) && !spec.commands)
    lines.push(`The files that it staged stay in ${locate(spec.output, stagedFolder(jobId, epochId))}.`);
  return { job: { ...job, state: "JOB_STATE_FAILED", error: lines.join(" "), progress }, commit, epochId };
}

/** Publishes what a verdict calls for, and returns the end that is then true. */
async function carryOut(windUp: WindUp, verdict: FinalRecord, files: typeof publishFiles): Promise<FinalRecord> {
  if (!hasSucceeded(verdict)) return verdict;
  const { world, signal, leaseMs, waiting } = windUp;
  // Every failure may pass: a file that seems missing may be on a disk that is away, or be moving under another leader.
  const attempt = (): Promise<JobOutput | undefined> =>
    publish(windUp, verdict.epochId, files).catch(async (error: unknown) => {
      const isFutile = windUp.isCancelled() || (await isOver(windUp));
      throw new LockstepError(isFutile ? "conflict" : "unavailable", messageOf(error));
    });
  try {
    const output = await retry(world, attempt, {
      signal,
      forMs: patienceInLeases.storage * leaseMs,
      onFailure: (error) => waiting(`Waiting to put the output in place. ${messageOf(error)}`),
    });
    return { ...verdict, job: { ...verdict.job, output }, epochId: "" };
  } catch (error) {
    if (!hasCode(error, "conflict", "unavailable")) throw error;
    return { ...verdict, ...(await giveUp(windUp, verdict, error.message)) };
  }
}

/** Takes a job from its verdict to its final record. `announce` is called if this leader is the one that stores it. */
export async function storeFinal(
  windUp: WindUp,
  verdict: FinalRecord,
  announce: (job: Job) => void,
): Promise<FinalRecord> {
  const end = await carryOut(windUp, verdict, publishFiles);
  const proposed = { ...end, job: { ...end.job, endedAtMs: windUp.world.clock.unixMs() } };
  const final = await storeOnce(windUp.storage, keys.final(windUp.submission.jobId), proposed);
  if (final === proposed) announce(final.job);
  return final;
}

/** For a record that `awaitsPublishing`. Leaders agree on the true end at the verdict's key, which 0.1.0 left free. */
export async function replaceFinal(windUp: WindUp, old: FinalRecord): Promise<FinalRecord> {
  const { storage, submission } = windUp;
  const key = keys.verdict(submission.jobId);
  const final =
    (await readEnd(storage, key)) ??
    (await storeOnce(storage, key, await carryOut(windUp, old, publishFilesOfOldRelease)));
  await storage.write(keys.final(submission.jobId), records.final.encode(final));
  return final;
}

/** Removes what an ended job no longer needs. One that has not succeeded keeps its commits, for `resume`. */
export async function sweep(world: World, storage: Storage, submission: Submission, final: FinalRecord): Promise<void> {
  const { jobId, spec } = submission;
  const output = outputOf(world, storage, submission);
  if (!hasSucceeded(final) && final.epochId !== "" && !isKept(spec)) {
    await withdrawOutput({ output, jobId, attempt: final.epochId });
    // The staged files are the only copy of finished work that a `lockstep run` leaves.
    if (final.job.state === "JOB_STATE_FAILED" && !spec.commands) return;
  }
  await output.remove(stagingFolder(jobId));
  if (!hasSucceeded(final)) return;
  if (spec.commands && !isKept(spec)) await storage.remove(keys.output(jobId));
  await storage.remove(keys.work(jobId));
}
