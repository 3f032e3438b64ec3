// What the cluster reports, in the plain form that clients get: the status of jobs, workers and teams, log lines and
// explanations. Each comes with its conversion from protobuf.
import { tablesOf } from "../cluster/submission.js";
import type { OutputFormat } from "../io/output/listing.js";
import type * as proto from "../proto/generated/index.js";

export type JobState = "PENDING" | "RUNNING" | "SUCCEEDED" | "FAILED" | "CANCELLED";

export const stateNames: readonly JobState[] = ["PENDING", "RUNNING", "SUCCEEDED", "FAILED", "CANCELLED"];

/** Why a job has failed. It is "unknown" for one that failed on a version that stored no code. */
export type JobErrorCode =
  | "job-error"
  | "timeout"
  | "superstep-timeout"
  | "crash"
  | "out-of-memory"
  | "command-failed"
  | "invalid"
  | "dependency-failed"
  | "worker-lost"
  | "cluster-error"
  | "storage-error"
  | "unknown";

/** What a job was asked to do. Paths are absolute, and as its submitter named them, also where the files were uploaded. */
export interface JobRequest {
  /** As they were given, without the defaults of the job's schema. */
  params: Record<string, unknown>;
  /** Standard input is "-", and `rows` are "rows.jsonl". */
  inputs: string[];
  files?: Record<string, string>;
  /** The paths of each table. */
  tables?: Record<string, string[]>;
  partitionBy?: string;
  after?: string[];
  interceptors?: { file: string; params: Record<string, unknown> }[];
  /** The `output` that was asked for, also if only the submitter's machine has that folder. */
  outputFolder?: string;
  /** Absent for command groups. */
  outputFormat?: OutputFormat;
}

/** What every status of a job of command groups has, and no other. */
export interface CommandStatus {
  /** `finished` counts those that succeeded or failed, and `restarts` how often one was preempted or lost. */
  instances: { requested: number; finished: number; restarts: number };
  failures: number;
  toleratedFailures: number;
  groups: GroupStatus[];
}

/** How far one group of commands has come. */
export interface GroupStatus {
  name: string;
  requested: number;
  finished: number;
  failures: number;
  restarts: number;
  /** How far restarts have set the group back: the time from the job's start to the latest start of an instance. */
  lostMs: number;
  /** Why an instance last had to run again. A listing lacks it. */
  restartCause?: string;
}

/** The files that a job has written, not counting `_SUCCESS`. */
export interface JobOutput {
  files: number;
  sizeBytes: number;
  /** Where they are. Without it the cluster keeps them with the job, for `download`. */
  folder?: string;
}

/** How far a map job has come, as far as that is committed. */
export interface RowStatus {
  total: number;
  /** Those that have succeeded, or failed for good. */
  done: number;
  failed: number;
  /** How many calls were made again. */
  retries: number;
  /** These two are present while it runs, and has done any rows in the last ten seconds or so. */
  perSecond?: number;
  leftMs?: number;
}

/** What a job's containers have kept on their workers' disks, since it did not fit in their memory. */
export interface SpillStatus {
  /** The most in any one epoch, over all containers. */
  spilledBytes: number;
  /** The `memoryBytes` at which as many containers would have spilled nothing. */
  neededMemoryBytes: number;
}

