// One thread's share of a job: its partitions and, if it is placed here, the master.
import { childScope } from "../../base/scope.js";
import { isKept, keys } from "../../cluster/storage-layout.js";
import {
  masterHooksOn,
  startOfJob,
  type HookOutcome,
  type HookRequest,
  type MasterHooks,
} from "../../engine/interceptors/master-hooks.js";
import { addInterceptors } from "../../engine/interceptors/support.js";
import { createMasterRole, createPartitionRole, loadPartition, shuffleFor, type Job } from "../../engine/job.js";
import { MapThread } from "../../engine/map/map-thread.js";
import type { Order } from "../../engine/map/messages.js";
import type { RunnerLink } from "../../engine/map/runner.js";
import { injectChaos } from "../../engine/runtime/chaos.js";
import { isInline, releaseRef } from "../../engine/runtime/exchange.js";
import type { CallSite, Host } from "../../engine/runtime/host.js";
import { abandoned, failureOf } from "../../engine/runtime/job-failure.js";
import type { Report } from "../../engine/runtime/report.js";
import type { Contribution, LoadedPartition, Master, PartitionRole } from "../../engine/runtime/roles.js";
import { memoryFor } from "../../engine/spill/budget.js";
import type { PagePool } from "../../engine/spill/page-pool.js";
import { encodeValue } from "../../engine/values/encode.js";
import { inputTypes } from "../../io/input/data-set.js";
import type { StoredBytes } from "../../io/storage/storage.js";
import type { Assignment } from "../assignment.js";
import { PortExchange, type ExchangePort } from "../data-plane/exchange.js";
import { stageOutput } from "../output/stage-output.js";
import type { Port, ThreadPlatform, ThreadPort } from "../platform.js";
import { batchAnswers } from "../superstep/answer-batches.js";
import {
  SuperstepDriver,
  type DriverSettings,
  type FromDriver,
  type SuperstepWork,
  type ToDriver,
} from "../superstep/driver.js";
import {
  ownBytes,
  readingsIn,
  reportsOf,
  type Arrival,
  type Delivery,
  type Release,
  type Reported,
} from "../superstep/messages.js";
import { JobFiles } from "./job-files.js";
import { hostBasics } from "./job-host.js";
import {
  largeSnapshotOf,
  type Loaded,
  type Restored,
  type ThreadNews,
  type ThreadMessage,
  type ThreadRequest,
  type ThreadTask,
  type TimedAnswer,
} from "./protocol.js";
import { Stopwatch } from "./stopwatch.js";
import { ThreadStorage } from "./thread-storage.js";
import { showCalls } from "./watchdog.js";

/** A `setup` that takes longer shows in the job's status. */
const quickSetupMs = 2_000;
/** An empty superstep stays below this from its second time on. */
const quickSuperstepMs = 2;

/** What the main thread may ask of a job's thread. The calls run one at a time. */
export type ThreadCalls = Pick<
  JobRunner,
  | "start"
  | "ping"
  | "load"
  | "drive"
  | "mapRows"
  | "checkReadings"
  | "compute"
  | "begin"
  | "update"
  | "stage"
  | "recallHooks"
  | "runHooks"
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

interface OpenJob {
  readonly job: Job;
  readonly host: Host;
  readonly mapThread?: MapThread;
}

class JobRunner {
  private assignment!: Assignment;
  private storage!: ThreadStorage;
  private callBeat!: Int32Array;
  private currentTask!: Int32Array;
  private files!: JobFiles;
  private task!: ThreadTask;
  private code: Promise<OpenJob> | undefined;
  private pool: PagePool | undefined;
  private exchange!: PortExchange;
  private partitions!: PartitionRole;
  private master!: Master;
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
  start(assignment: Assignment, currentTask: Int32Array, callBeat: Int32Array): Promise<void> {
    this.platform.start(assignment, () => this.site);
    this.assignment = assignment;
    const epoch = { current: () => this.task, checkWanted: () => this.checkWanted() };
    this.storage = new ThreadStorage(this.platform, assignment, epoch, (reason) =>
      this.post({ kind: "waiting", reason }),
    );
    this.callBeat = callBeat;
    this.files = new JobFiles(assignment.submission);
    this.currentTask = currentTask;
    return Promise.resolve();
  }

  /** Its answer shows that the calls before it have returned. */
  ping(): Promise<void> {
    return Promise.resolve();
  }

