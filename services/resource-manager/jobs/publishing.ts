// Moves the result and the output that a job has staged into place, and removes what an ended job no longer needs. A
// leader that dies leaves the rest to the next, so every function here is safe to repeat.
import { LockstepError } from "../../../base/errors.js";
import { instanceOf } from "../../../cluster/command-groups.js";
import { readLedger } from "../../../cluster/command-ledger.js";
import type { FinalRecord, Submission } from "../../../cluster/records.js";
import { isKept, keptOutput, keys, outputOf } from "../../../cluster/storage-layout.js";
import {
  checkPresent,
  digestOf,
  formatListing,
  mapFiles,
  parseListing,
  stagedFolder,
  stagingFolder,
  successFile,
  totalsOf,
  type ListedFile,
  type Listing,
} from "../../../io/output/listing.js";
import { clearedMark, publishOutput, stageCopy, withdrawOutput, type Publication } from "../../../io/output/publish.js";
import type { Storage } from "../../../io/storage/storage.js";
import type { JobOutput } from "../../../proto/generated/index.js";
import type { ReplicaContext } from "../context.js";
import { hasSucceeded } from "./active-job.js";

export async function hasStagedFiles(storage: Storage, { jobId, spec }: Submission, epochId: string): Promise<boolean> {
  return !isKept(spec) || storage.has(keys.outputMark(jobId, epochId));
}

export async function publishResult(storage: Storage, jobId: string, epochId: string): Promise<void> {
  const staged = keys.stagedResult(jobId, epochId);
  if ((await storage.move(staged, keys.result(jobId))) || (await storage.has(keys.result(jobId)))) return;
  throw new LockstepError("damaged", `The staged result ${staged} is missing from storage.`);
}

function publicationOf({ world, storage }: ReplicaContext, submission: Submission, epochId: string): Publication {
  const { jobId, spec } = submission;
  return { output: outputOf(world, storage, submission), jobId, attempt: epochId, overwrite: spec.overwrite };
}

const describeOutput = ({ spec }: Submission, listing: Listing): JobOutput => ({
  ...totalsOf(listing),
  folder: isKept(spec) ? "" : spec.output,
  digest: digestOf(listing),
});

/** Returns undefined if the job has no files. `isFinal` tells whether another leader has ended the job meanwhile. */
export async function publishFiles(
  context: ReplicaContext,
  submission: Submission,
  epochId: string,
  isFinal: () => Promise<boolean>,
): Promise<JobOutput | undefined> {
  const { storage } = context;
  const { jobId, spec } = submission;
  if (!(await hasStagedFiles(storage, submission, epochId))) return undefined;
  const publication = publicationOf(context, submission, epochId);
  if (spec.commands) {
    const listed = await gatherInstanceFiles(storage, jobId, { isPartial: false });
    if (isKept(spec)) return describeOutput(submission, parseListing(listed));
    await stageCopy(publication, listed, (name) => keptOutput(storage, jobId).stream(name));
  }
  return describeOutput(submission, await publishOutput(publication, isFinal));
}

/**
 * As `publishFiles`, where a leader of version 0.1.0 may have begun. That version moved the staged `_SUCCESS` into
 * place, and marked the folder as cleared only with `--overwrite`.
 */
export const publishOldFiles: typeof publishFiles = async (context, submission, epochId, isFinal) => {
  if (submission.spec.output === "") return undefined;
  const publication = publicationOf(context, submission, epochId);
  const { output, jobId, overwrite } = publication;
  if (!(await output.has(`${stagedFolder(jobId, epochId)}/${successFile}`))) {
    const published = await output.read(successFile);
    if (published) return describeOutput(submission, parseListing(published));
  } else if (!overwrite) await output.create(clearedMark(jobId), "");
  return describeOutput(submission, await publishOutput(publication, isFinal));
};

/** Removes what an ended job no longer needs. One that has not succeeded keeps its commits, for `resume`. */
export async function removeLeftovers(
  { world, storage }: ReplicaContext,
  submission: Submission,
  { job, epochId }: FinalRecord,
): Promise<void> {
  const { jobId, spec } = submission;
  const output = outputOf(world, storage, submission);
  const isHalfPublished = !hasSucceeded(job) && epochId !== "" && !isKept(spec);
  if (isHalfPublished) {
    await withdrawOutput({ output, jobId, attempt: epochId });
    // The staged files are the only copy of finished work that a `lockstep run` leaves.
    if (job.state === "JOB_STATE_FAILED" && !spec.commands) return;
  }
  await output.remove(stagingFolder(jobId));
  if (!hasSucceeded(job)) return;
  if (spec.commands && !isKept(spec)) await storage.remove(keys.output(jobId));
  await storage.remove(keys.work(jobId));
}

/**
 * For a job of command groups: moves the files that workers have stored for each instance into the output that is kept
 * with the job, and returns its listing. The output is partial if the job has not succeeded.
 */
export async function gatherInstanceFiles(
  storage: Storage,
  jobId: string,
  { isPartial }: { isPartial: boolean },
): Promise<Buffer> {
  const output = keptOutput(storage, jobId);
  const gathered = await output.read(successFile);
  if (gathered) return gathered;
  const containers = await chooseContainers(storage, jobId, isPartial);
  const files = (await mapFiles(containers, (container) => moveToOutput(storage, jobId, container))).flat();
  await checkPresent(output, "", { files });
  const listed = Buffer.from(formatListing(isPartial ? { files, isPartial } : { files }));
  await output.write(successFile, listed);
  return listed;
}

/** One container for each instance: the one whose end is in the ledger, or else the one that the job's end stopped. */
async function chooseContainers(storage: Storage, jobId: string, isPartial: boolean): Promise<string[]> {
  const { ends, interrupted } = await readLedger(storage, jobId);
  const chosen = new Map([...ends].map(([instance, { filesContainer }]) => [instance, filesContainer]));
  for (const container of isPartial ? await storage.list(keys.instances(jobId)) : []) {
    if (chosen.has(instanceOf(container)) || interrupted.has(container)) continue;
    if (await storage.has(keys.instanceListing(jobId, container))) chosen.set(instanceOf(container), container);
  }
  return [...chosen.values()].filter((container) => container !== undefined).sort();
}

async function moveToOutput(storage: Storage, jobId: string, container: string): Promise<ListedFile[]> {
  const instance = instanceOf(container);
  const listed = await storage.read(keys.instanceListing(jobId, container));
  if (!listed) throw new LockstepError("damaged", `The list of the files of ${instance} is missing from storage.`);
  await storage.move(keys.instanceFiles(jobId, container), `${keys.output(jobId)}/${instance}`);
  return parseListing(listed).files.map((file) => ({ ...file, name: `${instance}/${file.name}` }));
}
