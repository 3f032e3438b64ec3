// How a job's code behaves, and how each kind of faulty job must end.
import { RetryableError } from "../../../base/errors.js";
import { limits } from "../../../base/limits.js";
import type { Job, Place } from "./job.js";

/**
 * These must succeed. A flaky job crashes once in each superstep, a tolerant one has an instance or a row that fails,
 * and a poisoned one has a row that ends its container.
 */
const succeeding = ["sound", "partial", "flaky", "chaotic", "tolerant", "poisoned"] as const;

/** The error with which each of the others must end. */
export const diagnoses = {
  crashing: /^The job failed 4 times in a row .* was ended by SIGKILL\. It.* memory limit/,
  /** It passes its memory limit. */
  greedy: /ran out of memory at .* Its memory limit was/,
  /** It takes its worker down. */
  ruinous: /5 times in a row.* Set (--memory|the group's memory) to what it needs\./,
  stillborn: /^The job failed 4 times in a row before its first superstep\. Container .* was ended by SIGKILL/,
  retrying: /It asked to\./,
  throwing: /It threw\.|^1 instance failed, .* exited with status 1\./,
  /** Its error is longer than a message to the resource-manager may be. */
  verbose: /It threw at length\./,
  /** Its output folder refuses everything from the moment that its work is done. */
  unpublishable: /its output could not be put in place for 16s/,
  /** No container of its ever gets a line to a sync-barrier, so each of its epochs breaks. */
  stranded: /^The job failed \d\d+ times in a row before its first superstep\./,
  hanging: /^Superstep \d+ passed its 2s deadline waiting for partitions? \d/,
  /** One of its instances ends while the others wait at a barrier. */
  deserting: /barrier "last"/,
  misconfigured: /could not start: the worker lacks the secret MISSING/,
  oversized: /^The job passed its 4s deadline[. ]/,
};

export type Temper = (typeof succeeding)[number] | keyof typeof diagnoses;
export const tempers = [...succeeding, ...Object.keys(diagnoses)] as Temper[];

const never = (): Promise<never> => new Promise(() => undefined);

/** One partition's share of one superstep, or of the loading. It takes time, and goes wrong as the job's temper says. */
export async function work(
  job: Job,
  { container, thread }: Place,
  superstep: number,
  partition: number,
): Promise<void> {
  const { cluster, fateful, temper } = job;
  const isFateful = partition === fateful.partition;
  const shareMs = (superstep < 0 ? 100 : job.superstepMs) / job.partitions;
  await thread.compute(Math.ceil(shareMs * (isFateful ? 1 : cluster.random.fraction())));
  job.referee.noteMotion();
  if (!isFateful) return;

  const crashes =
    (temper === "flaky" && job.referee.isFirstCrashIn(superstep)) ||
    (temper === "stillborn" && superstep < 0) ||
    (temper === "crashing" && superstep === fateful.superstep);
  if (crashes) {
    container.process.kill();
    return never();
  }
  if (superstep !== fateful.superstep) return;
  switch (temper) {
    case "throwing":
      throw new Error("It threw.");
    case "verbose":
      throw new Error("It threw at length.".padEnd(limits.publicMessageBytes + 1, " And so on."));
    case "retrying":
      throw new RetryableError("It asked to.");
    case "greedy":
      container.residentBytes = 2 * job.resources.memoryBytes;
      job.referee.forfeit(container.id);
      return never();
    case "ruinous":
      cluster.referee.noteDisturbance(0);
      for (const process of cluster.processesOn(thread.host)) process.kill();
      return never();
    case "hanging":
      return never();
  }
}
