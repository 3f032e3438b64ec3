// Explains where a job's time has gone: the cause that has cost most, and what to change about it.
import { formatDuration } from "../../../base/quantities.js";
import { counted } from "../../../base/wording.js";
import { toNamed, type KeptProfile, type Submission } from "../../../cluster/records.js";
import { isLoading } from "../../../cluster/telemetry/profile.js";
import type { Explanation, Job, Phases, Straggler } from "../../../proto/generated/index.js";
import { hasEnded } from "../jobs/active-job.js";
import { explainCalls } from "./calls.js";
import { withLargeKey } from "./large-key.js";
import { withSpill } from "./spill.js";
import { findStraggler } from "./straggler.js";

/** A straggler that has cost less than this share of the supersteps' time is noise. */
const leastStragglerShare = 0.15;

/** The profile's phases, with the time since it was stored. */
function phasesOf(job: Job, profile: KeptProfile, nowMs: number): Phases {
  const phases = { ...profile.phases };
  const sinceMs = Math.max(0, (job.endedAtMs || nowMs) - profile.untilMs);
  // A job that makes progress is merely ahead of its stored profile, so that time belongs to no phase yet.
  const isMoving = !hasEnded(job) && job.reason === "" && profile.currentPhase === "other";
  if (!isMoving) phases[profile.currentPhase as keyof Phases] += sinceMs;
  return phases;
}

function notableStraggler(profile: KeptProfile): Straggler | undefined {
  const { compute, waiting, transfer, update } = profile.phases;
  const straggler = findStraggler(profile);
  const isNotable = straggler && straggler.costMs > leastStragglerShare * (compute + waiting + transfer + update);
  return isNotable ? straggler : undefined;
}

/** What each cause has cost. A straggler's cost is the others' waiting and its own share of the compute. */
function costsOf(phases: Phases, straggler: Straggler | undefined): Record<string, number> {
  if (!straggler) return { ...phases };
  const beyondWaitingMs = Math.max(0, straggler.costMs - phases.waiting);
  return {
    straggler: straggler.costMs,
    ...phases,
    waiting: Math.max(0, phases.waiting - straggler.costMs),
    compute: phases.compute - beyondWaitingMs,
  };
}

/** What decides which remedies apply to a job. */
interface Traits {
  /** Each thread takes memory from the data, so more of them harm a job that is short of it. */
  readonly hasRoomForThreads: boolean;
  readonly hasOwnCode: boolean;
  readonly readsGzip: boolean;
}

/** Twice the threads are advised only if each would still have this much of `--memory`. */
const ampleThreadBytes = 256 * 2 ** 20;

function traitsOf(job: Job, { spec, inputs }: Submission): Traits {
  const isMemoryTight = spec.memoryBytes > 0 && spec.memoryBytes < 2 * spec.threads * ampleThreadBytes;
  return {
    hasRoomForThreads: !job.progress?.spill && !isMemoryTight,
    hasOwnCode: !spec.builtin,
    readsGzip: inputs.some(({ path }) => /\.gz(ip)?$/i.test(path)),
  };
}

export function explain(job: Job, submission: Submission, profile: KeptProfile, nowMs: number): Explanation {
  const { largeKey, spill } = job.progress ?? {};
  const ofTime = explainTime(job, traitsOf(job, submission), profile, nowMs);
  const explanation = largeKey ? withLargeKey(ofTime, largeKey) : ofTime;
  return spill ? withSpill(explanation, spill) : explanation;
}

function explainTime(job: Job, traits: Traits, profile: KeptProfile, nowMs: number): Explanation {
  const phases = phasesOf(job, profile, nowMs);
  const entries = Object.entries(phases) as [keyof Phases, number][];
  const totalMs = entries.reduce((sum, [, ms]) => sum + ms, 0);
  const rows = job.progress?.rows;
  // No thread of a map job waits for another.
  const straggler = rows ? undefined : notableStraggler(profile);
  const [cause, costMs] = Object.entries(costsOf(phases, straggler)).reduce((a, b) => (b[1] > a[1] ? b : a));
  const share = `${Math.min(100, Math.round((100 * costMs) / totalMs)) || 0}% of the job's ${formatDuration(totalMs)}`;
  const phasesMs = toNamed(new Map(entries));
  const figures = { jobId: job.jobId, totalMs, phasesMs, cause, straggler: straggler ?? null, findings: [], notes: [] };
  if (cause === "straggler") {
    const verdict = `A straggler cost ${share}. ${straggler!.description}`;
    return { ...figures, verdict, advice: adviceForStraggler(straggler!, traits) };
  }
  if (rows && cause === "compute") return { ...figures, ...explainCalls(rows, share, processorShare(profile)) };
  const phase = cause as keyof Phases;
  return {
    ...figures,
    verdict: `${phaseDescriptions[phase]} took ${share}.`,
    advice: adviceFor(phase, job, traits, profile),
  };
}

const phaseDescriptions: Record<keyof Phases, string> = {
  dependency: "Waiting for other jobs to end",
  queue: "Waiting for room in the cluster",
  launch: "Starting containers",
  load: "Loading",
  compute: "Computing",
  waiting: "Waiting for whichever container came last",
  transfer: "Moving values and passing the barrier",
  update: "The master's update",
  checkpoint: "Waiting for checkpoints and output to be stored",
  recovery: "Recovering from failures",
  resize: "Changing size",
  finish: "Writing the output",
  other: "A superstep that has not ended, or that left no record,",
};