  /** Begins an epoch: drops the partitions that have moved, and loads those that are new. */
  async load(task: ThreadTask, dataPlane: ExchangePort): Promise<Loaded> {
    this.stopwatch.start();
    this.task = task;
    this.exchange = new PortExchange(dataPlane, task, this.stopwatch, (ref) => this.partitions.assist?.(ref));
    this.checkWanted();
    this.code ??= this.openJob();
    const { job, host: lasting, mapThread } = await this.code;
    const host = { ...lasting, exchange: this.exchange };
    this.pool = host.paging.pool;
    const wanted = new Set(task.inputs.map(({ partition }) => partition));
    for (const { index, pages } of this.loaded.values()) {
      if (wanted.has(index)) continue;
      pages?.free();
      this.loaded.delete(index);
    }
    await this.storage.inEpoch(() => this.files.checkSideFiles());
    const missing = [...wanted].filter((index) => !this.loaded.has(index));
    if (host.interceptors && missing.includes(0)) await startOfJob(host);
    const shuffled = await shuffleFor(host, missing);
    const loadMissing = async (): Promise<void> => {
      for (const index of missing) {
        this.checkWanted();
        this.loaded.set(index, await loadPartition(job, host, index, shuffled));
      }
    };
    // What `setup` leaves running, such as a pool, is meant to last.
    await (mapThread ? loadMissing() : this.watched(loadMissing));
    const setupReports = mapThread ? await this.setUp(mapThread) : [];

    const held = [...wanted].map((index) => this.loaded.get(index)!);
    if (job.kind !== "map") {
      this.partitions = createPartitionRole(job, host, held, () => this.isWanted());
      this.master = createMasterRole(job, host);
    }
    const reports = [
      ...held.flatMap(({ loadReport }) => loadReport ?? []),
      ...setupReports,
      { readings: this.files.readings },
    ];
    const arrival = this.arrivalOf(-1, { parts: [], reports });
    arrival.timing.partitionRows = held.map(({ loadReport }) => loadReport?.recordsRead ?? 0);
    // Only a vertex program is a peers job with its own support for interceptors.
    arrival.timing.jobKind = job.kind === "peers" && "interceptorSupport" in job ? "vertex-program" : job.kind;
    return { arrival, map: mapThread?.settings };
  }

  /** For a map job: makes calls as the orders on `port` say, until the main thread closes that at the end of the epoch. */
  async mapRows(size: Pick<RunnerLink, "containers" | "threads">, port: Port<ThreadNews, Order>): Promise<void> {
    const mapThread = (await this.code!).mapThread!;
    const scope = childScope();
    const link: RunnerLink = {
      ...size,
      signal: scope.signal,
      tell: (news) =>
        port.postMessage({ news, processorMs: this.newProcessorMs(), spans: this.stopwatch.ownSpans?.take() }),
      noteWait: (reason) => this.post({ kind: "waiting", reason }),
    };
    this.site = undefined;
    port.on("message", (order) => mapThread.take(order));
    port.on("close", () => scope.abort());
    mapThread
      .run(link, (work) => this.platform.strayWork.after(work))
      .catch((thrown: unknown) => port.postMessage({ failure: failureOf(thrown) }));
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
    const batched = batchAnswers(platform.world.clock, post, scope.signal, platform.answerPace);
    const driver = new SuperstepDriver(platform.world, settings, work, batched, scope.signal);
    port.on("message", (message) => driver.receive(message));
    port.on("close", () => scope.abort());
    return Promise.resolve();
  }

