// Finds what a job's containers wait for at the barrier: slow workers, slow partitions, or an uneven deal. Each is taken
// out of the times before the next is looked for, so that one cause gives one finding.
import { formatDuration } from "../../../base/quantities.js";
import { counted, quote, someOf } from "../../../base/wording.js";
import type { LargeKey } from "../../../proto/generated/index.js";
import {
  busiestMs,
  describePlace,
  distinct,
  moreRows,
  namePartitions,
  retimed,
  skewOf,
  slowFactor,
  timesOf,
  type Skew,
} from "./balance.js";
import { about, percent, sentences, type Candidate } from "./finding.js";
import { mean, median, most, mostBy, quantile, sum } from "./numbers.js";
import { computeName, type EpochTotals, type PartitionTime, type Run, type Threads } from "./run.js";

/** What one epoch shows. Its advice is put into words once the savings of all epochs have been added up. */
type Suspect = Omit<Candidate, "advice"> & { advise(savingMs: number): string };

/** A container can be this late in every superstep only because it is the last to be released. */
const releaseNoiseMs = 5;
/** Waiting that moves from one container to another is normal up to this share of a job's time. */
const usualJitterShare = 0.3;

/** Whether partitions were slow also while they were on other workers. Undefined if they have never been. */
function wereSlowElsewhere(run: Run, slow: readonly PartitionTime[]): { worker: string; wasSlow: boolean } | undefined {
  const workers = new Map(slow.map(({ index, worker }) => [index, worker]));
  for (const { threads } of run.epochs) {
    const all = threads.flat();
    const moved = all.filter(({ index, worker }) => worker !== (workers.get(index) ?? worker));
    const usualMs = median(timesOf(all.filter(({ index }) => !workers.has(index))));
    if (moved[0]) return { worker: moved[0].worker, wasSlow: median(timesOf(moved)) > slowFactor * usualMs };
  }
  return undefined;
}

const adviseDrain =
  (workers: readonly string[]) =>
  (savingMs: number): string =>
    `Look for other load on ${someOf(workers)}, or move the job off with \`lockstep drain ${workers[0]}\`. ` +
    `Workers as fast as the others would save ${about(savingMs)}.`;

/** Also gives the threads as they would be on workers of the usual speed. */
function slowWorkers(run: Run, { threads, supersteps }: EpochTotals): { suspect?: Suspect; cured: Threads } {
  const all = threads.flat();
  const byWorker = new Map(distinct(all, "worker").map((name) => [name, all.filter(({ worker }) => worker === name)]));
  const usualMs = median([...byWorker.values()].map((own) => median(timesOf(own))));
  const workers = [...byWorker].flatMap(([name, own]) => {
    // Nearly all of its partitions must be slow, since a few slow ones say nothing about a machine.
    if (name === "" || quantile(timesOf(own), 0.1) <= slowFactor * usualMs) return [];
    const others = all.filter(({ worker }) => worker !== name);
    const elsewhere = wereSlowElsewhere(run, own);
    // No machine is so much slower than another.
    const isPlausible = own.length > 1 && median(timesOf(own)) < 20 * usualMs;
    return !moreRows(own, others) && (elsewhere ? !elsewhere.wasSlow : isPlausible) ? name : [];
  });
  if (workers.length === 0) return { cured: threads };

  const slow = workers.flatMap((name) => byWorker.get(name)!);
  const scales = new Map(workers.map((name) => [name, usualMs / median(timesOf(byWorker.get(name)!))]));
  const cured = retimed(threads, ({ worker, ms }) => ms * (scales.get(worker) ?? 1));
  const elsewhere = wereSlowElsewhere(run, slow);
  const suspect: Suspect = {
    kind: "slow-host",
    title: workers.length === 1 ? "A slow worker" : "Slow workers",
    evidence: sentences(
      `The partitions on ${someOf(workers)} take ${formatDuration(median(timesOf(slow)) / supersteps)} each in a superstep,`,
      `and those elsewhere ${formatDuration(usualMs / supersteps)}.`,
      elsewhere
        ? `They were not slow on ${elsewhere.worker}, so it follows the machine.`
        : "They are all slow and have no more rows, so it most likely follows the machine.",
    ),
    advise: adviseDrain(workers),
    savingMs: busiestMs(threads) - busiestMs(cured),
    workers,
    straggler: { containerId: "", worker: workers[0]!, follows: "machine" },
  };
  return { suspect, cured };
}

