// Finds what a job's supersteps spend beside the partitions' own work: the master's update, values, the barrier,
// storage, the disk and the garbage collector.
import { formatDuration, formatSize, formatSizeAtLeast } from "../../../base/quantities.js";
import { counted } from "../../../base/wording.js";
import { isLoading, phasesOf } from "../../../cluster/telemetry/profile.js";
import type { Spill } from "../../../proto/generated/index.js";
import { about, percent, sentences, usualOverheadMs, type Candidate } from "./finding.js";
import { computeName, type Run } from "./run.js";

/** Values are large if the containers pull this much in a superstep. */
const largeBytes = 256 * 2 ** 10;
/** Below this much transfer in a superstep, the cost is the barrier's own. */
const barrierMs = 10;
/** A partition's part costs less than this in a superstep, even on a busy machine, unless `combine` is slow. */
const partitionCostMs = 0.5;
/** For one thread. */
const manyPartitions = 16;
/** Every job has some update, transfer and garbage, so they stand out only past this share of its time. */
const usualShare = 0.25;

/** The parameter that makes a built-in's model, and with it the master's work, about half as large. */
const smallerModels = new Map([
  ["boosted-trees", "Halve --param bins, or lower --param depth by one."],
  ["neural-network", "Double --param batchSize, or halve --param hidden."],
  ["k-means", "Halve --param k, or the features in --param columns."],
  ["logistic-regression", "Name fewer features in --param columns, above all those with many levels."],
  ["linear-regression", "Name fewer features in --param columns, above all those with many levels."],
]);

const inEach = (ms: number, { supersteps }: Run): string => formatDuration(ms / Math.max(1, supersteps));

const hasLargeValues = ({ profile, supersteps }: Run): boolean => profile.pulledBytes > largeBytes * supersteps;

const hasRanks = ({ profile }: Run): boolean => profile.jobKind === "peers" || profile.jobKind === "vertex-program";

function howToShrinkValues({ code, spec }: Run): string {
  if (code === "builtin") return smallerModels.get(spec.builtin!) ?? "Use fewer --containers with more --threads.";
  if (code === "peers") return "Send less between ranks, and send it in typed arrays.";
  if (code === "vertex-program") return "Give the program a combine, or send fewer and smaller messages.";
  return "Make the model and the parts smaller, and keep them in typed arrays. What only update needs belongs in state.";
}

function largeValues(run: Run): Candidate | undefined {
  const { phases, stalls, profile, supersteps, activeMs } = run;
  const codingMs = stalls.valuesMs + stalls.masterValuesMs;
  if (!hasLargeValues(run) || phases.transfer + codingMs < usualShare * activeMs) return undefined;
  const savingMs = (phases.transfer + codingMs) / 2;
  return {
    kind: "large-values",
    title: "Large values",
    evidence: sentences(
      `A superstep moves ${formatSize(Math.round(profile.pulledBytes / supersteps))}.`,
      `That takes ${inEach(phases.transfer, run)} in transfer, and ${inEach(codingMs, run)} to encode, decode and combine.`,
    ),
    advice: `${howToShrinkValues(run)} Half the bytes would save ${about(savingMs)}.`,
    savingMs,
  };
}

/** With small values, the time between the job's calls is that of `combine`, and the fixed cost of each partition. */
function betweenCalls(run: Run): Candidate | undefined {
  const combineMs = run.stalls.valuesMs + run.stalls.masterValuesMs;
  if (hasLargeValues(run) || combineMs < usualShare * run.activeMs) return undefined;
  const { threads } = run.epochs.at(-1)!;
  const each = Math.ceil(run.job.partitions / threads.length);
  if (each >= manyPartitions && combineMs < partitionCostMs * each * run.supersteps) {
    return {
      kind: "placement",
      title: "Too many partitions",
      evidence: `Each thread has ${each} partitions, whose fixed costs take ${inEach(combineMs, run)} of a superstep.`,
      advice: `--partitions ${2 * threads.length} would save ${about(combineMs * (1 - 2 / each))}.`,
      savingMs: combineMs * (1 - 2 / each),
    };
  }
  if (run.code !== "iterative" || combineMs < partitionCostMs * each * run.supersteps) return undefined;
  return {
    kind: "combine",
    title: "Slow combining",
    evidence: `Combining the parts, with their encoding, takes ${inEach(combineMs, run)} of a superstep.`,
    advice: `Have combine add to its first argument in place, and keep parts in typed arrays. Half that time would save ${about(combineMs / 2)}.`,
    savingMs: combineMs / 2,
  };
}

