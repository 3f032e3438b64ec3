// One container from its launch to its exit: its job's folder, its process, its credentials, its log and its spans.
import { hasCode, messageOf } from "../../base/errors.js";
import { onAbort } from "../../base/scope.js";
import { instanceOf } from "../../cluster/command-groups.js";
import type { Credentials, TlsOptions } from "../../cluster/credentials.js";
import { readSubmission, type Submission } from "../../cluster/records.js";
import { hostOf } from "../../cluster/rpc/transport.js";
import type { ServiceContext, ServiceOptions } from "../../cluster/service.js";
import { keys, uploadName } from "../../cluster/storage-layout.js";
import { jobLogger, warnSparingly } from "../../cluster/telemetry/logging.js";
import type { Traceparent } from "../../cluster/telemetry/spans.js";
import { containerToken } from "../../cluster/tokens.js";
import type { Assignment, DataPlaneSettings, LogLine } from "../../container/assignment.js";
import { isS3Url } from "../../io/storage/location.js";
import { readStored, type Storage } from "../../io/storage/storage.js";
import type { Exit, Failure, WorkerContainer } from "../../proto/generated/index.js";
import { keepFiles, startInstance, type Instance } from "./command/instance.js";
import type { ContainerProcess } from "./container-process.js";
import { LogStore } from "./logs.js";
import type { JobFolder, Machine, ReadUpload } from "./machine.js";
import type { Pool } from "./pool.js";

/** An exit carries this much of the end of its container's log. */
const lastLineCount = 10;
const lastLineLength = 300;

const released: Failure = { code: "FAILURE_CODE_STOPPED", message: "was released" };

interface LocalJob {
  readonly submission: Submission;
  readonly folder: JobFolder;
}

/** The jobs that have containers on this worker. Each one's code is fetched once, however many containers it has. */
export class LocalJobs {
  private readonly jobs = new Map<string, Promise<LocalJob>>();

  constructor(
    private readonly machine: Machine,
    private readonly storage: Storage,
  ) {}

  uploadReader({ team }: Submission): ReadUpload {
    return (id) => readStored(this.storage, { key: keys.upload(uploadName(team, id)), sha256: id });
  }

  open(jobId: string): Promise<LocalJob> {
    const known = this.jobs.get(jobId);
    if (known) return known;
    const opening = this.fetch(jobId);
    this.jobs.set(jobId, opening);
    opening.catch(() => {
      if (this.jobs.get(jobId) === opening) this.jobs.delete(jobId);
    });
    return opening;
  }

  /** Removes the folders of all jobs but these. */
  keepOnly(jobIds: ReadonlySet<string>): void {
    for (const [jobId, opening] of this.jobs) {
      if (jobIds.has(jobId)) continue;
      this.jobs.delete(jobId);
      opening.then(({ folder }) => folder.remove()).catch(() => undefined);
    }
  }

  private async fetch(jobId: string): Promise<LocalJob> {
    const submission = await readSubmission(this.storage, jobId);
    const { bundle, interceptors, externals } = submission.spec;
    const readUpload = this.uploadReader(submission);
    const bundles = {
      job: bundle ? await readUpload(bundle) : undefined,
      interceptors: await Promise.all(interceptors.map((each) => readUpload(each.bundle))),
    };
    return { submission, folder: await this.machine.makeJobFolder(jobId, bundles, externals) };
  }
}

/** The options of a worker that its launches need. */
export interface LaunchOptions extends ServiceOptions {
  /** Unique in the cluster. A worker that restarts under its name has its containers replaced at once. */
  readonly name: string;
  readonly storage: string;
  readonly syncBarriers: readonly string[];
  /** What containers connect with, if the cluster uses TLS. */
  readonly containerTls?: TlsOptions;
  /** @default "auto" */
  readonly transport?: DataPlaneSettings["transport"];
  /** @default "auto" */
  readonly syncCarrier?: Assignment["syncCarrier"];
  /** Only `lockstep run` sets this. */
  readonly debugging?: Assignment["debugging"];
}

export interface LaunchContext extends LaunchOptions, Pick<ServiceContext, "address" | "tokenChanges"> {
  readonly machine: Machine;
  readonly jobs: LocalJobs;
  readonly pool: Pool;
}

/** A container of the plan, with the memory that it should stay within. */
export type Admitted = WorkerContainer & Pick<Assignment, "memoryBytes">;

/** A container whose process has started, and has not been told its job yet. */
interface Launched extends LocalJob {
  readonly containerId: string;
  readonly memoryBytes: number;
  readonly ownerAddress: string | undefined;
  readonly span: Traceparent;
  readonly child: ContainerProcess;
  /** Only in a job of command groups. */
  readonly instance?: Instance;
}

