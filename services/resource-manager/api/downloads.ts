// A job's result and its output's files, for the gRPC API and for the tracking page.
import { buffer } from "node:stream/consumers";
import { LockstepError } from "../../../base/errors.js";
import { quote } from "../../../base/wording.js";
import { stateName } from "../../../client/status.js";
import { readSubmission } from "../../../cluster/records.js";
import { isKept, keptOutput, keys, outputOf } from "../../../cluster/storage-layout.js";
import {
  formatListing,
  isInsideFolder,
  parseListing,
  successFile,
  type ListedFile,
} from "../../../io/output/listing.js";
import type { Job } from "../../../proto/generated/index.js";
import type { ReplicaContext } from "../context.js";
import { hasEnded, hasSucceeded } from "../jobs/active-job.js";
import { OutputFiles } from "../jobs/job-output.js";
import { gatherInstanceFiles } from "../jobs/publishing.js";
import { notLeading } from "../leadership.js";
import type { JobQueries } from "./job-queries.js";

/** How often a download looks whether the job's instances have stopped. */
const stopPollMs = 20;

export function checkSucceeded(job: Job, wanted: string): void {
  if (hasSucceeded(job)) return;
  const { jobId, state, error } = job;
  throw new LockstepError("conflict", `Job ${jobId} has no ${wanted}: it is ${stateName(state)}. ${error}`.trim());
}

/** One caller's downloads. */
export class Downloads {
  /** @param signal Aborts when the caller has gone. */
  constructor(
    private readonly context: ReplicaContext,
    private readonly queries: JobQueries,
    private readonly signal: AbortSignal,
  ) {}

  /** The result, as JSON. */
  async *result(jobId: string): AsyncGenerator<Buffer> {
    checkSucceeded(await this.queries.status(jobId), "result");
    yield* this.context.storage.stream(keys.result(jobId));
  }

  /** A caller begins with `_SUCCESS`, whose sizes and hashes let it check the other files. */
  async *file(jobId: string, name: string, offset = 0): AsyncGenerator<Buffer> {
    const { world, storage } = this.context;
    if (!isInsideFolder(name)) {
      throw new LockstepError("invalid", `${JSON.stringify(name)} is not a name in an output.`);
    }
    if (!Number.isSafeInteger(offset)) throw new LockstepError("invalid", "The offset must be below 2^53.");
    const job = await this.queries.status(jobId);
    const submission = await readSubmission(storage, jobId);
    const { spec } = submission;
    if (spec.commands && hasEnded(job) && !hasSucceeded(job)) {
      await this.gatherPartialOutput(jobId);
      yield* keptOutput(storage, jobId).stream(name, offset);
      return;
    }
    checkSucceeded(job, "output");
    if (!job.output && spec.output === "" && !spec.keepOutput) {
      throw new LockstepError("conflict", `Job ${jobId} has no output: it ran on Lockstep 0.1.0 without --output.`);
    }
    const output = outputOf(world, storage, submission);
    // Nothing is stored for a job that wrote nothing, not even an empty listing.
    if (name === successFile && isKept(spec) && !job.output && !(await output.has(name))) {
      yield Buffer.from(formatListing({ files: [] })).subarray(offset);
      return;
    }
    // This refuses the listing of a later job that has overwritten the folder.
    if (name === successFile && !isKept(spec)) await OutputFiles.open(this.context, jobId);
    yield* output.stream(name, offset);
  }

  async list(jobId: string): Promise<readonly ListedFile[]> {
    return parseListing(await buffer(this.file(jobId, successFile))).files;
  }

  /** For a caller that checks no hashes. It rejects unless the job has listed the file, and that is still as it was. */
  async find(jobId: string, name: string): Promise<ListedFile> {
    const file = (await this.list(jobId)).find((listed) => listed.name === name);
    if (!file) throw new LockstepError("not-found", `The output of job ${jobId} has no file ${quote(name)}.`);
    if (hasSucceeded(await this.queries.status(jobId))) await (await OutputFiles.open(this.context, jobId)).pin([file]);
    return file;
  }

  /**
   * A job of command groups fails or is cancelled before its instances have stopped and stored their files. Their
   * workers bound this wait, by the job's stop grace and by how long they retry storage.
   */
  private async gatherPartialOutput(jobId: string): Promise<void> {
    const { world, storage } = this.context;
    if (await keptOutput(storage, jobId).has(successFile)) return;
    const { allocator, signal } = this.queries.leadership.current();
    while (allocator.mayHaveProcesses(jobId)) {
      await world.clock.sleep(stopPollMs, this.signal);
      if (signal.aborted || this.signal.aborted) throw notLeading();
    }
    await gatherInstanceFiles(storage, jobId, { isPartial: true });
  }
}
