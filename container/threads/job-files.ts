import { basename, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { records, unlessDamaged, type Submission } from "../../cluster/records.js";
import { keys } from "../../cluster/storage-layout.js";
import { checkUnchanged } from "../../io/input/files/pin.js";
import { chunksOf, type PinnedFile } from "../../io/input/files/pinned-file.js";
import {
  readingsOf,
  reconcileReadings,
  recordingReads,
  recordWholeFile,
  verifyReadings,
  type JobReading,
} from "../../io/input/files/readings.js";
import { isS3Url } from "../../io/storage/location.js";
import { openOutput } from "../../io/storage/open-storage.js";
import type { Storage } from "../../io/storage/storage.js";

/** A job's inputs and side files as one thread reads them, and the checks that none has changed under the job. */
export class JobFiles {
  readonly inputs: PinnedFile[];
  private readonly sideFiles: PinnedFile[];

  constructor(private readonly submission: Submission) {
    this.inputs = recordingReads(submission.inputs);
    this.sideFiles = recordingReads(submission.files);
  }

  /** All that this thread has read in any epoch, since its partitions may rest on any of it. */
  get readings(): JobReading[] {
    return readingsOf([...this.inputs, ...this.sideFiles]);
  }

  /** Call it once, before the job's code can read a side file. */
  async noteSideFiles(): Promise<void> {
    for (const file of this.sideFiles) await recordWholeFile(file);
  }

  /** A local path for each side file, by its name. Those in S3 are copied into `folder`, the job's on this worker. */
  async localSideFiles(folder: string): Promise<Map<string, string>> {
    const { files, spec } = this.submission;
    const paths = new Map<string, string>();
    for (const [at, file] of files.entries()) {
      const copy = isS3Url(file.path) ? `side-files/${at}/${basename(file.path)}` : undefined;
      if (copy && !(await openOutput(folder).has(copy))) await openOutput(folder).create(copy, chunksOf(file));
      paths.set(spec.files[at]!.name, copy ? join(folder, copy) : file.path);
    }
    return paths;
  }

  async checkSideFiles(): Promise<void> {
    await checkUnchanged(this.sideFiles);
    for (const file of this.sideFiles) await verifyReadings(file, file.readings!);
  }

  /**
   * For the master, before an epoch's first superstep: checks what all threads have read against each other, and against
   * what earlier epochs of this job, or of one that it resumes, have stored. `onChunk` runs while a file is read again.
   */
  async checkEpoch(storage: Storage, loaded: JobReading[], onChunk: (file: PinnedFile) => void): Promise<void> {
    if (loaded.length === 0) return;
    const { jobId, resumes, inputs, files } = this.submission;
    const read = async (id: string): Promise<JobReading[] | undefined> =>
      unlessDamaged(records.readings, await storage.read(keys.readings(id)))?.readings;
    const own = await read(jobId);
    let earlier = own;
    for (const id of resumes) earlier ??= await read(id);
    const readings = await reconcileReadings([...inputs, ...files], [...(earlier ?? []), ...loaded], onChunk);
    if (!isDeepStrictEqual(readings, own))
      await storage.write(keys.readings(jobId), records.readings.encode({ readings }));
  }
}
