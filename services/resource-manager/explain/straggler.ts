// Finds the worker, partition or container that a job's others have waited for, and whether its data or its machine is
// the cause.
import { formatDuration } from "../../../base/quantities.js";
import { counted } from "../../../base/wording.js";
import { extend, isLoading, withoutSpans } from "../../../cluster/telemetry/profile.js";
import type * as Proto from "../../../proto/generated/index.js";

/**
 * How many times the usual time a partition or a whole worker must take to be a straggler, and in what share of the
 * supersteps a container must come last.
 */
const thresholds = { partition: 2, worker: 1.5, lastShare: 0.6 };

/** A container can be this late in every superstep only because it is the last to be released. */
const noiseMs = 5;

/** One epoch's supersteps, added up. */
interface Totals {
  readonly supersteps: number;
  readonly containers: (Proto.ProfiledContainer & Proto.ContainerTime)[];
  /** Each one's time is that of a mean superstep. */
  readonly partitions: { index: number; ms: number; rows: number; containerId: string; worker: string }[];
}

const median = (numbers: readonly number[]): number =>
  numbers.toSorted((a, b) => a - b)[(numbers.length - 1) >> 1] ?? 0;

const medianOf = <Field extends string>(all: readonly Record<Field, number>[], field: Field): number =>
  median(all.map((each) => each[field]));

const mostBy = <Item>(all: readonly Item[], amount: (item: Item) => number): Item =>
  all.reduce((most, item) => (amount(item) > amount(most) ? item : most));

function totalsOf(profile: Proto.Profile, epoch: Proto.EpochProfile): Totals[] {
  const ranges = profile.timeline.filter((range) => range.epoch === epoch.number && !isLoading(range));
  if (ranges.length === 0) return [];
  const sum = withoutSpans(ranges[0]!);
  for (const range of ranges.slice(1)) extend(sum, range);
  const partitions = epoch.containers.flatMap(({ containerId, worker, partitions: held }) =>
    held.map((index) => {
      const ms = (epoch.partitionMs[index] ?? 0) / sum.supersteps;
      return { index, containerId, worker, ms, rows: profile.partitionRows[index] ?? 0 };
    }),
  );
  const containers = epoch.containers.map((container, index) => ({ ...container, ...sum.containers[index]! }));
  return [{ supersteps: sum.supersteps, containers, partitions }];
}

/** The evidence that more rows account for being `slowness` times as slow, or undefined if they do not. */
function byRows(rows: number, usualRows: number, slowness: number): string | undefined {
  const explains = rows > 0 && rows >= Math.sqrt(slowness) * usualRows;
  return explains ? `${counted(rows, "row")}, where the others have about ${usualRows}` : undefined;
}

function slowWorker({ containers, partitions }: Totals): Proto.Straggler | undefined {
  const { worker } = mostBy(containers, ({ lateMs }) => lateMs);
  const own = partitions.filter((partition) => partition.worker === worker);
  const rest = partitions.filter((partition) => partition.worker !== worker);
  const ms = medianOf(own, "ms");
  const usualMs = medianOf(rest, "ms");
  if (own.length < 2 || rest.length === 0 || ms <= thresholds.worker * usualMs) return undefined;
  const here = containers.filter((container) => container.worker === worker);
  const elsewhere = containers.filter((container) => container.worker !== worker);
  const rows = byRows(medianOf(own, "rows"), medianOf(rest, "rows"), ms / usualMs);
  const evidence = rows ? `They have ${rows}, so it follows the data.` : "That follows the machine.";
  return {
    containerId: "",
    worker,
    follows: rows ? "data" : "machine",
    costMs: medianOf(elsewhere, "waitMs") - medianOf(here, "waitMs"),
    description: `The partitions on ${worker} take ${formatDuration(ms)} each in a superstep, and those elsewhere ${formatDuration(usualMs)}. ${evidence}`,
  };
}

/** How many times the usual a partition took, with that usual time. */
function slownessOf({ partitions }: Totals, index: number): { slowness: number; usualMs: number } {
  const others = partitions.filter((partition) => partition.index !== index);
  const usualMs = medianOf(others, "ms");
  return { slowness: partitions.find((partition) => partition.index === index)!.ms / usualMs, usualMs };
}

