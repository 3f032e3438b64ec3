// `lockstep run`: runs one job on a private cluster. It removes that cluster at the end, so it first copies out the
// files that the cluster has kept.
import { mkdir, rm } from "node:fs/promises";
import { homedir, tmpdir } from "node:os";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { LockstepError, messageOf } from "../../base/errors.js";
import { connect } from "../../client/client.js";
import type { Connection } from "../../client/connection.js";
import { prepareJob } from "../../client/prepare.js";
import { hasCommands, withOrigin, type JobStatus, type LogLine } from "../../client/status.js";
import { credentialsOf, fixedTokens } from "../../cluster/credentials.js";
import { makeScratchFolder } from "../../cluster/private-folder.js";
import type { ServiceName } from "../../cluster/service-names.js";
import type { Service, ServiceOptions } from "../../cluster/service.js";
import { dependenciesOf } from "../../cluster/submission.js";
import { createLogger } from "../../cluster/telemetry/logging.js";
import { Metrics } from "../../cluster/telemetry/metrics.js";
import { startTracer } from "../../cluster/telemetry/tracer.js";
import { systemWorld } from "../../cluster/world.js";
import type { Debugging } from "../../container/assignment.js";
import { hiddenPrefix } from "../../io/output/listing.js";
import { inputReaching } from "../../io/output/overlap.js";
import type { JobSpec, JobSpecInit } from "../../proto/generated/index.js";
import { startApplicationMaster } from "../../services/application-master/start.js";
import { startResourceManager } from "../../services/resource-manager/start.js";
import { startSyncBarrier } from "../../services/sync-barrier/start.js";
import { startWorker, type WorkerOptions } from "../../services/worker/start.js";
import { chooseDebugging, debuggableOptions } from "../debugging.js";
import type { InspectFlags } from "../inspect-flags.js";
import { jobOptionsFrom } from "../job-flags.js";
import { machineCores, machineMemoryBytes, machineShareBytes } from "../machine-size.js";
import { checkRedis, newNamespace, newSecret, removeNamespace, startReaper } from "../private-store.js";
import { describeExplanation, describeOutput, follow, printEnd, ProgressLine, resultOf } from "../report.js";
import type { ServiceFlags } from "../service-flags.js";
import { stopSignal } from "../stop-signals.js";

export interface RunFlags extends Pick<ServiceFlags, "redis" | "lease" | "workDir">, InspectFlags {
  json?: boolean;
  explain?: boolean;
  logLevel?: string;
}

interface LogEntry extends Pick<LogLine, "level" | "partition" | "superstep"> {
  msg: string;
  source?: string;
  epoch?: number;
  instance?: string;
}

/** Shows what the job logs, its recoveries and the services' errors. */
function showLogEntry(progress: ProgressLine, entry: LogEntry): void {
  const { level, msg, source, epoch, instance } = entry;
  if (source === "job") progress.note(instance ? `[${instance}] ${msg}` : withOrigin(entry, msg));
  else if (level === "error" || epoch !== undefined || (level === "warn" && instance !== undefined)) progress.note(msg);
}

/**
 * Redis drops the keys of a run that has been silent for this long, as when its machine has died with its reaper. A run
 * that was only asleep then finds Redis empty, and goes on from what is in its storage.
 */
const keyExpiryMs = 10 * 60_000;

/** The partitions of a job without a large input. */
const likelyPartitions = 8;

type WorkerSize = Pick<WorkerOptions, "cores" | "memoryBytes" | "sharePool" | "poolSize" | "initialPoolSize">;