/** Whether slow partitions are slow for their data, and the evidence. */
function whatItFollows(run: Run, { slow, rest }: Skew): [follows: "data" | "unknown", evidence: string | undefined] {
  const rows = moreRows(slow, rest);
  if (rows) return ["data", rows];
  const workers = new Set(distinct(slow, "worker"));
  if (rest.some(({ worker }) => workers.has(worker))) {
    const hasOneWorker = distinct([...slow, ...rest], "worker").length === 1;
    return [
      "data",
      hasOneWorker ? undefined : "Other partitions on the same worker are quick, so it follows the data.",
    ];
  }
  const elsewhere = wereSlowElsewhere(run, slow);
  if (elsewhere?.wasSlow)
    return [
      "data",
      `${slow.length === 1 ? "It was" : "They were"} slow on ${elsewhere.worker} too, so it follows the data.`,
    ];
  return ["unknown", `No quick partition is on ${someOf([...workers])}, so it may follow the data or the machine.`];
}

export function describeKey({ column, value, partition, share }: LargeKey): string {
  const key = value === "" ? `Rows with no ${quote(column)} are` : `The key ${quote(value)} of ${quote(column)} has`;
  return `${key} about ${percent(Math.max(0.01, share))} of all rows, all in partition ${partition}.`;
}

export const keyRemedy = "More partitions cannot split a key. Leave its rows out, or partition by a finer column.";

/** The key of `--partition-by` that has too many rows, if it is in a slow partition. */
export function keyAmong({ job }: Run, { slow }: Skew): LargeKey | undefined {
  const key = job.progress?.largeKey;
  return key && slow.some(({ index }) => index === key.partition) ? key : undefined;
}

/** How the user can spread the work of slow partitions over all. */
export function howToSpread(run: Run, skew: Skew): string {
  if (keyAmong(run, skew)) return keyRemedy;
  if (run.spec.partitionBy) return "Raise --partitions, or partition by a finer column.";
  if (!moreRows(skew.slow, skew.rest)) return "Shuffle the input, so that the costly rows do not lie together.";
  if (run.readsGzip) return "One partition gets the whole of a gzip file, so split the large files or unpack them.";
  return "Partitions are cut by bytes, and never within a Parquet row group. Shuffle the input, or write smaller row groups.";
}

/** Partitions that take longer for as many rows, and are the exception, may be cured in the user's code. */
export const mayBeQuickened = ({ code }: Run, { slow, rest }: Skew): boolean =>
  code !== "builtin" && slow.length <= rest.length && !moreRows(slow, rest);

function slowPartitions(run: Run, threads: Threads, supersteps: number): Suspect | undefined {
  const skew = skewOf(threads);
  if (!skew) return undefined;
  const { slow, usualMs, quickenedMs, spreadMs } = skew;
  const isOne = slow.length === 1;
  const [follows, why] = whatItFollows(run, skew);
  const key = keyAmong(run, skew);
  const inCode = mayBeQuickened(run, skew);
  const advise = (savingMs: number): string => {
    if (!inCode) return `${howToSpread(run, skew)} Even partitions would save ${about(savingMs)}.`;
    const them = isOne ? "it" : "them";
    return sentences(
      `Find out what ${computeName(run)} does in ${isOne ? "that partition" : "those partitions"}: making ${them} as quick as the others would save ${about(savingMs)}.`,
      spreadMs > quickenedMs / 5 &&
        `If that work is needed, spreading it evenly, as by shuffling the input, would save ${about((savingMs * spreadMs) / quickenedMs)}.`,
      follows === "unknown" && "A run with more --partitions would tell the data from the machine.",
    );
  };
  const { index, containerId, worker } = mostBy(slow, ({ ms }) => ms)!;
  return {
    kind: "skew",
    title: isOne ? "A slow partition" : "Slow partitions",
    evidence: sentences(
      `${namePartitions(slow)} ${isOne ? "takes" : "take"} ${formatDuration(mean(timesOf(slow)) / supersteps)}${isOne ? "" : " each"}`,
      `in a superstep, and the others ${formatDuration(usualMs / supersteps)}.`,
      describePlace(skew),
      why,
      key && describeKey(key),
    ),
    advise,
    savingMs: inCode ? quickenedMs : spreadMs,
    partitions: slow.map((partition) => partition.index),
    straggler: { partition: index, containerId, worker, follows },
  };
}

