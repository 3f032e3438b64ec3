// The main thread's handle on the threads that run the job's code.
import { formatDuration } from "../../base/quantities.js";
import { place } from "../../cluster/placement.js";
import type { MasterHooks } from "../../engine/interceptors/master-hooks.js";
import type { Order } from "../../engine/map/messages.js";
import { largeBytesAmong, largeValueBytes } from "../../engine/runtime/exchange.js";
import { FailureError } from "../../engine/runtime/job-failure.js";
import type { StoredBytes } from "../../io/storage/storage.js";
import type { ContainerTiming, Failure } from "../../proto/generated/index.js";
import type { Assignment } from "../assignment.js";
import { suitsFiles } from "../data-plane/data-plane.js";
import type { ExchangePort } from "../data-plane/exchange.js";
import type { ContainerPlatform, Port, ThreadPort } from "../platform.js";
import type { Task } from "../task.js";
import type { DriverSettings, FromDriver, SuperstepWork, ToDriver } from "../superstep/driver.js";
import { ownBytes, type Arrival, type Delivery } from "../superstep/messages.js";
import type { ThreadCalls } from "./job-runner.js";
import type { Loaded, ThreadMessage, ThreadNews, ThreadRequest, ThreadTask } from "./protocol.js";
import { watchCalls } from "./watchdog.js";

export interface ThreadListener {
  waiting(reason: string | undefined): void;
  uncaught(failure: Failure): void;
}

class JobThread {
  /** Where the thread of a map job shows that its calls let it run. */
  readonly callBeat = new Int32Array(new SharedArrayBuffer(4));
  private readonly unanswered: { resolve(value: unknown): void; reject(error: FailureError): void }[] = [];

  constructor(
    private readonly port: ThreadPort<ThreadRequest, ThreadMessage>,
    listener: ThreadListener,
  ) {
    port.on("message", (message) => {
      if (message.kind === "returned") this.unanswered.shift()!.resolve(message.value);
      else if (message.kind === "threw")
        this.unanswered.shift()!.reject(new FailureError(message.failure.code, message.failure.message));
      else if (message.kind === "waiting") listener.waiting(message.reason);
      else if (message.kind === "uncaught") listener.uncaught(message.failure);
    });
  }

  call<Name extends keyof ThreadCalls>(
    call: Name,
    ...args: Parameters<ThreadCalls[Name]>
  ): ReturnType<ThreadCalls[Name]> {
    const port = call === "load" || call === "drive" || call === "mapRows" ? (args.pop() as object) : undefined;
    this.port.postMessage({ call, args, port }, port && [port]);
    return new Promise((resolve, reject) => this.unanswered.push({ resolve, reject })) as ReturnType<ThreadCalls[Name]>;
  }
}

/** The master's thread has no use for a delivery's timings, which would be copied for it. */
const forThread = (delivery: Delivery): Delivery => ({ ...delivery, timings: [] });

/** What a container's threads have spilled together. It is empty if none has. */
function spillOf(arrivals: readonly Arrival[]): Pick<ContainerTiming, "spilledBytes" | "neededMemoryBytes"> {
  const spilledBytes = arrivals.reduce((sum, { timing }) => sum + (timing.spilledBytes ?? 0), 0);
  if (spilledBytes === 0) return {};
  return { spilledBytes, neededMemoryBytes: Math.max(...arrivals.map(({ timing }) => timing.neededMemoryBytes ?? 0)) };
}

/**
 * Mapped files count as a container's own memory, so each thread maps only a little of its share. Under `--memory`,
 * where that could end a job, it maps none.
 */
const mappingBudget = ({ memoryBytes, submission: { spec } }: Assignment): number =>
  spec.memoryBytes > 0 ? 0 : memoryBytes / 8 / spec.threads;

/** A partition stays on its thread for as long as it stays in the container. */
export class ThreadPool {
  private readonly threads: JobThread[] = [];
  /** The number of the only task whose work is wanted. The threads read it, also in the middle of a call. */
  private readonly currentTask = new Int32Array(new SharedArrayBuffer(4));
  /** The partitions of each thread. */
  private held: number[][] = [];
  /** Each partition's place among the container's. */
  private places = new Map<number, number>();
  /** True once the latest task has loaded. What the threads do from then on belongs to supersteps. */
  private hasLoaded = false;
  /** The latest task, without any thread's share of it. */
  private task!: Omit<ThreadTask, "inputs">;
  private hooksThread: JobThread | undefined;
  private isWatchingCalls = false;