/** The worker offers whatever the job asks for, since `run` refuses no job for its size. */
function workerSize(spec: JobSpecInit): WorkerSize {
  const atLeast = (bytes: number): number => Math.min(Math.max(machineMemoryBytes(), bytes), Number.MAX_SAFE_INTEGER);
  const { threads = 1, memoryBytes = 0, minContainers = 1, partitions = likelyPartitions, commands } = spec;
  if (commands) {
    const total = (kind: "cores" | "memoryBytes"): number =>
      commands.groups!.reduce((sum, group) => sum + Number(group.instances) * Number(group[kind]), 0);
    return { cores: total("cores"), memoryBytes: atLeast(total("memoryBytes")), poolSize: 0 };
  }
  const asked = spec.containers ?? minContainers;
  const containers = spec.containers ?? Math.max(asked, Math.floor(machineCores() / threads));
  // No other job will come, so cores for which this one has no partitions keep no memory.
  const busyCores = Math.min(containers, spec.partitions ?? Infinity) * threads;
  const size = {
    cores: Math.min(containers * threads, 2 ** 31),
    memoryBytes: atLeast(asked * Number(memoryBytes)),
    sharePool: { cores: busyCores, memoryBytes: machineShareBytes() },
  };
  if (spec.env?.length || spec.secrets?.length) return { ...size, poolSize: 0 };
  return { ...size, poolSize: 1, initialPoolSize: Math.min(containers, partitions, 2 * likelyPartitions) };
}