/** What `lockstep status --json` prints, but for the result. A listing lacks the fields of `JobRequest`. */
export interface JobStatus extends Partial<CommandStatus>, Partial<JobRequest> {
  jobId: string;
  name: string;
  /** The team that it belongs to. Absent for a job of the operator's. */
  team?: string;
  state: JobState;
  /** On a cluster with teams: the team that has cancelled it, or "operator". */
  cancelledBy?: string;
  /** How many supersteps are committed. */
  supersteps: number;
  /** How many more a job has finished since its last checkpoint. A recovery repeats them. */
  uncommittedSupersteps?: number;
  /** Present once a map job has counted its input. */
  rows?: RowStatus;
  /** Present once the job has spilled. */
  spill?: SpillStatus;
  /** It starts at 1, and rises with each recovery or change of size. */
  epochs: number;
  /** 0 while the job waits for others, if the count depends on its input. */
  partitions: number;
  seed: number;
  counters: Record<string, number>;
  /** The latest value of each. */
  metrics: Record<string, number>;
  /** Each metric at up to 512 supersteps. A listing lacks it, and `watch` has it only in its first and last status. */
  metricHistory?: Record<string, { supersteps: number[]; values: number[] }>;
  traceId: string;
  /** The address of the job's tracking page. */
  pageUrl?: string;
  /** Unix time. */
  submittedAtMs: number;
  endedAtMs?: number;
  labels?: Record<string, string>;
  /** The name of the built-in, if the job is one. */
  builtin?: string;
  warnings?: string[];
  /** Where it runs now. */
  containers?: { containerId: string; worker: string; pid: number; partitions: string; isMaster: boolean }[];
  /** Present once the job has succeeded, if it wrote anything or had an `output` folder. */
  output?: JobOutput;
  /** Present if the job has succeeded with what it had, because this interceptor asked it to end. */
  endedEarly?: { interceptor: string; reason: string };
  /** Why it failed. */
  error?: string;
  errorCode?: JobErrorCode;
  /** Why it waits, or why it runs on fewer containers than it had or is to get. */
  reason?: string;
  /** The jobs that it still waits for. A listing names them only in `reason`. */
  waitingFor?: string[];
}

const byName = <Value>(list: readonly { name: string; value: Value }[]): Record<string, Value> =>
  Object.fromEntries(list.map(({ name, value }) => [name, value]));

function toCommandStatus(progress: proto.CommandProgress): CommandStatus {
  const { requested, finished, restarts, failures, toleratedFailures } = progress;
  const groups = progress.groups.map(({ restartCause, ...group }) => ({
    ...group,
    ...(restartCause && { restartCause }),
  }));
  return { instances: { requested, finished, restarts }, failures, toleratedFailures, groups };
}

function toRowStatus({ total, done, failed, retries, perSecond }: proto.RowProgress, isRunning: boolean): RowStatus {
  const pace = isRunning && perSecond > 0 && { perSecond, leftMs: Math.round((1000 * (total - done)) / perSecond) };
  return { total, done, failed, retries, ...pace };
}

/** Protobuf gives an empty text or list where a client gets no field at all. */
const unlessEmpty = <Fields extends Record<string, string | readonly unknown[]>>(fields: Fields): Partial<Fields> =>
  Object.fromEntries(Object.entries(fields).filter(([, value]) => value.length > 0)) as Partial<Fields>;

function toJobOutput({ files, sizeBytes, folder }: proto.JobOutput): JobOutput {
  return { files, sizeBytes, ...unlessEmpty({ folder }) };
}

export const hasCommands = (status: JobStatus): status is JobStatus & CommandStatus => status.groups !== undefined;

export const stateName = (state: proto.Job["state"]): JobState => state.replace("JOB_STATE_", "") as JobState;

/** Undefined unless the job has failed. */
export function errorCodeOf({ state, errorCode }: proto.Job): JobErrorCode | undefined {
  if (state !== "JOB_STATE_FAILED") return undefined;
  // A newer cluster may have a code that this client knows only as a number.
  const name = /^JOB_ERROR_CODE_(?!UNSPECIFIED)(.+)/.exec(errorCode)?.[1] ?? "unknown";
  return name.toLowerCase().replaceAll("_", "-") as JobErrorCode;
}

export function toJobRequest(request: proto.JobRequest): JobRequest {
  const { paramsJson, inputs, files, tables, partitionBy, after, output, outputFormat } = request;
  const parse = (json: string): JobRequest["params"] => JSON.parse(json || "{}") as JobRequest["params"];
  const interceptors = request.interceptors.map((each) => ({ file: each.file, params: parse(each.paramsJson) }));
  return {
    params: parse(paramsJson),
    inputs,
    ...(files.length > 0 && { files: byName(files) }),
    ...(tables.length > 0 && { tables: Object.fromEntries(tablesOf(request)) }),
    ...unlessEmpty({
      partitionBy,
      after,
      interceptors,
      outputFolder: output,
      outputFormat: outputFormat as OutputFormat,
    }),
  };
}

