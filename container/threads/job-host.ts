// The engine's `Host` on a container's thread, as far as it follows from the submission.
import { keys } from "../../cluster/storage-layout.js";
import { checkOptionsFit, type Job } from "../../engine/job.js";
import type { Host } from "../../engine/runtime/host.js";
import { checkParams } from "../../engine/runtime/params.js";
import { preparedFilesIn } from "../../engine/runtime/prepared.js";
import { readTables } from "../../engine/runtime/tables.js";
import { pageBudget } from "../../engine/spill/budget.js";
import { PagePool } from "../../engine/spill/page-pool.js";
import { SpillFile, type SpillDisk } from "../../engine/spill/spill-file.js";
import { defaultBatchLimits } from "../../io/input/records/batch-limits.js";
import type { OutputFormat } from "../../io/output/listing.js";
import { readStored } from "../../io/storage/storage.js";
import type { Assignment } from "../assignment.js";
import { OutputQueue } from "../output/output-queue.js";
import type { ThreadPlatform } from "../platform.js";
import type { JobFiles } from "./job-files.js";
import type { Stopwatch } from "./stopwatch.js";
import type { ThreadStorage } from "./thread-storage.js";

export async function hostBasics(
  job: Job,
  { submission: { jobId, spec }, folder, memoryBytes }: Assignment,
  platform: ThreadPlatform,
  files: JobFiles,
  storage: ThreadStorage,
  stopwatch: Stopwatch,
): Promise<Omit<Host, "fail" | "slicesOf">> {
  checkOptionsFit(job, spec);
  const disk: SpillDisk = {
    open: () => platform.openScratchFile(folder),
    name: "the worker's disk",
    remedy: "Give the worker's --work-dir more room, or the job more --memory or --containers.",
  };
  const outputQueue = new OutputQueue(new SpillFile(disk, "The output that waits to be stored"));
  const { budgetBytes, batchLimits } = platform.pageSizes ?? {
    budgetBytes: pageBudget(memoryBytes, spec.threads),
    batchLimits: defaultBatchLimits,
  };
  return {
    jobId,
    seed: spec.seed,
    params: await checkParams(job.params, spec.paramsJson, spec.paramTexts),
    partitions: spec.partitions,
    partitionBy: spec.partitionBy,
    maxSupersteps: spec.maxSupersteps || Infinity,
    isBuiltin: Boolean(spec.builtin),
    input: files.input,
    files: await storage.withRetries(() => files.localSideFiles(folder)),
    ...(await readTables(files.tables)),
    outputFormat: spec.outputFormat as OutputFormat,
    clock: platform.world.clock,
    log: (level, message, site) => platform.log(level, message, site),
    crash: () => platform.crash(),
    prepared: preparedFilesIn(storage.raw, keys.prepared(jobId), storage.inEpoch),
    paging: { pool: new PagePool(budgetBytes, new SpillFile(disk, "The job's data"), stopwatch.disk), batchLimits },
    async store(bytes) {
      stopwatch.storage.begin();
      try {
        return await storage.storer()(bytes);
      } finally {
        stopwatch.storage.end();
      }
    },
    storeOutput: (bytes) => outputQueue.add(bytes, storage.storer()),
    read: (stored) => storage.inEpoch(() => readStored(storage.raw, stored)),
  };
}