function unevenDeal(threads: Threads): Suspect | undefined {
  const counts = threads.map(({ length }) => length);
  const [fewest, fullest] = [quantile(counts, 0), most(counts)];
  if (fewest === fullest) return undefined;
  const times = timesOf(threads.flat());
  const { containerId, worker } = threads[counts.indexOf(fullest)]![0]!;
  // Where one partition has nearly all the work, cutting the job differently would not help.
  const savingMs = median(times) * (fullest - mean(counts));
  return {
    kind: "placement",
    title: "An uneven deal of partitions",
    evidence: `The job has ${counted(times.length, "partition")} on ${threads.length} threads, so that some threads have ${fullest} and others ${fewest || "none"}.`,
    advise: (ms) =>
      `Make --partitions a multiple of the containers times their threads. --partitions ${fullest * threads.length} would save ${about(ms)}.`,
    savingMs,
    straggler: { containerId, worker, follows: "placement" },
  };
}

/** A worker whose containers lose time in transfer. The master's worker is no measure, since its values travel less. */
function slowLink({ code }: Run, { containers, supersteps }: EpochTotals): Suspect | undefined {
  // Ranks differ in how much they send.
  if (code === "peers" || code === "vertex-program") return undefined;
  const { containerId, worker, transferMs, timesLast, lateMs } = mostBy(containers, (each) => each.transferMs)!;
  const master = containers.find(({ isMaster }) => isMaster);
  const others = containers.filter((each) => each.worker !== worker && each.worker !== master?.worker);
  const usualMs = median(others.map((each) => each.transferMs));
  const isSlow = others.length > 0 && transferMs > 2 * usualMs + releaseNoiseMs * supersteps;
  if (!isSlow || timesLast < supersteps / 3) return undefined;
  return {
    kind: "slow-host",
    title: "A slow link",
    evidence: `Container ${containerId} on ${worker} spends ${formatDuration(transferMs / supersteps)} of a superstep in transfer, and those on other workers ${formatDuration(usualMs / supersteps)}.`,
    advise: adviseDrain([worker]),
    savingMs: Math.min(lateMs, transferMs - usualMs),
    workers: [worker],
    straggler: { containerId, worker, follows: "machine" },
  };
}

function suspectsIn(run: Run, epoch: EpochTotals): Suspect[] {
  const { suspect, cured } = slowWorkers(run, epoch);
  const all = [suspect, slowPartitions(run, cured, epoch.supersteps), unevenDeal(cured), slowLink(run, epoch)];
  return all.filter((each) => each !== undefined);
}

/** Even the container that has waited least has waited for others, so that much is not due to any steady straggler. */
function jitter(run: Run): Candidate | undefined {
  const { epochs, activeMs, stalls, code, spec } = run;
  const leastWaits = epochs.map(({ containers }) => Math.min(...containers.map(({ waitMs }) => waitMs)));
  const savingMs = sum(leastWaits) - stalls.gcMs - stalls.diskMs;
  if (savingMs < usualJitterShare * activeMs || savingMs < releaseNoiseMs * run.supersteps) return undefined;
  const mayUseQuorum = code === "iterative" && !spec.quorum;
  return {
    kind: "jitter",
    title: "Uneven supersteps",
    evidence: `No container is steadily last, yet each has waited at least ${formatDuration(savingMs)} for the others.`,
    advice: sentences(
      "Look for other load on the workers. If it is the work that moves about, shuffle the input and raise --partitions.",
      `Containers that end together would save ${about(savingMs)}.`,
      mayUseQuorum && "A job that can do without its slowest partitions may use --quorum.",
    ),
    savingMs,
  };
}

const isSame = (a: Suspect, b: Suspect): boolean =>
  a.kind === b.kind && (a.workers?.some((name) => b.workers!.includes(name)) ?? true);

export function findStragglers(run: Run): (Candidate | undefined)[] {
  // No thread of a map job waits for another.
  if (run.job.progress?.rows) return [];
  const suspects = run.epochs.flatMap((epoch) => suspectsIn(run, epoch)).sort((a, b) => b.savingMs - a.savingMs);
  // A cause is described by the epoch in which it cost most.
  const worst = suspects.filter((suspect, at) => suspects.findIndex((other) => isSame(suspect, other)) === at);
  const steady = worst.map((suspect): Candidate | undefined => {
    const savingMs = sum(suspects.map((other) => (isSame(suspect, other) ? other.savingMs : 0)));
    // A pause for garbage collection slows whichever partition it falls in, and may fall in the same one each time.
    if (suspect.kind === "skew" && savingMs < run.stalls.gcMs) return undefined;
    return { ...suspect, savingMs, advice: suspect.advise(savingMs) };
  });
  return [...steady, jitter(run)];
}