/** Resolves with undefined if `signal` aborts before a process has started. */
async function launch(
  context: LaunchContext,
  { jobId, containerId, memoryBytes, ownerAddress }: Admitted,
  signal: AbortSignal,
): Promise<Launched | undefined> {
  const { jobs, pool, tracer } = context;
  const job = await jobs.open(jobId);
  if (signal.aborted) return undefined;
  const { spec, traceparent } = job.submission;
  const container = { ...job, containerId, memoryBytes, ownerAddress, span: tracer.begin(traceparent) };
  if (!spec.commands) return { ...container, child: pool.take(spec, ownerAddress) };
  const instance = await startInstance(
    { ...context, ...container, readUpload: jobs.uploadReader(container.submission) },
    signal,
  );
  return instance && { ...container, child: instance.supervisor, instance };
}

function assignmentOf(context: LaunchContext, launched: Launched): Assignment {
  const { submission, folder, containerId, memoryBytes, ownerAddress, instance } = launched;
  const { machine, storage, syncBarriers, syncCarrier = "auto", transport = "auto", leaseMs, tracer } = context;
  const hosts = { listenHost: hostOf(context.listen), advertiseHost: hostOf(context.address) };
  const { spec, inputs, files } = submission;
  const locations = [storage, spec.output, ...[...inputs, ...files].map(({ path }) => path)];
  return {
    containerId,
    submission,
    ownerAddress,
    syncBarriers,
    syncCarrier,
    storage,
    s3Variables: !spec.commands && locations.some(isS3Url) ? machine.s3Variables : {},
    leaseMs,
    isTraced: tracer.exports(submission.traceparent),
    folder: folder.path,
    memoryBytes,
    dataPlane: { ...hosts, transport, usesTls: context.containerTls !== undefined, jobKey: submission.dataPlaneKey },
    command: instance?.command,
    debugging: context.debugging,
  };
}

/** Gives the process its job, and new credentials whenever the tokens change, until it has ended. */
async function runProcess(
  context: LaunchContext,
  launched: Launched,
  onLine: (line: LogLine) => void,
): Promise<Failure> {
  const { credentials, containerTls: tls, tokenChanges } = context;
  const { child, submission, containerId } = launched;
  const issue = (): Credentials => ({ token: containerToken(credentials.token, submission.jobId, containerId), tls });
  const renew = (): void => child.send({ credentials: issue() });
  child.assign(assignmentOf(context, launched), issue(), onLine);
  tokenChanges.addEventListener("change", renew);
  const failure = await child.ended;
  tokenChanges.removeEventListener("change", renew);
  return failure;
}

/** Runs one container to its exit. `onStart` gets its process, and `signal` stops it. */
export async function runContainer(
  context: LaunchContext,
  granted: Admitted,
  signal: AbortSignal,
  onStart: (child: ContainerProcess) => void,
): Promise<Exit> {
  const { world, leaseMs, tracer } = context;
  const { jobId, containerId } = granted;
  const startMs = world.clock.preciseUnixMs();
  let launched: Launched | undefined;
  try {
    launched = await launch(context, granted, signal);
  } catch (error) {
    const code = hasCode(error, "invalid", "damaged") ? "FAILURE_CODE_BAD_REQUEST" : "FAILURE_CODE_LAUNCH_FAILED";
    const message = `could not start: ${messageOf(error).replace(/\.$/, "")}`;
    context.log.warn({ jobId, containerId }, `A container ${message}.`);
    return { code, message, lastLogLines: [] };
  }
  if (!launched) return { ...released, lastLogLines: [] };

  const { submission, span, child, instance } = launched;
  const log = jobLogger(context.log, submission).child({ containerId, instance: instance && instanceOf(containerId) });
  const destination = { world, storage: world.openStorage(context.storage), jobId, containerId };
  const logStore = new LogStore({ ...destination, onFailure: warnSparingly(log) });
  const lastLogLines: string[] = [];
  function onLine(line: LogLine): void {
    const { level, message, partition, superstep } = line;
    log[level]({ source: "job", partition, superstep }, "%s", message);
    logStore.add(line);
    lastLogLines.push(message.slice(0, lastLineLength));
    if (lastLogLines.length > lastLineCount) lastLogLines.shift();
  }

  const attributes = { "lockstep.container.id": containerId, "lockstep.container.worker": context.name };
  const spanFields = { parent: submission.traceparent, startMs, attributes };
  void child.ready.then(() => tracer.emit({ ...spanFields, name: "launch" }));
  onAbort(signal, () => child.stop(released));
  onStart(child);
  log.debug({ containerPid: child.pid }, "Launched a container.");

  const failure = await runProcess(context, launched, onLine);
  const exit = instance ? await keepFiles({ ...destination, leaseMs, onLine }, instance, failure) : failure;

  const summary = `The container ${exit.message}.`;
  const isError = exit.code !== "FAILURE_CODE_STOPPED" && exit.code !== "FAILURE_CODE_UNSPECIFIED";
  log[isError ? "info" : "debug"](summary);
  tracer.emit({ ...spanFields, name: "container", identity: span, error: isError ? summary : undefined });
  if (isError) logStore.add({ level: "error", message: summary });
  // The report of a crash starts the recovery, so it does not wait for the log.
  const closed = logStore.close(leaseMs);
  if (!isError) await closed;
  return { ...exit, lastLogLines };
}