/** Below this much transfer in a superstep, the cost is the barrier's own and not that of the values. */
const barrierMs = 10;
/** Containers that have a processor for less than this share of their compute time count as starved. */
const starvedShare = 0.7;

/** For what share of their compute time the containers had a processor. */
function processorShare({ timeline }: KeptProfile): number {
  const times = timeline.filter((range) => !isLoading(range)).flatMap(({ containers }) => containers);
  const total = (field: "processorMs" | "computeMs"): number => times.reduce((sum, time) => sum + time[field], 0);
  return total("processorMs") / total("computeMs");
}

/** The advice for containers that were starved of a processor, or undefined if they were not. */
function adviceForStarvation(profile: KeptProfile): string | undefined {
  const share = processorShare(profile);
  return share < starvedShare
    ? `The containers had a processor for only ${Math.round(100 * share)}% of their compute time. Either the job's code waits for something, or the workers run more threads than they have cores.`
    : undefined;
}

const waysToGrow = ({ hasRoomForThreads }: Traits): string =>
  hasRoomForThreads ? "--containers or --threads" : "--containers";

function adviceForLoad(job: Job, traits: Traits): string {
  const gzipNote = traits.readsGzip ? " One thread reads the whole of a gzip file, so split a large one." : "";
  if (job.progress?.rows)
    return `A map job first reads its whole input, to count and check it. Raise --containers.${gzipNote}`;
  const codeNote = traits.hasOwnCode ? " If load calls rows(), columns() is far faster." : "";
  return `${job.reason && `${job.reason} `}Raise ${waysToGrow(traits)}, or read less.${codeNote}${gzipNote}`;
}

function adviceForCompute(job: Job, traits: Traits, profile: KeptProfile): string {
  if (job.progress?.commands) return "That is the commands' own running time. Their logs may say more.";
  const containers = profile.epochs.at(-1)?.containers.length ?? 0;
  const more = containers < job.partitions ? waysToGrow(traits) : "--partitions and --containers";
  const remedy = traits.hasOwnCode ? `Make compute faster, or raise ${more}.` : `Raise ${more}.`;
  return adviceForStarvation(profile) ?? `The cluster is not in the way. ${remedy}`;
}

function adviceForTransfer({ phases, supersteps }: KeptProfile, { hasRoomForThreads }: Traits): string {
  const moreMemory = hasRoomForThreads ? "" : " and more --memory";
  const eachMs = phases.transfer / Math.max(1, supersteps);
  return eachMs < barrierMs
    ? `That is ${formatDuration(eachMs)} in each of ${counted(supersteps, "superstep")}, which are too short to pay for it. Do more work in each, or use fewer containers.`
    : `That is ${formatDuration(eachMs)} in each superstep. Make the model and the parts smaller, keep them in typed arrays, or use fewer containers with more --threads${moreMemory}.`;
}

function adviceFor(phase: keyof Phases, job: Job, traits: Traits, profile: KeptProfile): string {
  const now = job.reason && `${job.reason} `;
  switch (phase) {
    case "dependency":
      return `${job.waitingFor.length > 0 ? now : ""}The job holds no room meanwhile. Explain the jobs before it to see where that time has gone.`;
    case "queue":
      return `${now}Add workers, raise --priority, or ${job.progress?.commands ? "ask for fewer instances" : "let it start smaller with --min-containers"}.`;
    case "launch":
      return "The job is short beside the start of its processes. Raise the workers' --pool, which serves jobs without --env and --secret, or use fewer containers.";
    case "load":
      return adviceForLoad(job, traits);
    case "compute":
      return adviceForCompute(job, traits, profile);
    case "waiting":
      return (
        adviceForStarvation(profile) ??
        "No one container is steadily last. Raise --partitions so that uneven work evens out, or use --quorum if the job can do without the slowest."
      );
    case "transfer":
      return adviceForTransfer(profile, traits);
    case "update":
      return "Every container is idle meanwhile. Move work from update to compute and combine, and keep the model and state small.";
    case "checkpoint":
      return "Checkpoint less often, write less, or use faster storage.";
    case "recovery":
      return `The last cause: ${profile.epochs.findLast(({ isFailure }) => isFailure)?.cause ?? "unknown."} Its log may say more. A faster load, and in a peers job more checkpoints, make each recovery cheaper.`;
    case "resize":
      return "Partitions that move are loaded again. Give --containers alone for a fixed size, or raise --priority.";
    case "finish":
      return "Write less, or use faster storage for --output.";
    case "other":
      return job.reason || job.error || "An application-master was lost, or the job was cancelled in that superstep.";
  }
}

function adviceForStraggler({ follows, worker }: Straggler, { readsGzip }: Traits): string {
  switch (follows) {
    case "data":
      return `More containers will not help. Spread that work over the partitions: shuffle the input, ${readsGzip ? "split a large gzip file, " : ""}or raise --partitions.`;
    case "machine":
      return `Look for other load on that machine, or take it out with \`lockstep drain ${worker}\`.`;
    case "placement":
      return "Make --partitions a multiple of the containers times their threads.";
    default:
      return "Run it again with more --partitions, which tells the data from the machine.";
  }
}