export function toJobStatus(job: proto.Job): JobStatus {
  const { jobId, name, epochs, partitions, seed, traceId, builtin, containers, error, reason } = job;
  const { supersteps = 0, counters = [], metrics = [], warnings = [], uncommittedSupersteps } = job.progress ?? {};
  const { submittedAtMs, endedAtMs, labels, pageUrl, output, request } = job;
  const errorCode = errorCodeOf(job);
  const endedEarly = job.state === "JOB_STATE_SUCCEEDED" && job.progress?.endedEarly;
  const histories = job.metricHistory.map(({ name, ...value }) => ({ name, value }));
  return {
    jobId,
    name,
    ...(job.team && { team: job.team }),
    state: stateName(job.state),
    ...(job.cancelledBy && { cancelledBy: job.cancelledBy }),
    supersteps,
    epochs,
    partitions,
    seed,
    ...(uncommittedSupersteps && job.state === "JOB_STATE_RUNNING" ? { uncommittedSupersteps } : {}),
    counters: byName(counters),
    metrics: byName(metrics),
    traceId,
    submittedAtMs,
    ...(endedAtMs > 0 && { endedAtMs }),
    ...(labels.length > 0 && { labels: byName(labels) }),
    ...(job.progress?.commands && toCommandStatus(job.progress.commands)),
    ...(job.progress?.rows && { rows: toRowStatus(job.progress.rows, job.state === "JOB_STATE_RUNNING") }),
    ...(job.progress?.spill && { spill: job.progress.spill }),
    ...(output && { output: toJobOutput(output) }),
    ...(request && toJobRequest(request)),
    ...(histories.length > 0 && { metricHistory: byName(histories) }),
    ...(endedEarly && { endedEarly }),
    ...(errorCode && { errorCode }),
    ...unlessEmpty({ builtin, pageUrl, warnings, containers, error, reason, waitingFor: job.waitingFor }),
  };
}

export const isFinal = ({ state }: Pick<JobStatus, "state">): boolean => state !== "PENDING" && state !== "RUNNING";

export interface WorkerStatus {
  name: string;
  /** Only a ready worker is granted containers. */
  state: "READY" | "DRAINING" | "RESTING" | "DISCONNECTED";
  /** Why the worker is in the state RESTING. */
  reason?: string;
  cores: number;
  freeCores: number;
  memoryBytes: number;
  freeMemoryBytes: number;
  containers: number;
}

export function toWorkerStatus({ name, state, reason, ...sizes }: proto.Worker): WorkerStatus {
  const shortState = state.replace("WORKER_STATE_", "") as WorkerStatus["state"];
  return { name, state: shortState, ...unlessEmpty({ reason }), ...sizes };
}

/** A team's limits, as in the teams' file, and what it uses of them. */
export interface TeamStatus {
  name: string;
  /** Its guarantee. */
  cores: number;
  /** Its guarantee now. It is less than `cores` while the workers have fewer cores than all teams are guaranteed. */
  shareCores: number;
  /** Its ceiling. Absent if it has none. */
  maxCores?: number;
  maxPriority?: number;
  /** The most jobs that it may have pending and running together. */
  maxJobs: number;
  /** What its containers hold now, on workers and in Pods. */
  usedCores: number;
  pendingJobs: number;
  runningJobs: number;
  /** `usedCores`, summed over all time. */
  coreSeconds: number;
}

export function toTeamStatus(team: proto.Team): TeamStatus {
  const { name, cores, shareCores, maxCores, maxPriority, maxJobs, usedCores, pendingJobs, runningJobs, coreSeconds } =
    team;
  const limits = {
    ...(maxCores !== undefined && { maxCores }),
    ...(maxPriority !== undefined && { maxPriority }),
    maxJobs,
  };
  return { name, cores, shareCores, ...limits, usedCores, pendingJobs, runningJobs, coreSeconds };
}

