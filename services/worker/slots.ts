// Keeps a worker's containers as the resource-manager's plan has them, within the worker's capacity and their own
// limits on memory.
import { shortened } from "../../base/wording.js";
import { failureTable } from "../../cluster/failure-table.js";
import type { Exit, RegisterWorkerRequest, Resources, WorkerContainer } from "../../proto/generated/index.js";
import type { ContainerProcess } from "./container-process.js";
import { runContainer, type LaunchContext } from "./launch.js";
import type { Budget } from "./memory-guard.js";
import { shareOf } from "./shares.js";

/** One container of the plan, from before its launch until after its exit. */
interface Slot {
  readonly granted: WorkerContainer;
  /** Aborted once the container has left the plan. */
  readonly planned: AbortController;
  /** Set at the container's launch. It resolves at its exit. */
  exited?: Promise<void>;
  /** Set at its launch: the memory that it is told to stay within. */
  memoryBytes?: number;
  child?: ContainerProcess;
  exit?: Exit;
}

/** This is far more containers than a worker ends while two resource-managers both believe that they lead. */
const rememberedSlots = 1_000;

/** How often the process trees are looked at when no container has a memory limit. */
const unlimitedSampleMs = 1_000;

/** Further exits are shortened, since a report that did not fit in a message would cut the worker off for good. */
const exitsInFull = 64;

const fitted = (exit: Exit, isInFull: boolean): Exit =>
  isInFull
    ? { ...exit, message: shortened(exit.message, 4_000) }
    : { ...exit, message: shortened(exit.message, 200), lastLogLines: [] };

const keyOf = ({ jobId, containerId }: WorkerContainer): string => `${jobId}/${containerId}`;

export class Slots {
  private planned = new Map<string, Slot>();
  /**
   * The latest launched containers to leave the plan. A replaced leader may end one that the new leader still plans.
   * Its exit is then reported, since an id is never launched twice.
   */
  private readonly dropped = new Map<string, Slot>();
  private readonly running = new Set<Slot>();
  private readonly exitCounts: Record<"planned" | "job" | "worker", number>;
  private sampledAtMs = -Infinity;

  /**
   * @param changed Called when there is something new to report.
   * @param sharePool What is divided into shares.
   */
  constructor(
    private readonly context: LaunchContext,
    private readonly capacity: Resources,
    private readonly changed: () => void,
    private readonly sharePool: Resources = capacity,
  ) {
    const { metrics } = context;
    metrics.gauge("lockstep_containers", "Containers that run on this worker.", () => this.running.size);
    this.exitCounts = metrics.counters("lockstep_container_exits_total", "Containers that have ended.", "cause", [
      "planned",
      "job",
      "worker",
    ]);
  }

  get isEmpty(): boolean {
    return this.planned.size + this.running.size === 0;
  }

  report(): Pick<RegisterWorkerRequest, "containers" | "stoppingJobs"> {
    const slots = [...this.planned.values()];
    const inFull = new Set(slots.filter(({ exit }) => exit).slice(0, exitsInFull));
    return {
      containers: slots.map((slot) => ({
        ...slot.granted,
        exit: slot.exit ? fitted(slot.exit, inFull.has(slot)) : null,
      })),
      stoppingJobs: [...this.running]
        .filter(({ planned }) => planned.signal.aborted)
        .map(({ granted }) => granted.jobId),
    };
  }

  /** Stops the containers that `plan` lacks, and launches its new ones. */
  follow(plan: readonly WorkerContainer[]): void {
    const before = this.planned;
    this.planned = new Map();
    for (const granted of plan) {
      const key = keyOf(granted);
      this.planned.set(key, before.get(key) ?? this.dropped.get(key) ?? { granted, planned: new AbortController() });
    }
    for (const [key, slot] of before) if (!this.planned.has(key)) this.drop(key, slot);
    this.reconcile();
  }

  /**
   * Ends each container whose process tree holds more than its grant. Those without a limit are looked at too, since a
   * child that has cleared its environment can be recognised only while its parent lives.
   */
  enforceMemoryLimits(): void {
    const nowMs = this.context.world.clock.now();
    const alive = [...this.running].filter(({ child }) => child?.pid);
    const hasLimit = alive.some(({ granted }) => granted.resources!.memoryBytes > 0);
    if (alive.length === 0 || (!hasLimit && nowMs - this.sampledAtMs < unlimitedSampleMs)) return;
    this.sampledAtMs = nowMs;
    for (const { granted, child } of alive) void child!.killIfOverLimit(granted.resources!.memoryBytes || Infinity);
  }

  /**
   * The containers whose processes are running, with the memory that each is due now. That is less than it was told
   * where a later container has reserved a part of its share.
   */
  budgets(): (Budget & { child: ContainerProcess })[] {
    const sizes = [...this.running].map(({ granted }) => granted.resources!);
    return [...this.running].flatMap(({ granted: { resources }, memoryBytes: toldBytes, child }) => {
      if (!child?.pid) return [];
      const memoryBytes = Math.min(toldBytes!, shareOf(resources!, sizes, this.sharePool));
      return { child, memoryBytes, isReserved: resources!.memoryBytes > 0 };
    });
  }

  async close(): Promise<void> {
    this.follow([]);
    await Promise.all([...this.running].map((slot) => slot.exited!));
  }

  private drop(key: string, slot: Slot): void {
    slot.planned.abort();
    if (slot.exited) this.dropped.set(key, slot);
    if (this.dropped.size > rememberedSlots) this.dropped.delete(this.dropped.keys().next().value!);
  }

  /** A container that has left the plan keeps its room until it has ended, so the next one may have to wait. */
  private reconcile(): void {
    for (const slot of this.planned.values()) {
      if (!slot.exited && this.hasRoomFor(slot)) slot.exited = this.run(slot);
    }
    const needed = [...this.planned.values(), ...this.running];
    this.context.jobs.keepOnly(new Set(needed.map(({ granted }) => granted.jobId)));
    this.changed();
  }

  private async run(slot: Slot): Promise<void> {
    slot.memoryBytes = this.shareFor(slot);
    this.running.add(slot);
    const admitted = { ...slot.granted, memoryBytes: slot.memoryBytes };
    slot.exit = await runContainer(this.context, admitted, slot.planned.signal, (child) => (slot.child = child));
    slot.child = undefined;
    const { owner } = failureTable[slot.exit.code];
    this.exitCounts[owner === "cluster" ? "planned" : owner]++;
    this.running.delete(slot);
    this.reconcile();
  }

  /** A share lasts for its container's life, so it goes by the plan, and not by those that are on their way out. */
  private shareFor(slot: Slot): number {
    const others = [...this.planned.values()].filter((other) => other !== slot && !other.exit);
    const sizes = others.map(({ granted: { resources }, memoryBytes }) => ({
      cores: resources!.cores,
      memoryBytes: memoryBytes ?? resources!.memoryBytes,
    }));
    return shareOf(slot.granted.resources!, sizes, this.sharePool);
  }

  private hasRoomFor(slot: Slot): boolean {
    const sizes = [...this.running, slot].map(({ granted }) => granted.resources!);
    return (["cores", "memoryBytes"] as const).every(
      (kind) => sizes.reduce((sum, size) => sum + size[kind], 0) <= this.capacity[kind],
    );
  }
}
