import type { Exit, RegisterWorkerRequest, Resources, WorkerContainer } from "../../../proto/generated/index.js";
import { Link } from "../engine/link.js";
import { Process } from "../engine/process.js";
import type { StreamEnd } from "../engine/stream.js";
import { heartbeatMs, leaseMs } from "../engine/timers.js";
import type { World } from "../world.js";
import { Container } from "./container.js";
import type { Plan } from "./term.js";

interface Slot {
  readonly granted: WorkerContainer;
  container?: Container;
  exit?: Exit;
}

export type Trouble = "failing" | "slow" | "stuck";

const exitOf = (cause: string, code: Exit["code"]): Exit => ({ cause, code, lastLogLines: [] });

/** As services/worker/start.ts and slots.ts. */
export class Worker extends Process {
  planned = new Map<string, Slot>();
  /** Until then, its launches fail, are slow or never finish. */
  trouble: { kind: Trouble; untilMs: number } | undefined;
  isDraining = false;
  private readonly launched = new Map<string, Slot>();
  private readonly startedAtMs = this.world.timeline.nowMs;
  private term = 0;
  private stream: StreamEnd<RegisterWorkerRequest, Plan> | undefined;

  constructor(
    world: World,
    name: string,
    readonly capacity: Resources,
  ) {
    super(world, name);
    const link = new Link(this, world.resourceManagers);
    const register = (again: () => void): void =>
      link.session<RegisterWorkerRequest, Plan>(this.scope, {
        accept: ({ term }, stream) => (term ? term.registerWorker(stream) : stream.end()),
        opened: (stream) => ((this.stream = stream), this.report()),
        received: ({ term, containers }) => {
          if (term < this.term) return;
          this.term = term;
          this.follow(containers);
        },
        ended: again,
      });
    this.after(1, () => this.keepTrying(this.scope, register));
    this.every(heartbeatMs, this.scope, () => this.report());
  }

  get containers(): Container[] {
    return [...this.planned.values()].flatMap(({ container }) => (container?.isAlive ? [container] : []));
  }

  /** Stops once it is empty, or has waited too long. */
  drain(): void {
    this.isDraining = true;
    this.report();
    this.after(4 * leaseMs, () => this.die());
  }

  override die(): void {
    for (const container of this.containers) {
      container.hasVanished = this.hasVanished;
      container.die();
    }
    super.die();
  }

  private report(): void {
    const { name, startedAtMs, capacity, isDraining } = this;
    if (this.stream?.isOpen) {
      const containers = [...this.planned.values()].map(({ granted, exit }) => (exit ? { ...granted, exit } : granted));
      this.stream.send({ name, startedAtMs, capacity, containers, stoppingJobs: [], isDraining, term: this.term });
    }
    if (isDraining && this.planned.size === 0) this.die();
  }

  private follow(plan: readonly WorkerContainer[]): void {
    const before = this.planned;
    this.planned = new Map(
      plan.map((granted) => [granted.containerId, this.launched.get(granted.containerId) ?? { granted }]),
    );
    for (const [id, slot] of before) {
      if (this.planned.has(id)) continue;
      slot.container?.dismiss("It has left the plan.");
      slot.exit ??= exitOf("was released", "FAILURE_CODE_STOPPED");
    }
    for (const [id, slot] of this.planned) if (!this.launched.has(id)) this.launch(slot);
    this.report();
  }

  private launch(slot: Slot): void {
    const { world } = this;
    const { jobId, containerId } = slot.granted;
    const job = world.jobs.find(({ id }) => id === jobId)!;
    const trouble = world.timeline.nowMs < (this.trouble?.untilMs ?? 0) ? this.trouble!.kind : undefined;
    const exited = (exit: Exit): void => ((slot.exit = exit), this.report());
    this.launched.set(containerId, slot);
    if (trouble) world.reach(`${trouble} launch`);
    if (trouble === "stuck") return;
    this.after(world.random.between(5, trouble === "slow" ? 3.5 * leaseMs : 200), () => {
      if (slot.exit) return;
      if (trouble === "failing")
        return exited(exitOf("could not start: the disk is full", "FAILURE_CODE_LAUNCH_FAILED"));
      if (job.temper === "misconfigured")
        return exited(exitOf("could not start: a secret is missing", "FAILURE_CODE_BAD_REQUEST"));
      slot.container = new Container(this, job, containerId, (cause, code) =>
        this.after(world.random.between(1, 200), () => exited(exitOf(cause, code))),
      );
    });
  }
}