/** boosted-trees gathers a small table on its master, since that is quicker. The partitions then do next to nothing. */
export const trainsOnMaster = ({ spec, phases }: Run): boolean =>
  spec.builtin === "boosted-trees" && phases.compute < phases.update / 2;

function slowUpdate(run: Run): Candidate | undefined {
  const { phases, stalls, code, spec, epochs, activeMs } = run;
  const updateMs = phases.update - stalls.masterValuesMs;
  // The master of ranks runs none of their code.
  if (hasRanks(run) || trainsOnMaster(run) || updateMs < usualShare * activeMs) return undefined;
  const threads = epochs.at(-1)?.threads.length ?? 1;
  const canMove = code !== "builtin" && threads > 1;
  const savingMs = canMove ? updateMs * (1 - 1 / threads) : updateMs / 2;
  const change =
    code === "builtin"
      ? (smallerModels.get(spec.builtin!) ?? "Lower --partitions.")
      : `Make update${spec.interceptors.length > 0 ? " or the interceptors" : ""} quicker.`;
  return {
    kind: "update",
    title: "A slow update",
    evidence: `The master's update takes ${inEach(updateMs, run)} of a superstep, and ${percent(updateMs / run.totalMs)} of the job's time. Every container is idle meanwhile.`,
    advice: canMove
      ? sentences(
          `Move that work from update to compute, where ${threads} threads share it. That would save ${about(savingMs)}.`,
          spec.interceptors.length > 0 && "The interceptors' hooks on the master count as a part of the update.",
        )
      : `${change} Half that time would save ${about(savingMs)}.`,
    savingMs,
  };
}

/** The barrier's time in the later half of the supersteps. The earlier half also pays for compiling the engine's code. */
function laterBarrierMs({ profile, supersteps }: Run): number {
  let left = supersteps / 2;
  let ms = 0;
  for (const range of profile.timeline.filter((each) => !isLoading(each)).reverse()) {
    const { transfer, waiting } = phasesOf(range);
    const taken = Math.min(left, range.supersteps);
    ms += ((transfer + waiting) * taken) / range.supersteps;
    left -= taken;
  }
  return ms;
}

function shortSupersteps(run: Run): Candidate | undefined {
  const { phases, supersteps, code, spec, epochs, activeMs } = run;
  const barrierTotalMs = phases.transfer + phases.waiting;
  const isShort = barrierTotalMs < barrierMs * supersteps && phases.transfer > phases.compute + phases.update;
  if (!isShort || trainsOnMaster(run) || hasLargeValues(run) || barrierTotalMs < activeMs / 2) return undefined;
  const evidence = `Each of ${counted(supersteps, "superstep")} computes for ${inEach(phases.compute, run)}, and spends ${inEach(barrierTotalMs, run)} at the barrier.`;
  const finding = { kind: "short-supersteps", title: "Very short supersteps", evidence } as const;
  const canBatch = (code !== "builtin" && code !== "vertex-program") || spec.builtin === "neural-network";
  if (canBatch) {
    const change = code === "builtin" ? "Double --param batchSize." : "Do twice the work in each superstep.";
    const savingMs = laterBarrierMs(run);
    return { ...finding, savingMs, advice: `${change} Half as many supersteps would save ${about(savingMs)}.` };
  }
  // A lone container waits for nobody, and has the barrier to itself, but does all of the computing.
  const containers = epochs.at(-1)!.containers.length;
  const savingMs = phases.waiting + (phases.transfer * (1 - 1 / containers)) / 2 - phases.compute * (containers - 1);
  return {
    ...finding,
    savingMs,
    advice: `The job is too small to share. --containers 1 would save ${about(savingMs)}.`,
  };
}