  constructor(
    private readonly platform: Pick<ContainerPlatform, "world" | "startThread" | "end">,
    private readonly assignment: Assignment,
    private readonly listener: ThreadListener,
  ) {}

  /** True if one thread does all of the container's work, that of its master too. */
  get hasOneThread(): boolean {
    const { threads, quorum } = this.assignment.submission.spec;
    return threads === 1 && quorum === 0;
  }

  /** For a driver on the main thread. */
  readonly work: SuperstepWork = {
    compute: async (given) => {
      const release = { ...given, value: ownBytes(given.value) };
      const busy = this.held.flatMap((partitions, index) => (partitions.length > 0 ? index : []));
      const arrivals = await Promise.all(busy.map((index) => this.threads[index]!.call("compute", release)));
      return this.merge(
        busy.map((index) => this.held[index]!),
        arrivals,
      );
    },
    begin: (loaded, restored) => this.master().call("begin", forThread(loaded), restored),
    update: (delivery, wantsSnapshot) => this.master().call("update", forThread(delivery), wantsSnapshot),
  };

  /** Abandons the work of any earlier epoch, and loads what the task adds. `connect` gives a thread its data plane. */
  async load({ epoch, inputs, reached }: Task, connect: (partitions: number[]) => ExchangePort): Promise<Loaded> {
    const { containerId, submission, dataPlane } = this.assignment;
    if (this.hasLoaded) void this.endIfStuck();
    this.hasLoaded = false;
    const taskNumber = Atomics.add(this.currentTask, 0, 1) + 1;
    this.places = new Map(inputs.map(({ partition }, at) => [partition, at]));
    const before = Array.from({ length: submission.spec.threads }, (_, thread): [string, number[]] => [
      String(thread),
      (this.held[thread] ?? []).flatMap((partition) => this.places.get(partition) ?? []),
    ]);
    this.held = place(inputs.length, new Map(before), { keepAll: true }).map(({ partitions }) =>
      partitions.map((at) => inputs[at]!.partition),
    );

    // A thread that is left with nothing gets a task too, so that it drops what it held.
    const shares = new Map<JobThread, number[]>();
    this.held.forEach((partitions, index) => {
      if (partitions.length > 0 || index === 0 || this.threads[index]) shares.set(this.thread(index), partitions);
    });
    if (epoch.master === containerId && !shares.has(this.master())) shares.set(this.master(), []);

    const usesFiles = dataPlane.transport === "auto" && suitsFiles(epoch);
    const task = {
      epochId: epoch.id,
      epochNumber: epoch.number,
      taskNumber,
      reached,
      owners: { runs: epoch.runs, masterIndex: epoch.masterIndex },
      usesFiles,
      // Under a partial barrier a pull would make a superstep depend on a container that it may go on without.
      largeBytes: epoch.quorum > 0 ? largeValueBytes : largeBytesAmong(epoch.containers),
      maxMappedBytes: mappingBudget(this.assignment),
    };
    this.task = task;
    const loadOn = (thread: JobThread, partitions: number[]): Promise<Loaded> => {
      const own = partitions.map((partition) => inputs[this.places.get(partition)!]!);
      return thread.call("load", { ...task, inputs: own }, connect(partitions));
    };
    const loaded = await Promise.all(Array.from(shares, ([thread, partitions]) => loadOn(thread, partitions)));
    const { map } = loaded[0]!;
    if (map && taskNumber === Atomics.load(this.currentTask, 0)) {
      // A map job has work for every thread, however few its partitions.
      const others = this.held.map((_, index) => this.thread(index)).filter((thread) => !shares.has(thread));
      await Promise.all(others.map((thread) => loadOn(thread, [])));
      this.watchCalls(map.timeoutMs);
    }
    this.hasLoaded = taskNumber === Atomics.load(this.currentTask, 0);
    return {
      arrival: this.merge(
        [...shares.values()],
        loaded.map(({ arrival }) => arrival),
      ),
      map,
    };
  }