/** A line that a job has logged or printed. */
export interface LogLine {
  /** Unix time, on its worker's clock. */
  timeMs: number;
  containerId: string;
  level: "debug" | "info" | "warn" | "error";
  message: string;
  /** The partition of the call that wrote the line, where that is known. */
  partition?: number;
  superstep?: number;
}

export function toLogLine({ timeMs, containerId, level, message, partition, superstep }: proto.LogEntry): LogLine {
  return { timeMs, containerId, level: level as LogLine["level"], message, partition, superstep };
}

/** Prefixes a log message with the partition and superstep that it came from. */
export function withOrigin(
  { partition, superstep }: Pick<LogLine, "partition" | "superstep">,
  message: string,
): string {
  const place = Object.entries({ partition, superstep }).flatMap(([name, value]) =>
    value === undefined ? [] : `${name} ${value}`,
  );
  return place.length > 0 ? `[${place.join(", ")}] ${message}` : message;
}

export type Phase =
  | "dependency"
  | "queue"
  | "launch"
  | "load"
  | "compute"
  | "waiting"
  | "transfer"
  | "update"
  | "checkpoint"
  | "recovery"
  | "resize"
  | "finish"
  | "other";

/** The partition, container or worker for which a job's other containers have waited. */
export interface Straggler {
  /** The slowest of the slow ones. Absent where a whole container or worker is slow. */
  partition?: number;
  /** Absent where a whole worker is slow. */
  containerId?: string;
  worker: string;
  /** The cause of the slowness. "placement" means that it has more partitions than others. */
  follows: "data" | "machine" | "placement" | "unknown";
  /** About how much sooner the job would have got this far without it. */
  costMs: number;
  description: string;
}

export type FindingKind =
  | "skew"
  | "slow-host"
  | "placement"
  | "jitter"
  | "load"
  | "update"
  | "combine"
  | "large-values"
  | "short-supersteps"
  | "commits"
  | "output"
  | "spill"
  | "gc"
  | "recovery"
  | "preemption"
  | "resize"
  | "cores"
  | "quota"
  | "dependency"
  | "launch"
  | "rate-limit"
  | "retries"
  | "concurrency";

/** One cause of lost time. */
export interface Finding {
  kind: FindingKind;
  /** A few words for a heading, such as "Slow partitions". */
  title: string;
  /** What was measured, in sentences. */
  evidence: string;
  /** What to change and about how much that would save, in sentences. */
  advice: string;
  /** That saving, out of the job's time so far. */
  savingMs: number;
  /** The partitions and the workers that it concerns. Each list is empty unless it concerns only some. */
  partitions: number[];
  workers: string[];
}

/** What `lockstep explain --json` prints. */
export interface Explanation {
  jobId: string;
  totalMs: number;
  /** The time in each phase. These add up to `totalMs`. */
  phasesMs: Record<Phase, number>;
  /** What has cost most. */
  cause: Phase | "straggler";
  /** How the job stands, and the names of the findings, or else that nothing stands out. */
  verdict: string;
  /** The first finding and the notes as one text, for a caller that shows neither list. */
  advice: string;
  /** The greatest saving comes first. It is empty if nothing stands out. */
  findings: Finding[];
  /** What else applies, with no saving to put on it: what to do about a failure, or where a sound job's time went. */
  notes: string[];
  straggler?: Straggler;
  /** Present if the job has spilled. */
  spill?: SpillStatus;
}

function toStraggler({ partition, containerId, worker, follows, costMs, description }: proto.Straggler): Straggler {
  const place = { ...(partition !== undefined && { partition }), ...unlessEmpty({ containerId }), worker };
  return { ...place, follows: follows as Straggler["follows"], costMs, description };
}

export function toExplanation(explanation: proto.Explanation): Explanation {
  const { jobId, totalMs, phasesMs, cause, verdict, advice, findings, notes, straggler, spill } = explanation;
  const summary = {
    jobId,
    totalMs,
    phasesMs: byName(phasesMs),
    cause,
    verdict,
    advice,
    findings,
    notes,
  } as Explanation;
  return { ...summary, ...(straggler && { straggler: toStraggler(straggler) }), ...(spill && { spill }) };
}