/** The four services in this process, on loopback, for one job. Nothing of it outlasts `stop`, or this process. */
async function startPrivateCluster(
  job: string,
  spec: JobSpecInit,
  flags: RunFlags,
  progress: ProgressLine,
  debugging: Debugging | undefined,
): Promise<Service & { token: string }> {
  const { redis, lease: leaseMs, logLevel } = flags;
  const packageFolders = [dirname(resolve(job)), process.cwd()];
  const write = (line: string): void =>
    logLevel ? progress.note(line.trimEnd()) : showLogEntry(progress, JSON.parse(line) as LogEntry);
  const namespace = newNamespace();
  const serviceTokens = fixedTokens(newSecret());
  const clientToken = newSecret();
  if (redis !== undefined) await checkRedis(redis, namespace, keyExpiryMs);
  const scratch = await makeScratchFolder(flags.workDir, "run");
  const folder = scratch.path;
  const dismissReaper = startReaper({ folder, redis, namespace });
  const storage = join(folder, "storage");
  const started: Service[] = [];
  const flushes: (() => Promise<void>)[] = [];

  async function start(name: ServiceName, starter: (common: ServiceOptions) => Promise<Service>): Promise<string[]> {
    const tracer = await startTracer(name);
    // All are flushed together at the end, so that a collector that is down is waited for once.
    flushes.push(() => tracer.close());
    const service = await starter({
      world: systemWorld,
      listen: "127.0.0.1:0",
      serviceTokens,
      credentials: credentialsOf(serviceTokens, undefined),
      leaseMs,
      log: createLogger(name, logLevel ?? "info", { write }),
      metrics: new Metrics(),
      tracer: { ...tracer, close: () => Promise.resolve() },
    });
    started.unshift(service);
    return [service.address];
  }

  async function stop(): Promise<void> {
    for (const service of started) await service.stop();
    const removals = [scratch.remove(), removeNamespace({ folder, redis, namespace })];
    // What cannot be removed now, as while Redis is away, is left to the reaper.
    const cleaned = Promise.all(removals).then(dismissReaper, () => undefined);
    await Promise.all([...flushes.map((flush) => flush()), cleaned]);
  }

  try {
    const syncBarriers = await start("sync-barrier", (common) =>
      startSyncBarrier({ ...common, redis, namespace, keyExpiryMs }),
    );
    const clientTokens = fixedTokens(clientToken);
    const resourceManagers = await start("resource-manager", (common) =>
      startResourceManager({ ...common, clientTokens, retentionMs: Infinity, storage, syncBarriers }),
    );
    const peers = { storage, syncBarriers, resourceManagers };
    await start("application-master", (common) => startApplicationMaster({ ...common, ...peers }));
    const worker = { name: "local", workFolder: folder, packageFolders, debugging, ...workerSize(spec) };
    await start("worker", (common) => startWorker({ ...common, ...peers, ...worker }));
    return { address: resourceManagers[0]!, token: clientToken, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

/** What the same command would read again. A job file with `files: [.]` sends its whole folder. */
function inputsOf(job: string, spec: JobSpecInit): string[] {
  const sendsFolder = spec.commands?.groups?.some(({ files }) => files?.some(({ name }) => name === "."));
  if (sendsFolder) return [dirname(resolve(job))];
  return [...(spec.inputs ?? []), ...(spec.tables ?? []).map(({ value }) => value!)].filter((path) => isAbsolute(path));
}

export async function run(job: string, flags: RunFlags): Promise<void> {
  const given = jobOptionsFrom(flags);
  const debugging = chooseDebugging(job, given, flags);
  const options = debugging ? debuggableOptions(given, debugging) : given;
  const prepared = await prepareJob(job, options, { withSources: debugging !== undefined });
  const { spec } = prepared;
  if (dependenciesOf({ ...spec, inputs: spec.inputs ?? [] } as JobSpec).length > 0) {
    throw new LockstepError(
      "invalid",
      "`lockstep run` has a cluster of its own, with no other job. Use `lockstep submit` for job: and --after.",
    );
  }
  const stopped = stopSignal();
  const progress = new ProgressLine();
  if (debugging) progress.note("For the debugger, the job runs on one thread and without timeouts.");
  const cluster = await startPrivateCluster(job, spec, flags, progress, debugging);
  const connection = connect({ ...cluster, tls: false });
  try {
    const { jobId } = await connection.submit(prepared, options, true);
    stopped.then(() => connection.cancel(jobId)).catch(() => undefined);
    const ended = await follow(connection, jobId, progress);
    const result = await resultOf(connection, ended);
    const final = await saveKeptOutput(connection, ended, inputsOf(job, spec)).catch(async (error: unknown) => {
      // The result at least is not lost with files that fit nowhere.
      await printEnd(ended, result, flags.json);
      throw error;
    });
    await printEnd(final, result, flags.json, final.output && describeOutput(final));
    if (flags.explain) process.stderr.write(`\n${describeExplanation(await connection.explain(jobId))}\n`);
  } finally {
    connection.close();
    await cluster.stop();
  }
}

/** Makes NAME-output, or NAME-output-2 and so on. If the job would read it as input next time, it is hidden. */
async function makeNewFolder(parent: string, name: string, inputs: readonly string[], mode: number): Promise<string> {
  const safeName = name.replace(/[^\p{L}\p{N}_]+/gu, "-").replace(/^-|-$/g, "");
  const stem = `${safeName.slice(0, 48) || "job"}-output`;
  for (let number = 1; ; number++) {
    const visible = number === 1 ? stem : `${stem}-${number}`;
    const isReached = (await inputReaching(join(parent, visible), inputs)) !== undefined;
    const folder = join(parent, isReached ? hiddenPrefix + visible : visible);
    try {
      await mkdir(folder, { mode });
      return folder;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
    }
  }
}

async function hasKeptFiles(connection: Connection, final: JobStatus): Promise<boolean> {
  if (final.state === "SUCCEEDED") return final.output !== undefined && final.output.folder === undefined;
  return hasCommands(final) && (await connection.listOutput(final.jobId)).files.length > 0;
}

/** Copies the files that the cluster has kept, if any, into a new folder. Returns the status with that folder in it. */
async function saveKeptOutput(connection: Connection, final: JobStatus, inputs: readonly string[]): Promise<JobStatus> {
  if (!(await hasKeptFiles(connection, final))) return final;
  for (const parent of new Set([process.cwd(), tmpdir(), homedir()])) {
    let folder: string | undefined;
    try {
      // The user has not chosen the other places, and may share them.
      folder = await makeNewFolder(parent, final.name, inputs, parent === process.cwd() ? 0o777 : 0o700);
      return { ...final, output: await connection.download(final.jobId, { folder, overwrite: false }) };
    } catch (error) {
      process.stderr.write(`The output cannot be left in ${parent}: ${messageOf(error)}\n`);
      if (folder) await rm(folder, { recursive: true, force: true }).catch(() => undefined);
    }
  }
  throw new LockstepError("unavailable", "The job's output fits nowhere. Run it again with --output on another disk.");
}
