// A job of command groups. Its instances stand in for partitions, and meet at a barrier after each superstep.
import { retryLimits } from "../../../cluster/failure-table.js";
import type { CommandAssignment } from "../../../container/assignment.js";
import { secret } from "../world/machine.js";
import type { Job, JobKind, Place } from "./job.js";
import { work } from "./tempers.js";

/** The first instance is a group of its own. */
const instanceOf = (partition: number) =>
  partition === 0 ? { group: "server", index: 0 } : { group: "trainer", index: partition - 1 };

const roundsOf = (job: Job): number => Math.min(job.supersteps, 7);

/** Runs one instance, and returns its exit status. */
export async function runCommand(
  place: Place,
  { env, workFolder }: CommandAssignment,
  waitAtBarrier: (name: string) => Promise<void>,
): Promise<number> {
  const { container } = place;
  const { job } = container;
  const partition = env.LOCKSTEP_GROUP === "server" ? 0 : 1 + Number(env.LOCKSTEP_INDEX);
  const isFateful = partition === job.fateful.partition;
  const barrier = async (name: string): Promise<void> => {
    job.referee.noteBarrierArrival(name, partition);
    await waitAtBarrier(name);
    job.referee.checkBarrierOpening(name);
  };
  job.referee.checkLoad(container, partition);
  if (job.has.log) container.print(`Instance ${partition} has started with ${secret.value}.\n`);
  try {
    for (let superstep = -1; superstep < roundsOf(job); superstep++) {
      await work(job, place, superstep, partition);
      await barrier(`round-${superstep + 1}`);
    }
  } catch {
    return 1;
  }
  if (job.temper === "deserting" && !isFateful) await barrier("last");
  if (job.has.output) container.machine.folders.get(workFolder)?.set("made.txt", `By ${partition}.`);
  return job.temper === "tolerant" && isFateful ? 1 : 0;
}

export const commandsKind: JobKind = {
  name: "commands",
  tempers: ["tolerant", "tolerant", "deserting", "throwing", "greedy", "ruinous", "misconfigured", "oversized"],

  specOf(job, upload) {
    const group = { ...job.resources, command: ["train"], files: [{ name: "train", upload }] };
    const trainers = job.partitions > 1 ? [{ ...group, name: "trainer", instances: job.partitions - 1 }] : [];
    const toleratedFailures = job.temper === "tolerant" ? 1 : 0;
    return { commands: { groups: [{ ...group, name: "server" }, ...trainers], toleratedFailures, stopGraceMs: 300 } };
  },

  answerOf(job, result) {
    const error = result.failed?.[0]?.error;
    // Faults can make the tolerated instance fail before it gets to its own failure, and to its file.
    const wasLost = / 5 times in a row/.test(error) && job.cluster.referee.faults >= retryLimits.losses.times;
    const files = {};
    for (let partition = 0; partition < job.partitions && job.has.output; partition++) {
      const { group, index } = instanceOf(partition);
      if (wasLost && partition === job.fateful.partition) continue;
      files[`${group}-${index}/made.txt`] = `By ${partition}.`;
    }
    const failed = job.temper === "tolerant" ? [{ ...instanceOf(job.fateful.partition), error }] : [];
    return {
      result: { instances: job.partitions, succeeded: job.partitions - failed.length, failed },
      counters: {},
      files,
    };
  },
};
