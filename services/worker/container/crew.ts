import type { MessagePort } from "node:worker_threads";
import type { Task } from "../../../proto/generated/index.js";
import { place } from "../../common/placement.js";
import type { Arrival } from "./dial.js";
import type { ContainerTiming } from "../../../proto/generated/index.js";
import type { Assignment } from "../assignment.js";
import { arrivalOf, compact, processorClock } from "./arrival.js";
import { homesOf, suitsFiles } from "./data-plane/homes.js";
import { JobThread, type ThreadListener } from "./job-thread.js";
import type { MasterTerms } from "./master-terms.js";
import type { Delivery, Timed } from "./thread/protocol.js";

/** A container's threads. A partition stays on its thread for as long as it stays in the container. */
export class Crew {
  private readonly threads: JobThread[] = [];
  private readonly currentTask = new Int32Array(new SharedArrayBuffer(4));
  private held: number[][] = [];
  /** Each partition's place among the container's. */
  private positions = new Map<number, number>();
  /** The threads that hold partitions, and what they hold. */
  private busy = { threads: [] as JobThread[], shares: [] as number[][] };
  private readonly processorMs = processorClock();

  constructor(
    private readonly assignment: Assignment,
    private spare: JobThread | undefined,
    private readonly listener: ThreadListener,
  ) {
    // A heap's limit is fixed when its thread starts.
    if (assignment.submission.spec.memoryBytes > 0) this.spare = void spare?.discard();
  }

  /** A partial barrier may go on without this container's partitions, so its master must not queue behind them. */
  get master(): JobThread {
    const { quorum, threads } = this.assignment.submission.spec;
    return this.thread(quorum > 0 ? threads : 0);
  }

  /** Abandons the work of any earlier epoch, and loads what the task adds. `connect` gives a thread's line to the data plane. */
  async load({ epoch, inputs, reached }: Task, connect: (partitions: number[]) => MessagePort): Promise<Arrival> {
    const { id: epochId, number: epochNumber, master } = epoch!;
    const taskNumber = Atomics.add(this.currentTask, 0, 1) + 1;
    const positions = (this.positions = new Map(inputs.map(({ partition }, position) => [partition, position])));
    const before = Array.from({ length: this.assignment.submission.spec.threads }, (_, thread): [string, number[]] => [
      String(thread),
      (this.held[thread] ?? []).flatMap((partition) => positions.get(partition) ?? []),
    ]);
    const shares = place(inputs.length, new Map(before), { keepAll: true }).map(({ partitions }) =>
      partitions.map((position) => inputs[position]!),
    );
    this.held = shares.map((share) => share.map(({ partition }) => partition));

    const tasks = new Map(
      shares.flatMap((share, index) => (share.length > 0 || this.threads[index] ? [[this.thread(index), share]] : [])),
    );
    this.busy = {
      threads: this.held.flatMap((share, index) => (share.length > 0 ? this.threads[index]! : [])),
      shares: this.held.filter((share) => share.length > 0),
    };
    if (master === this.assignment.containerId && !tasks.has(this.master)) tasks.set(this.master, []);
    const usesFiles = this.assignment.dataPlane.transport === "auto" && suitsFiles(epoch!);
    const common = { epochId, epochNumber, taskNumber, reached, homes: homesOf(epoch!), usesFiles };
    return this.merge(
      [...tasks.values()].map((share) => share.map(({ partition }) => partition)),
      await Promise.all(
        [...tasks].map(([thread, share]) =>
          thread.call("load", { ...common, inputs: share }, connect(share.map(({ partition }) => partition))),
        ),
      ),
    );
  }

  async step(superstep: number, release: Uint8Array): Promise<Arrival> {
    const bytes = compact(release);
    return this.merge(
      this.busy.shares,
      await Promise.all(this.busy.threads.map((thread) => thread.call("step", superstep, bytes))),
    );
  }

  /** Leaves the supersteps of the epoch that has just loaded to the only thread. */
  goDirect(line: MessagePort, terms: MasterTerms | undefined): Promise<void> {
    return this.threads[0]!.call("goDirect", line, terms?.cells);
  }

  /** `shares` has the partitions behind each of `deliveries`. */
  private merge(shares: readonly number[][], deliveries: Timed<Delivery>[]): Arrival {
    const processorMs = this.processorMs();
    if (deliveries.length === 1) return arrivalOf(deliveries[0]!, processorMs);
    const lap: ContainerTiming = {
      placement: 0,
      arrivedMs: 0,
      computeMs: 0,
      processorMs,
      pulledBytes: 0,
      partitionMs: [],
      partitionRows: [],
      spans: "",
    };
    const arrival: Arrival = { superstep: deliveries[0]!.superstep, parts: [], reports: [], timings: [lap] };
    deliveries.forEach(({ parts, reports, lap: own }, thread) => {
      arrival.parts.push(...parts);
      arrival.reports.push(...reports);
      lap.computeMs = Math.max(lap.computeMs, own.computeMs);
      lap.pulledBytes += own.pulledBytes;
      lap.spans += own.spans;
      shares[thread]!.forEach((partition, at) => {
        const position = this.positions.get(partition)!;
        lap.partitionMs[position] = own.partitionMs[at]!;
        if (own.partitionRows) lap.partitionRows[position] = own.partitionRows[at]!;
      });
    });
    return arrival;
  }

  private thread(index: number): JobThread {
    if (this.threads[index]) return this.threads[index];
    const { memoryBytes } = this.assignment.submission.spec;
    const thread =
      this.spare ?? new JobThread(memoryBytes > 0 ? { maxOldGenerationSizeMb: memoryBytes / 2 ** 20 } : undefined);
    this.spare = undefined;
    thread.listener = this.listener;
    void thread.call("start", this.assignment, this.currentTask);
    return (this.threads[index] = thread);
  }
}