/** Whether a slow partition is slow for its data or for its machine, and the evidence. */
function whatItFollows(slow: Totals["partitions"][number], epoch: Totals, all: readonly Totals[]): [string, string] {
  const { index, worker } = slow;
  const others = epoch.partitions.filter((partition) => partition !== slow);
  const rows = byRows(slow.rows, medianOf(others, "rows"), slownessOf(epoch, index).slowness);
  if (rows) return ["data", `It has ${rows}, so it follows the data.`];
  if (others.some((partition) => partition.worker === worker))
    return ["data", `The other partitions on ${worker} are not as slow, so it follows the data.`];
  for (const other of all) {
    const there = other.partitions.find((partition) => partition.index === index)!.worker;
    if (there === worker) continue;
    return slownessOf(other, index).slowness > thresholds.partition
      ? ["data", `It was slow on ${there} too, so it follows the data.`]
      : ["machine", `It was not slow on ${there}, so it follows the machine.`];
  }
  return ["unknown", `It is the only partition on ${worker}, so it may follow either the data or the machine.`];
}

function slowPartition(epoch: Totals, all: readonly Totals[]): Proto.Straggler | undefined {
  const slow = mostBy(epoch.partitions, ({ ms }) => ms);
  const { slowness, usualMs } = slownessOf(epoch, slow.index);
  if (epoch.partitions.length < 2 || !(slowness > thresholds.partition)) return undefined;
  const [follows, evidence] = whatItFollows(slow, epoch, all);
  const { index: partition, containerId, worker } = slow;
  const description = `Partition ${partition}, on ${worker}, takes ${formatDuration(slow.ms)} in a superstep, and the others ${formatDuration(usualMs)}. ${evidence}`;
  return { partition, containerId, worker, follows, costMs: (slow.ms - usualMs) * epoch.supersteps, description };
}

/** For a container that is late although none of its partitions stands out. */
function lateContainer({ containers, supersteps }: Totals): Proto.Straggler | undefined {
  const late = mostBy(containers, ({ lateMs }) => lateMs);
  const others = containers.filter((container) => container !== late);
  if (others.length === 0 || late.timesLast < thresholds.lastShare * supersteps) return undefined;
  if (late.lateMs < noiseMs * late.timesLast) return undefined;
  const usualCount = median(others.map(({ partitions }) => partitions.length));
  const [follows, evidence] =
    late.transferMs - medianOf(others, "transferMs") > late.lateMs / 2
      ? ["machine", "It loses that time in transfer, so it follows the machine or its link."]
      : late.partitions.length > usualCount
        ? [
            "placement",
            `It has ${Number((late.partitions.length / usualCount).toPrecision(2))} times the partitions of the others.`,
          ]
        : ["unknown", "None of its partitions stands out."];
  const { containerId, worker } = late;
  const description = `Container ${containerId}, on ${worker}, came last in ${late.timesLast} of ${counted(supersteps, "superstep")}, by ${formatDuration(late.lateMs / late.timesLast)} on average. ${evidence}`;
  return { containerId, worker, follows, costMs: late.lateMs, description };
}

const isSame = (a: Proto.Straggler, b: Proto.Straggler): boolean =>
  a.partition === b.partition && (a.partition !== undefined || a.worker === b.worker);

export function findStraggler(profile: Proto.Profile): Proto.Straggler | undefined {
  const epochs = profile.epochs.flatMap((epoch) => totalsOf(profile, epoch));
  const found = epochs.flatMap((epoch) => {
    const suspects = [slowWorker(epoch), slowPartition(epoch, epochs), lateContainer(epoch)].filter((each) => !!each);
    // The earlier a suspect is in the list, the more it explains, so it is chosen unless another has cost twice as much.
    const mostMs = Math.max(...suspects.map(({ costMs }) => costMs));
    return suspects.find(({ costMs }) => costMs >= mostMs / 2) ?? [];
  });
  if (found.length === 0) return undefined;
  const worst = mostBy(found, ({ costMs }) => costMs);
  return { ...worst, costMs: found.reduce((sum, each) => sum + (isSame(each, worst) ? each.costMs : 0), 0) };
}
