import type { Exit, RegisterWorkerRequest, Resources, WorkerContainer } from "../../proto/generated/index.js";
import { formatSize } from "../../sdk/quantities.js";
import { shortened } from "../../sdk/wording.js";
import { failureTable } from "../common/failure-table.js";
import type { ContainerProcess } from "./container-process.js";
import { runContainer, type LaunchContext } from "./launch.js";
import { listProcesses } from "./process-list.js";

interface Slot {
  readonly granted: WorkerContainer;
  /** Aborted once the container has left the plan. */
  readonly planned: AbortController;
  /** From its launch until its exit. */
  running?: Promise<void>;
  process?: ContainerProcess;
  exit?: Exit;
}

/** Far more than a worker ends while two resource-managers both believe that they lead. */
const rememberedSlots = 1_000;

/** How often the process trees are looked at when no container has a memory limit. */
const unlimitedSampleMs = 1_000;

/** A report that did not fit in a message would cut the worker off for good. */
const exitsInFull = 64;

const fitted = (exit: Exit, isInFull: boolean): Exit =>
  isInFull
    ? { ...exit, cause: shortened(exit.cause, 4_000) }
    : { ...exit, cause: shortened(exit.cause, 200), lastLogLines: [] };

const keyOf = ({ jobId, containerId }: WorkerContainer): string => `${jobId}/${containerId}`;

/** Keeps this machine's containers as the resource-manager's plan has them. */
export class Slots {
  private planned = new Map<string, Slot>();
  /**
   * The latest launched containers to leave the plan. A fallen leader may end one that the new leader still plans, and
   * its exit is then reported, since an id is never launched twice.
   */
  private readonly dropped = new Map<string, Slot>();
  private readonly running = new Set<Slot>();
  private readonly exits: Record<"planned" | "job" | "worker", number>;
  private sampledAtMs = 0;

  /** @param changed Called when there is something new to report. */
  constructor(
    private readonly context: LaunchContext,
    private readonly capacity: Resources,
    private readonly changed: () => void,
  ) {
    const { metrics } = context;
    metrics.gauge("lockstep_containers", "Containers that run on this worker.", () => this.running.size);
    this.exits = metrics.counters("lockstep_container_exits_total", "Containers that have ended.", "cause", [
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

  follow(plan: readonly WorkerContainer[]): void {
    const before = this.planned;
    this.planned = new Map(
      plan.map((granted) => [
        keyOf(granted),
        before.get(keyOf(granted)) ?? this.dropped.get(keyOf(granted)) ?? { granted, planned: new AbortController() },
      ]),
    );
    for (const [key, slot] of before) if (!this.planned.has(key)) this.drop(key, slot);
    this.advance();
  }

  /**
   * Ends each container whose process tree holds more than its grant. Those without a limit are looked at too, since a
   * child that has cleared its environment can be recognised only while its parent lives.
   */
  sampleProcesses(): void {
    const alive = [...this.running].filter(({ process }) => process?.pid);
    const hasLimit = alive.some(({ granted }) => granted.resources!.memoryBytes > 0);
    if (alive.length === 0 || (!hasLimit && performance.now() - this.sampledAtMs < unlimitedSampleMs)) return;
    this.sampledAtMs = performance.now();
    const all = listProcesses();
    for (const { granted, process } of alive) {
      const usedBytes = process!.residentBytes(all);
      if (usedBytes <= (granted.resources!.memoryBytes || Infinity)) continue;
      process!.kill({
        cause: `ran out of memory at ${formatSize(usedBytes)}, and was ended by SIGKILL`,
        code: "FAILURE_CODE_OUT_OF_MEMORY",
      });
    }
  }

  async close(): Promise<void> {
    this.follow([]);
    await Promise.all([...this.running].flatMap((slot) => slot.running ?? []));
  }

  private drop(key: string, slot: Slot): void {
    slot.planned.abort();
    if (slot.running) this.dropped.set(key, slot);
    if (this.dropped.size > rememberedSlots) this.dropped.delete(this.dropped.keys().next().value!);
  }

  /** A container that has left the plan keeps its room until it has ended, so the next one may have to wait. */
  private advance(): void {
    for (const slot of this.planned.values()) {
      if (slot.running || !this.hasRoomFor(slot)) continue;
      this.running.add(slot);
      slot.running = runContainer(
        this.context,
        slot.granted,
        slot.planned.signal,
        (process) => (slot.process = process),
      ).then((exit) => {
        slot.exit = exit;
        slot.process = undefined;
        const { owner } = failureTable[exit.code];
        this.exits[owner === "cluster" ? "planned" : owner]++;
        this.running.delete(slot);
        this.advance();
      });
    }
    void this.context.folders.keepOnly(
      new Set([...this.planned.values(), ...this.running].map(({ granted }) => granted.jobId)),
    );
    this.changed();
  }

  private hasRoomFor(slot: Slot): boolean {
    const sizes = [...this.running, slot].map(({ granted }) => granted.resources!);
    return (["cores", "memoryBytes"] as const).every(
      (kind) => sizes.reduce((sum, size) => sum + size[kind], 0) <= this.capacity[kind],
    );
  }
}
