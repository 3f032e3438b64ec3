// The engine's `Host` on a container's thread, as far as it follows from the submission.
import { keys } from "../../cluster/storage-layout.js";
import { checkOptionsFit, type Job } from "../../engine/job.js";
import type { Host } from "../../engine/runtime/host.js";
import { checkParams } from "../../engine/runtime/params.js";
import { preparedFilesIn } from "../../engine/runtime/prepared.js";
import { readTables } from "../../engine/runtime/tables.js";
import type { OutputFormat } from "../../io/output/listing.js";
import { readStored } from "../../io/storage/storage.js";
import type { Assignment } from "../assignment.js";
import { OutputQueue } from "../output/output-queue.js";
import type { ThreadPlatform } from "../platform.js";
import type { JobFiles } from "./job-files.js";
import type { ThreadStorage } from "./thread-storage.js";

export async function hostBasics(
  job: Job,
  { submission: { jobId, spec }, folder }: Assignment,
  platform: ThreadPlatform,
  files: JobFiles,
  storage: ThreadStorage,
): Promise<Omit<Host, "fail" | "slicesOf">> {
  checkOptionsFit(job, spec);
  const outputQueue = new OutputQueue(platform.openSpill(folder));
  return {
    jobId,
    seed: spec.seed,
    params: await checkParams(job.params, spec.paramsJson, spec.paramTexts),
    partitions: spec.partitions,
    partitionBy: spec.partitionBy,
    maxSupersteps: spec.maxSupersteps || Infinity,
    input: files.input,
    files: await storage.withRetries(() => files.localSideFiles(folder)),
    ...(await readTables(files.tables)),
    outputFormat: spec.outputFormat as OutputFormat,
    clock: platform.world.clock,
    log: (level, message, site) => platform.log(level, message, site),
    crash: () => platform.crash(),
    prepared: preparedFilesIn(storage.raw, keys.prepared(jobId), storage.inEpoch),
    store: (bytes) => storage.storer()(bytes),
    storeOutput: (bytes) => outputQueue.add(bytes, storage.storer()),
    read: (stored) => storage.inEpoch(() => readStored(storage.raw, stored)),
  };
}
