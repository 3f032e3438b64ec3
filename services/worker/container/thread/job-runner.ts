import { randomUUID } from "node:crypto";
import type { MessagePort } from "node:worker_threads";
import { hideBeforeCutting } from "../../../../sdk/engine/describe-thrown.js";
import { releaseTicket } from "../../../../sdk/engine/exchange.js";
import type { CallSite, Host, StoredBytes } from "../../../../sdk/engine/host.js";
import { loadPartition } from "../../../../sdk/engine/load.js";
import { checkParams } from "../../../../sdk/engine/params.js";
import type { Report } from "../../../../sdk/engine/report.js";
import {
  Abandoned,
  type Answer,
  type Contribution,
  type LoadedPartition,
  type MasterRole,
  type PartitionRole,
} from "../../../../sdk/engine/roles.js";
import { StrayWork } from "../../../../sdk/engine/stray-work.js";
import { RetryableError } from "../../../../sdk/errors.js";
import { openPartition } from "../../../../sdk/input/open-partition.js";
import { checkInputOptions } from "../../../../sdk/input/options.js";
import type { JobReading } from "../../../../sdk/input/readings.js";
import { createMasterRole, createPartitionRole, type Job } from "../../../../sdk/job.js";
import { openStorage } from "../../../../sdk/storage/open-storage.js";
import { readStored, storeBytes } from "../../../../sdk/storage/stored-bytes.js";
import { decodeValue } from "../../../../sdk/values/decode.js";
import { encodeValue } from "../../../../sdk/values/encode.js";
import { isKept } from "../../../common/job-output.js";
import { entriesOf } from "../../../common/named.js";
import { keys } from "../../../common/paths.js";
import type { Assignment } from "../../assignment.js";
import { adoptS3Variables } from "../../container-env.js";
import { redactor } from "../../redaction.js";
import { arrivalOf, compact, deliveryOf, processorClock } from "../arrival.js";
import { MasterTerms } from "../master-terms.js";
import { patiently } from "../patience.js";
import { chaosAt } from "./chaos.js";
import { followDirectly } from "./direct-line.js";
import { importCode } from "./import-code.js";
import { JobFiles } from "./job-files.js";
import { capturePrinting, writeLog } from "./job-output.js";
import { PortExchange } from "./port-exchange.js";
import type { Delivery, Restored, ThreadCalls, ThreadMessage, ThreadTask, Timed } from "./protocol.js";
import { rehearseThread } from "./rehearsal.js";
import { localSideFiles } from "./side-files.js";
import { Stopwatch } from "./stopwatch.js";

/** When a thread has loaded, it sends what it has read along with its partitions' reports. */
type Reported = Report | { readonly readings: JobReading[] };

const reportedIn = ({ reports }: Delivery): Reported[] => reports.flatMap((list) => decodeValue(list) as Reported[]);

const reportsOf = (delivery: Delivery): Report[] =>
  reportedIn(delivery)
    .flatMap((each) => ("readings" in each ? [] : [each]))
    .sort((a, b) => a.partition! - b.partition!);

/** One thread's share of a job: its partitions and, if it is placed here, the master. */
export class JobRunner implements ThreadCalls {
  private assignment!: Assignment;
  private currentTask!: Int32Array;
  private files!: JobFiles;
  private task!: ThreadTask;
  private code: Promise<{ job: Job; host: Host }> | undefined;
  private exchange!: PortExchange;
  private partitions!: PartitionRole;
  private master!: MasterRole;
  private readonly loaded = new Map<number, LoadedPartition>();
  private readonly stopwatch = new Stopwatch();
  private readonly strayWork = new StrayWork();
  private site: CallSite | undefined;

  /** @param inTurn Runs work after all that the thread has been asked for so far. */
  constructor(
    private readonly post: (message: ThreadMessage) => void,
    private readonly inTurn: <Value>(work: () => Promise<Value>) => Promise<Value>,
  ) {}

