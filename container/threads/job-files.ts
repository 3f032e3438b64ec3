import { basename, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { entriesOf, records, unlessDamaged, type Submission } from "../../cluster/records.js";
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
import type { Input } from "../../io/input/records/file-reader.js";
import { checkInputOptions } from "../../io/input/records/options.js";
import { isS3Url } from "../../io/storage/location.js";
import { openOutput } from "../../io/storage/open-storage.js";
import type { Storage } from "../../io/storage/storage.js";

const storedReadings = async (storage: Storage, jobId: string): Promise<JobReading[] | undefined> =>
  unlessDamaged(records.readings, await storage.read(keys.readings(jobId)))?.readings;

/** A job's inputs, tables and side files as one thread reads them, and the checks that none has changed under the job. */
export class JobFiles {
  readonly input: Input;
  readonly tables: { name: string; files: PinnedFile[] }[];
  private readonly sideFiles: PinnedFile[];

  constructor(private readonly submission: Submission) {
    const options = checkInputOptions(Object.fromEntries(entriesOf(submission.spec.inputOptions)));
    this.input = { files: recordingReads(submission.inputs), options };
    this.tables = submission.tables.map(({ name, files }) => ({ name, files: recordingReads(files) }));
    this.sideFiles = recordingReads(submission.files);
  }

  /** All that this thread has read in any epoch, since its partitions may rest on any of it. */
  get readings(): JobReading[] {
    return readingsOf([...this.input.files, ...this.sideFiles, ...this.tables.flatMap(({ files }) => files)]);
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

  /** Throws unless the inputs still hold what the job has read of them in any epoch. */
  async checkInputs(storage: Storage): Promise<void> {
    const { jobId, inputs } = this.submission;
    const readings = (await storedReadings(storage, jobId)) ?? [];
    for (const [at, file] of inputs.entries())
      await verifyReadings(
        file,
        readings.filter((each) => each.file === at),
      );
  }

  /**
   * For the master, before an epoch's first superstep: checks what all threads have read against each other, and against
   * what earlier epochs of this job, or of one that it resumes, have stored. `onChunk` runs while a file is read again.
   */
  async checkEpoch(storage: Storage, loaded: JobReading[], onChunk: (file: PinnedFile) => void): Promise<void> {
    if (loaded.length === 0) return;
    const { jobId, resumes, inputs, files, tables } = this.submission;
    const own = await storedReadings(storage, jobId);
    let earlier = own;
    for (const id of resumes) earlier ??= await storedReadings(storage, id);
    const all = [...inputs, ...files, ...tables.flatMap((table) => table.files)];
    const readings = await reconcileReadings(all, [...(earlier ?? []), ...loaded], onChunk);
    if (!isDeepStrictEqual(readings, own))
      await storage.write(keys.readings(jobId), records.readings.encode({ readings }));
  }
}
