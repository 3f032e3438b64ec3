// The output of a job that has succeeded, for another job or a caller to read. Anyone may have written to an `--output`
// folder since, so files are handed out only while they are those that the job listed.
import { createHash } from "node:crypto";
import { LockstepError } from "../../../base/errors.js";
import { readFinal, readSubmission } from "../../../cluster/records.js";
import { isKept, keys, outputOf } from "../../../cluster/storage-layout.js";
import type { PinnedFile } from "../../../io/input/files/pinned-file.js";
import {
  digestOf,
  isRecordsFile,
  mapFiles,
  parseListing,
  successFile,
  totalsOf,
  type ListedFile,
  type Listing,
} from "../../../io/output/listing.js";
import { isS3Url, joinLocation } from "../../../io/storage/location.js";
import type { Storage } from "../../../io/storage/storage.js";
import type { JobOutput } from "../../../proto/generated/index.js";
import type { ReplicaContext } from "../context.js";

type Context = Pick<ReplicaContext, "world" | "machine" | "storage" | "storageLocation">;

/** The output is no longer as its job left it. */
export class LostOutputError extends LockstepError {
  constructor(jobId: string, problem: string) {
    super("conflict", `The output of job ${jobId} is no longer there: ${problem}.`);
  }
}

/** Earlier versions stored only the totals of an output, or not even those. */
function isListingOf(output: JobOutput | undefined, listing: Listing): boolean {
  if (!output) return true;
  if (output.digest) return output.digest === digestOf(listing);
  const { files, sizeBytes } = totalsOf(listing);
  return files === output.files && sizeBytes === output.sizeBytes;
}

export class OutputFiles {
  /** By name, which puts the master's records before those of the partitions. */
  files: readonly ListedFile[] = [];

  private constructor(
    private readonly context: Context,
    readonly jobId: string,
    readonly location: string,
    private readonly folder: Storage,
    private readonly expected: JobOutput | undefined,
  ) {}

  static async open(context: Context, jobId: string): Promise<OutputFiles> {
    const { world, storage, storageLocation } = context;
    const [submission, final] = await Promise.all([readSubmission(storage, jobId), readFinal(storage, jobId)]);
    if (final?.job.state !== "JOB_STATE_SUCCEEDED") throw new LostOutputError(jobId, "the job has been deleted");
    const { spec } = submission;
    if (spec.output === "" && !spec.keepOutput && !final.job.output) {
      throw new LostOutputError(jobId, "it ran on Lockstep 0.1.0 without --output");
    }
    const location = isKept(spec) ? joinLocation(storageLocation, keys.output(jobId)) : spec.output;
    const output = new OutputFiles(
      context,
      jobId,
      location,
      outputOf(world, storage, submission),
      final.job.output ?? undefined,
    );
    // Nothing is stored for a job that wrote nothing, not even an empty listing.
    if (isKept(spec) && !final.job.output) return output;
    output.files = (await output.readListing()).files.toSorted((a, b) => (a.name < b.name ? -1 : 1));
    return output;
  }

  get recordsFiles(): ListedFile[] {
    return this.files.filter(({ name }) => isRecordsFile(name));
  }

  /** Every read checks a file against its pin, so an overwrite that comes after this is noticed too. */
  async pin(files: readonly ListedFile[]): Promise<PinnedFile[]> {
    if (files.length === 0) return [];
    const listing = await this.find(successFile);
    const pinned = await mapFiles(files, async (listed) => {
      const file = await this.find(listed.name);
      // A file in a folder has its time as its version. One that is newer than the listing may have been edited.
      const isSuspect = !isS3Url(file.path) && BigInt(file.version) > BigInt(listing.version);
      if (file.sizeBytes !== listed.sizeBytes || (isSuspect && (await this.hashOf(listed.name)) !== listed.sha256)) {
        throw new LostOutputError(this.jobId, `${file.path} has been changed`);
      }
      return { ...file, isOutput: isRecordsFile(listed.name) };
    });
    // Another job may have replaced the files while they were being pinned.
    await this.readListing();
    return pinned;
  }

  private async readListing(): Promise<Listing> {
    const bytes = await this.folder.read(successFile);
    if (!bytes) throw new LostOutputError(this.jobId, `${this.location} has no ${successFile}`);
    try {
      const listing = parseListing(bytes);
      if (isListingOf(this.expected, listing)) return listing;
    } catch {
      // The job's own listing could be read, so this is another's.
    }
    throw new LostOutputError(this.jobId, `${this.location} has been overwritten`);
  }

  private async find(name: string): Promise<PinnedFile> {
    const path = joinLocation(this.location, name);
    const entry = await this.context.machine.lookUp(path);
    if (entry?.kind === "file") return entry.file;
    throw new LostOutputError(this.jobId, `${path} is missing`);
  }

  private async hashOf(name: string): Promise<string> {
    const hash = createHash("sha256");
    for await (const chunk of this.folder.stream(name)) hash.update(chunk);
    return hash.digest("hex");
  }
}
