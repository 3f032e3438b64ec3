import { createParticipant, step, type Event } from "../../../container/participant.js";
import type { Release } from "../../../proto/generated/index.js";
import { Link } from "../engine/link.js";
import type { Scope } from "../engine/scope.js";
import type { StreamEnd } from "../engine/stream.js";
import { compute, load } from "../program.js";
import type { Container } from "./container.js";
import type { Task } from "./job-driver.js";
import { MasterRun } from "./master-run.js";
import type { SyncDown, SyncUp } from "./sync-barrier.js";

/** As services/worker/container/epoch-run.ts, around the real participant. It also plays the job's own code. */
export class EpochRun {
  readonly scope: Scope;
  private readonly participant = createParticipant();
  private readonly master: MasterRun | undefined;
  private stream: StreamEnd<SyncUp, SyncDown> | undefined;
  private computed = -1;

  constructor(
    private readonly container: Container,
    private readonly task: Task,
    private readonly partitions: readonly number[],
  ) {
    const { job, id, world } = container;
    const { epoch } = task;
    const scope = (this.scope = container.scope.child());
    const link = new Link(
      container,
      world.barriers.filter(({ name }) => name === epoch.barrierAddress),
    );
    if (epoch.master === id) this.master = new MasterRun(container, epoch, link, scope);
    this.load();
    container.keepTrying(scope, (again) =>
      link.session<SyncUp, SyncDown>(scope, {
        accept: (replica, stream) => replica.sync(job, epoch.id, id, stream),
        opened: (stream) => ((this.stream = stream), this.handle({ kind: "connected" })),
        received: ({ release, delivery }) =>
          this.handle(release ? { kind: "released", release } : { kind: "delivered", delivery: delivery! }),
        ended: (refusal) =>
          refusal === "unavailable" ? again() : container.fail("FAILURE_CODE_EPOCH_BROKEN", "The epoch is not open."),
      }),
    );
  }

  pause(): void {
    this.master?.pause();
  }

  private handle(event: Event): void {
    if (!this.scope.isOpen) return;
    for (const effect of step(this.participant, event)) {
      if (effect.kind === "send") this.stream?.send(effect.request as SyncUp);
      else if (effect.kind === "compute") this.compute(effect.release);
      else this.master!.answer(effect.delivery, (release) => this.handle({ kind: "answered", release }));
    }
  }

  private load(): void {
    const { container, partitions } = this;
    const { loaded, job } = container;
    for (const partition of loaded) if (!partitions.includes(partition)) loaded.delete(partition);
    const lacking = partitions.filter((partition) => !loaded.has(partition));
    if (lacking.length > 0) container.say?.(`loads ${lacking.join(", ")}`);
    this.work(-1, 1 + lacking.length * job.loadMs, () => {
      for (const partition of lacking) loaded.add(partition);
      this.handle({ kind: "computed", arrival: load(partitions) });
    });
  }

  private compute(release: Release): void {
    const { job, world } = this.container;
    job.referee.checkCompute(this.task.epoch, this.computed, release.superstep);
    this.computed = release.superstep;
    const isStraggler = job.temper === "partial" && world.random.chance(0.2);
    const takesMs = world.random.between(1, job.superstepMs * (isStraggler ? 6 : 1));
    this.work(release.superstep, takesMs, () =>
      this.handle({ kind: "computed", arrival: compute(this.partitions, release) }),
    );
  }

  private work(superstep: number, takesMs: number, done: () => void): void {
    const { container, partitions, task } = this;
    const { job } = container;
    container.after(takesMs, () => {
      if (!this.scope.isOpen) return;
      job.referee.noteMotion();
      const isFateful = superstep === job.fateful.superstep && partitions.includes(job.fateful.partition);
      // As --chaos: in any superstep, but never in an attempt that repeats an earlier epoch's.
      const isChaos =
        job.temper === "flaky" && superstep > task.reached && partitions.some((each) => (each + superstep) % 5 === 0);
      if (isChaos || (isFateful && job.temper === "crashing")) container.crash();
      else if (isFateful && job.temper === "ruinous") {
        container.world.referee.isCalm = false;
        container.world.referee.noteFault(0);
        container.worker.die();
      } else if (isFateful && job.temper === "throwing") container.fail("FAILURE_CODE_JOB_ERROR", "It threw.");
      else if (isFateful && job.temper === "retrying") container.fail("FAILURE_CODE_RETRY_REQUESTED", "It asked to.");
      else if (!isFateful || job.temper !== "hanging") done();
    });
  }
}