  readonly rehearse = rehearseThread;

  start(assignment: Assignment, currentTask: Int32Array): Promise<void> {
    this.assignment = assignment;
    this.files = new JobFiles(assignment.submission);
    this.currentTask = currentTask;
    adoptS3Variables(assignment);
    capturePrinting(() => this.site);
    hideBeforeCutting(redactor(assignment.submission.spec.secrets, process.env));
    return Promise.resolve();
  }

  /** Fails the job from outside any call. The failure is also kept, in case its report falls between two epochs. */
  fail(failure: Error): void {
    if (this.strayWork.hasFailed) return;
    this.strayWork.fail(failure);
    this.post({ kind: "uncaught", message: failure.message });
  }

  async load(task: ThreadTask, dataPlane: MessagePort): Promise<Timed<Delivery>> {
    this.stopwatch.start();
    this.task = task;
    this.exchange = new PortExchange(dataPlane, task, this.stopwatch, (ticket) => this.partitions.assist?.(ticket));
    this.checkWanted();
    const { job, host: lasting } = await (this.code ??= this.openJob());
    const host = { ...lasting, exchange: this.exchange };
    const wanted = new Set(task.inputs.map(({ partition }) => partition));
    for (const index of this.loaded.keys()) if (!wanted.has(index)) this.loaded.delete(index);
    await this.patiently(() => this.files.checkSideFiles());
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
    const delivery = this.deliver(-1, { parts: [], reports });
    const partitionRows = held.map(({ loadReport }) => loadReport?.recordsRead ?? 0);
    return { ...delivery, lap: { ...delivery.lap, partitionRows } };
  }

  async step(superstep: number, release: Uint8Array): Promise<Timed<Delivery>> {
    this.stopwatch.start();
    this.exchange.advance(superstep);
    const bytes =
      release.length > 0 ? release : await this.exchange.receive(releaseTicket(superstep)).catch(() => undefined);
    if (bytes)
      return this.deliver(superstep, await this.watched(() => this.partitions.step(superstep, bytes), this.partitions));
    // Unless a partial barrier has gone on without this container, the main thread has ended the epoch here.
    if (this.assignment.submission.spec.quorum === 0) throw new Abandoned();
    return this.deliver(superstep, { parts: [], reports: [] });
  }

  goDirect(line: MessagePort, terms: MasterTerms["cells"] | undefined): Promise<void> {
    const { task } = this;
    const inEpoch = <Value>(work: () => Promise<Value>): Promise<Value> =>
      this.inTurn(() => (this.task === task ? work() : Promise.reject(new Abandoned())));
    const processorMs = processorClock();
    processorMs();
    followDirectly(line, {
      terms: new MasterTerms(terms),
      compute: ({ superstep, value }) =>
        inEpoch(async () => arrivalOf(await this.step(superstep, compact(value)), processorMs())),
      update: (delivery, wantsPosition) => inEpoch(() => this.update(deliveryOf(delivery), wantsPosition)),
    });
    return Promise.resolve();
  }

  async begin(loaded: Delivery, restored: Restored | undefined): Promise<Timed<Answer>> {
    this.checkWanted();
    await this.checkReadings(loaded);
    this.stopwatch.start();
    const answer = await this.watched(() =>
      restored
        ? this.master.resume(restored.supersteps, restored.position, restored.tally)
        : this.master.start(reportsOf(loaded)),
    );
    return { ...answer, lap: this.stopwatch.stop() };
  }

  async update(delivery: Delivery, wantsPosition: boolean): Promise<Timed<Answer>> {
    this.checkWanted();
    this.stopwatch.start();
    this.exchange.advance(delivery.superstep);
    const contribution = { parts: delivery.parts, reports: reportsOf(delivery) };
    const answer = await this.watched(() => this.master.update(delivery.superstep, contribution, wantsPosition));
    return { ...answer, lap: this.stopwatch.stop() };
  }

