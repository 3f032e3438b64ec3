// One thread's share of a job: its partitions and, if it is placed here, the master.
import { LockstepError, RetryableError } from "../../base/errors.js";
import { retry } from "../../base/retry.js";
import { childScope } from "../../base/scope.js";
import { storageRetry } from "../../cluster/failure-table.js";
import { entriesOf } from "../../cluster/records.js";
import { isKept, keys } from "../../cluster/storage-layout.js";
import { createMasterRole, createPartitionRole, loadPartition, type Job } from "../../engine/job.js";
import { releaseRef } from "../../engine/runtime/exchange.js";
import type { CallSite, Host } from "../../engine/runtime/host.js";
import { abandoned, failureOf } from "../../engine/runtime/job-failure.js";
import { checkParams } from "../../engine/runtime/params.js";
import { seededRandom } from "../../engine/runtime/random.js";
import type { Report } from "../../engine/runtime/report.js";
import type { Contribution, LoadedPartition, MasterRole, PartitionRole } from "../../engine/runtime/roles.js";
import { decodeValue } from "../../engine/values/decode.js";
import { encodeValue } from "../../engine/values/encode.js";
import { inputTypes } from "../../io/input/data-set.js";
import type { JobReading } from "../../io/input/files/readings.js";
import { openPartition } from "../../io/input/open-partition.js";
import type { Input } from "../../io/input/records/file-reader.js";
import { checkInputOptions } from "../../io/input/records/options.js";
import type { OutputFormat } from "../../io/output/listing.js";
import { readStored, storeBytes, type Storage, type StoredBytes } from "../../io/storage/storage.js";
import type { Assignment } from "../assignment.js";
import { PortExchange, type ExchangePort } from "../data-plane/exchange.js";
import { OutputQueue } from "../output/output-queue.js";
import { stageOutput } from "../output/stage-output.js";
import type { Port, ThreadPlatform, ThreadPort } from "../platform.js";
import {
  SuperstepDriver,
  type DriverSettings,
  type FromDriver,
  type SuperstepWork,
  type ToDriver,
} from "../superstep/driver.js";
import { ownBytes, type Arrival, type Delivery, type Release } from "../superstep/messages.js";
import { JobFiles } from "./job-files.js";
import {
  largeSnapshotOf,
  type Restored,
  type ThreadMessage,
  type ThreadRequest,
  type ThreadTask,
  type TimedAnswer,
} from "./protocol.js";
import { Stopwatch } from "./stopwatch.js";

/** What the main thread may ask of a job's thread. The calls run one at a time. */
export type ThreadCalls = Pick<
  JobRunner,
  "start" | "ping" | "load" | "drive" | "compute" | "begin" | "update" | "stage"
>;

/** Answers the main thread's calls. The function that it returns fails the job with an error from outside any call. */
export function serveThread(
  platform: ThreadPlatform,
  port: ThreadPort<ThreadMessage, ThreadRequest>,
): (error: Error) => void {
  const runner = new JobRunner(platform, (message) => port.postMessage(message));
  async function serve({ call, args, port: given }: ThreadRequest): Promise<void> {
    try {
      const method = runner[call as keyof ThreadCalls].bind(runner) as (
        ...args: unknown[]
      ) => Promise<object | undefined>;
      const value = await method(...args, given);
      port.postMessage({ kind: "returned", value }, largeSnapshotOf(value ?? {}));
    } catch (thrown) {
      port.postMessage({ kind: "threw", failure: failureOf(thrown) });
    }
  }
  port.on("message", (request) => void runner.inTurn(() => serve(request)));
  return (error) => runner.fail(error);
}

/** When a thread has loaded, it sends the checksums of what it has read along with its partitions' reports. */
type Reported = Report | { readonly readings: JobReading[] };

const reportedIn = ({ reports }: Delivery): Reported[] => reports.flatMap((list) => decodeValue(list) as Reported[]);

const reportsOf = (delivery: Delivery): Report[] =>
  reportedIn(delivery)
    .flatMap((each) => ("readings" in each ? [] : [each]))
    .sort((a, b) => a.partition! - b.partition!);

/** The numbers of `--chaos` come from a stream apart from those of `ctx.random()`. */
const chaosStream = -1;