function commits(run: Run): Candidate {
  const { phases, stalls, profile, code } = run;
  const { awaitedCheckpoints: count, awaitedCheckpointBytes: bytes } = profile;
  const stoodMs = phases.checkpoint + stalls.storageMs;
  const what = count > 0 ? `${counted(count, "checkpoint")} of ${formatSize(Math.round(bytes / count))}` : "its output";
  const evidence = `The job stood still for ${formatDuration(stoodMs)} while storage took ${what}.`;
  const finding = { kind: "commits", title: "Waiting for commits", evidence } as const;
  if (code === "peers" && count >= 10) {
    const savingMs = 0.9 * stoodMs;
    const advice = `Call checkpoint a tenth as often, which would save ${about(savingMs)}. A recovery then repeats more.`;
    return { ...finding, savingMs, advice };
  }
  const less =
    code === "peers" && count > 0 ? "Checkpoint less state" : count === 0 && code !== "builtin" && "Write less";
  const change = less ? `${less}, or give the cluster faster storage.` : "Give the cluster faster storage.";
  return { ...finding, savingMs: stoodMs / 2, advice: `${change} Half that wait would save ${about(stoodMs / 2)}.` };
}

export const describeSpill = ({ spilledBytes }: Spill): string =>
  `The job spilled ${formatSize(spilledBytes)} to disk.`;

export const spillRemedy = ({ neededMemoryBytes }: Spill): string =>
  `--memory ${formatSizeAtLeast(neededMemoryBytes)} would keep its data in memory`;

/** A job that is busy with its disk is short of memory, and collects its garbage several times as often for that. */
const spillGcMs = ({ stalls }: Run): number => (stalls.diskMs > stalls.gcMs / 2 ? stalls.gcMs : 0);

function spilling(run: Run): Candidate | undefined {
  const { job, stalls } = run;
  const spill = job.progress?.spill;
  if (!spill) return undefined;
  const diskMs = stalls.diskMs + stalls.loadDiskMs;
  const gcMs = spillGcMs(run);
  const savingMs = diskMs + gcMs;
  return {
    kind: "spill",
    title: "Spilling",
    evidence: `${describeSpill(spill)} It waited ${formatDuration(diskMs)} for the disk${gcMs > 0 ? `, and ${formatDuration(gcMs)} for garbage collection` : ""}.`,
    advice: `${spillRemedy(spill)}, and save ${about(savingMs)}. More containers help as much as larger ones.`,
    savingMs,
  };
}

function garbageCollection(run: Run): Candidate | undefined {
  const { stalls, phases, activeMs } = run;
  // The garbage of large values is the engine's, and goes when they shrink.
  const savingMs = stalls.gcMs - spillGcMs(run) - (hasLargeValues(run) ? stalls.valuesMs : 0);
  if (savingMs < usualShare * activeMs) return undefined;
  return {
    kind: "gc",
    title: "Garbage collection",
    evidence: `Pauses for garbage collection took ${formatDuration(stalls.gcMs)}, which is ${percent(stalls.gcMs / (phases.compute + phases.waiting))} of the time in ${computeName(run)}.`,
    advice: `Keep data in typed arrays, and reuse buffers through ctx.cache in place of making objects for each row. Without those pauses the job would save ${about(savingMs)}, and more for the objects that it no longer makes.`,
    savingMs,
  };
}

function slowOutput({ phases, activeMs, spec }: Run): Candidate | undefined {
  if (phases.finish < Math.max(usualOverheadMs, usualShare * activeMs)) return undefined;
  const savingMs = phases.finish / 2;
  const converts = spec.outputFormat === "csv" || spec.outputFormat === "parquet";
  return {
    kind: "output",
    title: "Slow output",
    evidence: `Writing the output took ${formatDuration(phases.finish)} after the last superstep.`,
    advice: sentences(
      `${spec.builtin ? "Use" : "Write less, or use"} faster storage for --output. Half that time would save ${about(savingMs)}.`,
      converts && "--output-format jsonl needs no conversion.",
    ),
    savingMs,
  };
}

export function findOverheads(run: Run): (Candidate | undefined)[] {
  if (run.supersteps === 0) return [spilling(run)];
  const ofAnyJob = [commits(run), spilling(run), slowOutput(run)];
  // The supersteps of a map job are only rounds in which work is dealt.
  if (run.job.progress?.rows) return ofAnyJob;
  const finders = [largeValues, betweenCalls, slowUpdate, shortSupersteps, garbageCollection];
  return [...ofAnyJob, ...finders.map((find) => find(run))];
}