  /** Has each thread of a map job make calls in the epoch that has just loaded. `connect` gives a thread its port. */
  mapRows(containers: number, connect: (thread: number) => Port<ThreadNews, Order>): void {
    const size = { containers, threads: containers * this.threads.length };
    this.threads.forEach((thread, index) => void thread.call("mapRows", size, connect(index)));
  }

  /** For a master on the main thread. */
  checkReadings(loaded: Delivery): Promise<void> {
    return this.master().call("checkReadings", forThread(loaded));
  }

  /** For a master on the main thread, in the epoch that has just loaded. No call of the job can hold these hooks up. */
  masterHooks(): MasterHooks {
    this.hooksThread ??= this.startThread();
    const thread = this.hooksThread;
    const task = { ...this.task, inputs: [] };
    return { recall: () => thread.call("recallHooks", task), run: (request) => thread.call("runHooks", task, request) };
  }

  private watchCalls(timeoutMs: number): void {
    if (this.isWatchingCalls || timeoutMs === Infinity) return;
    this.isWatchingCalls = true;
    const message = `was ended, since a call kept its thread busy past the timeoutMs of ${formatDuration(timeoutMs)}`;
    const end = (): void => this.platform.end({ code: "FAILURE_CODE_CRASH", message });
    for (const { callBeat } of this.threads) watchCalls(callBeat, timeoutMs, this.platform.world.clock, end);
  }

  /**
   * A call that hangs in an epoch that has ended would keep every later one loading, where `--superstep-timeout` does not
   * apply. The container makes way for another, in which the superstep runs again under its deadline.
   */
  private async endIfStuck(): Promise<void> {
    const { superstepTimeoutMs } = this.assignment.submission.spec;
    if (superstepTimeoutMs === 0) return;
    const idle = Promise.all(this.threads.map((thread) => thread.call("ping")));
    if (await this.platform.world.clock.waitAtMost(superstepTimeoutMs, idle)) return;
    const message = "was still busy with a superstep of an earlier epoch, past that superstep's deadline";
    this.platform.end({ code: "FAILURE_CODE_STOPPED", message });
  }

  /** Leaves the supersteps of the epoch that has just loaded to the only thread. */
  drive(settings: DriverSettings, port: Port<FromDriver, ToDriver>): void {
    void this.thread(0).call("drive", settings, port);
  }

  stage(resultJson: string, output: StoredBytes | undefined): Promise<void> {
    return this.master().call("stage", resultJson, output);
  }

  /** The threads' arrivals as one. `shares` has the partitions behind each. */
  private merge(shares: readonly number[][], arrivals: Arrival[]): Arrival {
    const slowest = arrivals.reduce((a, b) => (b.timing.computeMs > a.timing.computeMs ? b : a));
    const { computeMs, gcMs, diskMs, storageMs, valuesMs, jobKind } = slowest.timing;
    // Each thread gives the processor time of the whole process.
    const { processorMs } = arrivals[0]!.timing;
    const times = { computeMs, gcMs, diskMs, storageMs, valuesMs, jobKind, processorMs, pulledBytes: 0, spans: "" };
    const total = { ...times, partitionMs: [] as number[], partitionRows: [] as number[], ...spillOf(arrivals) };
    const merged: Arrival = { superstep: arrivals[0]!.superstep, parts: [], reports: [], timing: total };
    arrivals.forEach(({ parts, reports, timing: own }, thread) => {
      merged.parts.push(...parts);
      merged.reports.push(...reports);
      total.pulledBytes += own.pulledBytes ?? 0;
      total.spans += own.spans ?? "";
      shares[thread]!.forEach((partition, at) => {
        const place = this.places.get(partition)!;
        total.partitionMs[place] = own.partitionMs[at]!;
        if (own.partitionRows.length > 0) total.partitionRows[place] = own.partitionRows[at]!;
      });
    });
    return merged;
  }

  /** A partial barrier may go on without this container's partitions, so its master must not queue behind them. */
  private master(): JobThread {
    const { quorum, threads } = this.assignment.submission.spec;
    return this.thread(quorum > 0 ? threads : 0);
  }

  private thread(index: number): JobThread {
    this.threads[index] ??= this.startThread();
    return this.threads[index];
  }

  private startThread(): JobThread {
    const thread = new JobThread(this.platform.startThread(this.assignment.submission.spec.memoryBytes), this.listener);
    void thread.call("start", this.assignment, this.currentTask, thread.callBeat);
    return thread;
  }
}