/** What `--chaos` crashes at this call, if anything. An attempt that repeats an earlier epoch's is spared. */
function chaosAt(
  { fn, partition, superstep }: CallSite,
  { chaos, seed }: { chaos: number; seed: number },
  { epochNumber, reached }: ThreadTask,
): "call" | "container" | undefined {
  if (chaos === 0 || partition === undefined) return undefined;
  if (fn === "load" ? epochNumber > 1 : superstep <= reached) return undefined;
  const random = seededRandom(seed, chaosStream, partition, fn === "load" ? -1 : superstep);
  if (random() >= chaos) return undefined;
  return random() < 0.5 ? "call" : "container";
}

class JobRunner {
  private assignment!: Assignment;
  private storage!: Storage;
  private currentTask!: Int32Array;
  private files!: JobFiles;
  private task!: ThreadTask;
  private code: Promise<{ job: Job; host: Host }> | undefined;
  private exchange!: PortExchange;
  private partitions!: PartitionRole;
  private master!: MasterRole;
  private readonly loaded = new Map<number, LoadedPartition>();
  private readonly stopwatch: Stopwatch;
  private lastProcessorMs = 0;
  private site: CallSite | undefined;
  private queue: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly platform: ThreadPlatform,
    private readonly post: (message: ThreadMessage) => void,
  ) {
    this.stopwatch = new Stopwatch(platform.world.clock);
  }

  /** Runs `work` after all that the thread has been asked for so far. */
  inTurn<Value>(work: () => Promise<Value>): Promise<Value> {
    const done = this.queue.then(work);
    this.queue = done.catch(() => undefined);
    return done;
  }

  /** Fails the job from outside any call. The error is also kept, in case its report falls between two epochs. */
  fail(error: Error): void {
    const { strayWork } = this.platform;
    if (strayWork.hasFailed) return;
    strayWork.fail(error);
    this.post({ kind: "uncaught", failure: { code: "FAILURE_CODE_JOB_ERROR", message: error.message } });
  }

  /** `currentTask` is shared, and holds the number of the only task whose work is wanted. */
  start(assignment: Assignment, currentTask: Int32Array): Promise<void> {
    this.platform.start(assignment, () => this.site);
    this.assignment = assignment;
    this.storage = this.platform.world.openStorage(assignment.storage);
    this.files = new JobFiles(assignment.submission);
    this.currentTask = currentTask;
    return Promise.resolve();
  }

  /** Its answer shows that the calls before it have returned. */
  ping(): Promise<void> {
    return Promise.resolve();
  }

  /** Begins an epoch: drops the partitions that have moved, and loads those that are new. */
  async load(task: ThreadTask, dataPlane: ExchangePort): Promise<Arrival> {
    this.stopwatch.start();
    this.task = task;
    this.exchange = new PortExchange(dataPlane, task, this.stopwatch, (ref) => this.partitions.assist?.(ref));
    this.checkWanted();
    this.code ??= this.openJob();
    const { job, host: lasting } = await this.code;
    const host = { ...lasting, exchange: this.exchange };
    const wanted = new Set(task.inputs.map(({ partition }) => partition));
    for (const index of this.loaded.keys()) if (!wanted.has(index)) this.loaded.delete(index);
    await this.withStorageInEpoch(() => this.files.checkSideFiles());
    await this.watched(async () => {
      for (const index of wanted) {
        this.checkWanted();
        if (!this.loaded.has(index)) this.loaded.set(index, await loadPartition(job, host, index));
      }
    });
    const held = [...wanted].map((index) => this.loaded.get(index)!);
    this.partitions = createPartitionRole(job, host, held, () => this.isWanted());
    this.master = createMasterRole(job, host);
    const reports = [...held.flatMap(({ loadReport }) => loadReport ?? []), { readings: this.files.readings }];
    const arrival = this.arrivalOf(-1, { parts: [], reports });
    arrival.timing.partitionRows = held.map(({ loadReport }) => loadReport?.recordsRead ?? 0);
    return arrival;
  }

  /** Runs the superstep driver on this thread, until the main thread closes `port` at the end of the epoch. */
  drive(settings: DriverSettings, port: Port<FromDriver, ToDriver>): Promise<void> {
    const { task, platform } = this;
    const inEpoch = <Value>(work: () => Promise<Value>): Promise<Value> =>
      this.inTurn(() => (this.task === task ? work() : Promise.reject(abandoned())));
    const work: SuperstepWork = {
      compute: (release) => inEpoch(() => this.compute(release)),
      begin: (loaded, restored) => inEpoch(() => this.begin(loaded, restored)),
      update: (delivery, wantsSnapshot) => inEpoch(() => this.update(delivery, wantsSnapshot)),
    };
    const scope = childScope();
    const post = (message: FromDriver, transfer?: ArrayBuffer[]): void => port.postMessage(message, transfer);
    const driver = new SuperstepDriver(platform.world, settings, work, post, scope.signal);
    port.on("message", (message) => driver.receive(message));
    port.on("close", () => scope.abort());
    return Promise.resolve();
  }

  async compute({ superstep, value }: Release): Promise<Arrival> {
    this.stopwatch.start();
    this.exchange.advance(superstep);
    const bytes =
      value.length > 0 ? ownBytes(value) : await this.exchange.receive(releaseRef(superstep)).catch(() => undefined);
    if (bytes) {
      const contribution = await this.watched(() => this.partitions.step(superstep, bytes), this.partitions);
      return this.arrivalOf(superstep, contribution);
    }
    // The release is gone. Either a partial barrier has gone on without this container, or the epoch has ended here.
    if (this.assignment.submission.spec.quorum === 0) throw abandoned();
    return this.arrivalOf(superstep, { parts: [], reports: [] });
  }

  /** Starts the master, from a commit or else from nothing. */
  async begin(loaded: Delivery, restored: Restored | undefined): Promise<TimedAnswer> {
    this.checkWanted();
    await this.checkReadings(loaded);
    this.stopwatch.start();
    const answer = await this.watched(() =>
      restored
        ? this.master.resume(restored.supersteps, restored.snapshot, restored.tally)
        : this.master.start(reportsOf(loaded)),
    );
    return { ...answer, timing: this.stopwatch.stop() };
  }

  async update(delivery: Delivery, wantsSnapshot: boolean): Promise<TimedAnswer> {
    this.checkWanted();
    this.stopwatch.start();
    this.exchange.advance(delivery.superstep);
    const contribution = { parts: delivery.parts, reports: reportsOf(delivery) };
    const answer = await this.watched(() => this.master.update(delivery.superstep, contribution, wantsSnapshot));
    return { ...answer, timing: this.stopwatch.stop() };
  }

  /** Puts the result and the output where the resource-manager will publish them from. */
  async stage(resultJson: string, output: StoredBytes | undefined): Promise<void> {
    const { jobId, spec } = this.assignment.submission;
    const { epochId } = this.task;
    // The job's code reads side files when it likes, so only now is it known that they held still.
    await this.withStorageInEpoch(() => this.files.checkSideFiles());
    if (output || !isKept(spec)) {
      const staging = { world: this.platform.world, jobId, epochId, spec, inputTypes: () => inputTypes(this.input()) };
      await this.withStorageInEpoch(() => stageOutput(this.storage, output, staging, () => this.checkWanted()));
    }
    await this.withStorageInEpoch(() => this.storage.write(keys.stagedResult(jobId, epochId), resultJson));
  }

  private async checkReadings(loaded: Delivery): Promise<void> {
    const readings = reportedIn(loaded).flatMap((each) => ("readings" in each ? each.readings : []));
    let shown: string | undefined;
    const onChunk = ({ path }: { path: string }): void => {
      this.checkWanted();
      if (path !== shown) this.post({ kind: "waiting", reason: `Checking that ${path} still holds what was read.` });
      shown = path;
    };
    try {
      await this.withStorageInEpoch(() => this.files.checkEpoch(this.storage, readings, onChunk));
    } finally {
      if (shown !== undefined) this.post({ kind: "waiting", reason: undefined });
    }
  }

  private arrivalOf(
    superstep: number,
    { parts, reports }: Pick<Contribution, "parts"> & { reports: Reported[] },
  ): Arrival {
    const timing = this.stopwatch.stop(this.task.inputs);
    const usedMs = this.platform.processorMs();
    timing.processorMs = usedMs - this.lastProcessorMs;
    this.lastProcessorMs = usedMs;
    return { superstep, parts, reports: reports.length > 0 ? [encodeValue(reports, "reports")] : [], timing };
  }

  /** Runs calls of the job's code, and waits for what they leave running. The built-ins await all that they start. */
  private watched<Value>(work: () => Promise<Value>, role?: PartitionRole): Promise<Value> {
    const isBuiltin = Boolean(this.assignment.submission.spec.builtin);
    return isBuiltin ? work() : this.platform.strayWork.after(work, () => !role?.isSuspended);
  }

  private isWanted(): boolean {
    return Atomics.load(this.currentTask, 0) === this.task.taskNumber;
  }

  private checkWanted(): void {
    if (!this.isWanted()) throw abandoned();
  }

  private withStorage<Value>(attempt: () => Promise<Value>): Promise<Value> {
    const policy = storageRetry(this.assignment.leaseMs, (reason) => this.post({ kind: "waiting", reason }));
    return retry(this.platform.world, attempt, policy);
  }

  /** Waits for storage, but not past the epoch. */
  private withStorageInEpoch<Value>(attempt: () => Promise<Value>): Promise<Value> {
    return this.withStorage(() => {
      this.checkWanted();
      return attempt();
    });
  }

  /** Stores bytes under the epoch of `task`, unless that has ended. */
  private store(bytes: Uint8Array, task: ThreadTask): Promise<StoredBytes> {
    const key = `${keys.epoch(this.assignment.submission.jobId, task.epochId)}/${this.platform.world.random.hex(16)}`;
    return this.withStorageInEpoch(() => {
      if (task.taskNumber !== this.task.taskNumber) throw abandoned();
      return storeBytes(this.storage, key, bytes);
    });
  }

  private input(): Input {
    const given = Object.fromEntries(entriesOf(this.assignment.submission.spec.inputOptions));
    return { files: this.files.inputs, options: checkInputOptions(given) };
  }

  /** Every later epoch gets this same promise, so nothing in here may give up when an epoch ends. */
  private async openJob(): Promise<{ job: Job; host: Host }> {
    const { platform, assignment, storage } = this;
    const { jobId, spec } = assignment.submission;
    await this.files.noteSideFiles();
    const { job, ownSpans } = await platform.importJob(assignment, () => this.site);
    if (job.kind === "peers" && spec.quorum > 0) {
      throw new LockstepError(
        "invalid",
        "--quorum is for iterative jobs. Every rank takes part in each superstep of this one.",
      );
    }
    this.stopwatch.ownSpans = ownSpans;
    const input = this.input();
    const outputQueue = new OutputQueue(platform.openSpill(assignment.folder));
    const host: Host = {
      jobId,
      seed: spec.seed,
      params: await checkParams(job.params, spec.paramsJson, spec.paramTexts),
      partitions: spec.partitions,
      maxSupersteps: spec.maxSupersteps || Infinity,
      files: await this.withStorage(() => this.files.localSideFiles(assignment.folder)),
      clock: platform.world.clock,
      log: (level, message, site) => platform.log(level, message, site),
      fail: (error) => this.fail(error),
      outputFormat: spec.outputFormat as OutputFormat,
      store: (bytes) => this.store(bytes, this.task),
      storeOutput: (bytes) => {
        const { task } = this;
        return outputQueue.add(bytes, (own) => this.store(own, task));
      },
      read: (stored) => this.withStorageInEpoch(() => readStored(storage, stored)),
      openPartition: (index, reporter) => {
        const { slices } = this.task.inputs.find(({ partition }) => partition === index)!;
        return openPartition({ index, count: spec.partitions, slices, ...input, ...reporter });
      },
      beforeCall: (site) => this.beforeCall(site),
      afterCall: (site) => this.stopwatch.afterCall(site),
    };
    return { job, host };
  }

  private beforeCall(site: CallSite): void {
    this.site = site;
    this.stopwatch.beforeCall();
    const victim = chaosAt(site, this.assignment.submission.spec, this.task);
    if (victim === "call") throw new RetryableError("--chaos crashed this call.");
    if (victim === "container") this.platform.crash();
  }
}