  async compute(release: Release): Promise<Arrival> {
    const { superstep, value } = release;
    this.stopwatch.start();
    this.platform.collector?.beforeCompute();
    this.exchange.advance(superstep);
    const bytes = isInline(value)
      ? ownBytes(value)
      : await this.exchange.receive(releaseRef(superstep, value)).catch(() => undefined);
    if (bytes) {
      const step = async (): Promise<Contribution> => {
        const stepped = await this.partitions.step(superstep, bytes, release);
        this.stopwatch.afterLastCall();
        return stepped;
      };
      const contribution = await this.watched(step, this.partitions);
      const arrival = this.arrivalOf(superstep, contribution);
      this.platform.collector?.afterCompute(arrival.timing.pulledBytes ?? 0);
      if (arrival.timing.computeMs < quickSuperstepMs) this.platform.afterQuickSuperstep?.();
      return arrival;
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
    return Object.assign(answer, { timing: this.stopwatch.stop() });
  }

  async update(delivery: Delivery, wantsSnapshot: boolean): Promise<TimedAnswer> {
    this.checkWanted();
    this.stopwatch.start();
    this.exchange.advance(delivery.superstep);
    const contribution = { parts: delivery.parts, reports: reportsOf(delivery) };
    const answer = await this.watched(() => this.master.update(delivery.superstep, contribution, wantsSnapshot));
    return Object.assign(answer, { timing: this.stopwatch.stop() });
  }

  /** These two are for the master of a map job, on a thread that does nothing else. */
  async recallHooks(task: ThreadTask): ReturnType<MasterHooks["recall"]> {
    return (await this.hooksIn(task)).recall();
  }

  async runHooks(task: ThreadTask, request: HookRequest): Promise<HookOutcome> {
    const hooks = await this.hooksIn(task);
    return this.watched(() => hooks.run(request));
  }

  /** Puts the result and the output where the resource-manager will publish them from. */
  async stage(resultJson: string, output: StoredBytes | undefined): Promise<void> {
    const { jobId, spec } = this.assignment.submission;
    const { epochId } = this.task;
    const storage = this.storage.raw;
    // The job's code reads side files when it likes, so only now is it known that they held still.
    await this.storage.inEpoch(() => this.files.checkSideFiles());
    // A map job reads its input in the same way.
    if ((await this.code!).mapThread) await this.storage.inEpoch(() => this.files.checkInputs(storage));
    if (output || !isKept(spec)) {
      const staging = {
        world: this.platform.world,
        jobId,
        epochId,
        spec,
        inputTypes: () => inputTypes(this.files.input),
      };
      await this.storage.inEpoch(() => stageOutput(storage, output, staging, () => this.checkWanted()));
    }
    await this.storage.inEpoch(() => storage.write(keys.stagedResult(jobId, epochId), resultJson));
  }

  /** For the master, before an epoch's first superstep. */
  async checkReadings(loaded: Delivery): Promise<void> {
    const readings = readingsIn(loaded);
    let shown: string | undefined;
    const onChunk = ({ path }: { path: string }): void => {
      this.checkWanted();
      if (path !== shown) this.post({ kind: "waiting", reason: `Checking that ${path} still holds what was read.` });
      shown = path;
    };
    try {
      await this.storage.inEpoch(() => this.files.checkEpoch(this.storage.raw, readings, onChunk));
    } finally {
      if (shown !== undefined) this.post({ kind: "waiting", reason: undefined });
    }
  }

  private async hooksIn(task: ThreadTask): Promise<MasterHooks> {
    this.task = task;
    this.checkWanted();
    this.code ??= this.openJob();
    return masterHooksOn((await this.code).host);
  }

  private arrivalOf(
    superstep: number,
    { parts, reports }: Pick<Contribution, "parts"> & { reports: Reported[] },
  ): Arrival {
    const timing = this.stopwatch.stop(this.task.inputs);
    timing.processorMs = this.newProcessorMs();
    if (this.pool?.spilledBytes) {
      timing.spilledBytes = this.pool.spilledBytes;
      timing.neededMemoryBytes = memoryFor(this.pool.neededBytes, this.assignment.submission.spec.threads);
    }
    return { superstep, parts, reports: reports.length > 0 ? [encodeValue(reports, "reports")] : [], timing };
  }

  /** The processor time of the whole process since the last call. */
  private newProcessorMs(): number {
    const earlierMs = this.lastProcessorMs;
    this.lastProcessorMs = this.platform.processorMs();
    return this.lastProcessorMs - earlierMs;
  }

  /** Runs calls of the job's code, and waits for what they leave running. The built-ins await all that they start. */
  private watched<Value>(work: () => Promise<Value>, role?: PartitionRole): Promise<Value> {
    const { builtin, interceptors } = this.assignment.submission.spec;
    return builtin && interceptors.length === 0
      ? work()
      : this.platform.strayWork.after(work, () => !role?.isSuspended);
  }

  private isWanted(): boolean {
    return Atomics.load(this.currentTask, 0) === this.task.taskNumber;
  }

  private checkWanted(): void {
    if (!this.isWanted()) throw abandoned();
  }

  private async setUp(mapThread: MapThread): Promise<Report[]> {
    const settingUp = mapThread.setUp();
    if (await this.platform.world.clock.waitAtMost(quickSetupMs, settingUp)) return settingUp;
    this.post({ kind: "waiting", reason: "The job's setup has not returned yet." });
    return settingUp.finally(() => this.post({ kind: "waiting", reason: undefined }));
  }

  private beforeCall(site: CallSite): void {
    this.site = site;
    this.stopwatch.beforeCall();
    injectChaos(site, this.assignment.submission.spec, this.task, () => this.platform.crash());
  }

  /** Every later epoch gets this same promise, so nothing in here may give up when an epoch ends. */
  private async openJob(): Promise<OpenJob> {
    const { platform, assignment, files, storage } = this;
    await files.noteSideFiles();
    const { job, interceptors, ownSpans, gcMs } = await platform.importJob(assignment, () => this.site);
    this.stopwatch.ownSpans = ownSpans;
    this.stopwatch.gcMs = gcMs;
    const host: Host = {
      ...(await hostBasics(job, assignment, platform, files, storage, this.stopwatch)),
      interceptors: await addInterceptors(job, interceptors, assignment.submission.spec.quorum),
      fail: (error) => this.fail(error),
      slicesOf: (index) => this.task.inputs.find(({ partition }) => partition === index)!.slices,
      beforeCall: (site) => this.beforeCall(site),
      afterCall: (site) => this.stopwatch.afterCall(site),
      timeCoding: (work) => this.stopwatch.timeCoding(work),
    };
    if (job.kind !== "map") return { job, host };
    const noteCalls = job.timeoutMs === undefined ? undefined : showCalls(this.callBeat, platform.world.clock);
    return { job, host, mapThread: new MapThread(job, host, noteCalls) };
  }
}