  async stage(resultJson: string, output: StoredBytes | undefined): Promise<void> {
    const { jobId, spec } = this.assignment.submission;
    const { epochId } = this.task;
    const storage = openStorage(this.assignment.storage);
    // The job's code reads side files when it likes, so only now is it known that they held still.
    await this.patiently(() => this.files.checkSideFiles());
    if (output || !isKept(spec)) {
      const { stageOutput } = await import("../output/stage-output.js");
      await this.patiently(() => stageOutput(storage, output, { jobId, epochId, spec }, () => this.checkWanted()));
    }
    await this.patiently(() => storage.write(keys.stagedResult(jobId, epochId), resultJson));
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
      await this.patiently(() => this.files.checkEpoch(openStorage(this.assignment.storage), readings, onChunk));
    } finally {
      if (shown !== undefined) this.post({ kind: "waiting", reason: undefined });
    }
  }

  private deliver(
    superstep: number,
    { parts, reports }: Pick<Contribution, "parts"> & { reports: Reported[] },
  ): Timed<Delivery> {
    const encoded = reports.length > 0 ? [encodeValue(reports, "reports")] : [];
    return { superstep, parts, reports: encoded, lap: this.stopwatch.stop(this.task.inputs) };
  }

  /** Runs calls of the job's code, and waits for what they leave running. The built-ins await all that they start. */
  private watched<Value>(work: () => Promise<Value>, role?: PartitionRole): Promise<Value> {
    const isBuiltin = Boolean(this.assignment.submission.spec.builtin);
    return isBuiltin ? work() : this.strayWork.after(work, () => !role?.isSuspended);
  }

  private isWanted(): boolean {
    return Atomics.load(this.currentTask, 0) === this.task.taskNumber;
  }

  private checkWanted(): void {
    if (!this.isWanted()) throw new Abandoned();
  }

  /** Waits for storage, but not past the epoch. */
  private patiently<Value>(attempt: () => Promise<Value>): Promise<Value> {
    return this.withStorage(() => {
      this.checkWanted();
      return attempt();
    });
  }

  private withStorage<Value>(attempt: () => Promise<Value>): Promise<Value> {
    const waiting = (reason: string | undefined): void => this.post({ kind: "waiting", reason });
    return patiently(attempt, this.assignment.leaseMs, { waiting });
  }

  /** Every later epoch gets this same promise, so nothing in here may give up when an epoch ends. */
  private async openJob(): Promise<{ job: Job; host: Host }> {
    const { submission } = this.assignment;
    const { jobId, spec } = submission;
    const files = this.files.inputs;
    await this.files.noteSideFiles();
    const { job, ownSpans } = await importCode(this.assignment, () => this.site);
    this.stopwatch.ownSpans = ownSpans;
    const options = checkInputOptions(Object.fromEntries(entriesOf(spec.inputOptions)));
    const storage = openStorage(this.assignment.storage);
    const host: Host = {
      jobId,
      seed: spec.seed,
      params: await checkParams(job.params, spec.paramsJson, spec.paramTexts),
      partitions: spec.partitions,
      maxSupersteps: spec.maxSupersteps || Infinity,
      files: await this.withStorage(() => localSideFiles(this.assignment)),
      log: writeLog,
      fail: (failure) => this.fail(failure),
      store: (bytes) =>
        this.patiently(() => storeBytes(storage, `${keys.epoch(jobId, this.task.epochId)}/${randomUUID()}`, bytes)),
      read: (stored) => this.patiently(() => readStored(storage, stored)),
      openPartition: (index, reporter) => {
        const { slices } = this.task.inputs.find(({ partition }) => partition === index)!;
        return openPartition({ index, count: spec.partitions, files, slices, options, ...reporter });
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
    if (victim === "task") throw new RetryableError("--chaos crashed this call.");
    if (victim !== "container") return;
    this.post({ kind: "chaos" });
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  }
}
