import type { Epoch } from "../../../proto/generated/index.js";
import type { Arrival, Release } from "../../../proto/generated/index.js";
import type { Link, Reply } from "../engine/link.js";
import type { Scope } from "../engine/scope.js";
import { init, releaseOf, update, type Position } from "../program.js";
import type { Container } from "./container.js";
import type { SyncBarrier } from "./sync-barrier.js";

/** As services/worker/container/master-run.ts and commit/committer.ts. */
export class MasterRun {
  private position: Position | undefined;
  private isRecovered = false;
  private hasBegun = false;
  private shouldPause = false;
  private candidate: Position | undefined;
  private sequence = 0;
  private isCommitting = false;
  private onRecovered: (() => void) | undefined;
  private onFlushed: (() => void) | undefined;

  constructor(
    private readonly container: Container,
    private readonly epoch: Epoch,
    private readonly barrier: Link<SyncBarrier>,
    private readonly scope: Scope,
  ) {
    this.withStore<Position | undefined>(
      (replica, reply) => replica.getCommit(container.job, epoch.id, reply),
      (commit) => {
        if (commit) container.world.reach("resumed from a commit");
        this.position = commit;
        this.isRecovered = true;
        this.onRecovered?.();
      },
    );
  }

  pause(): void {
    this.shouldPause = true;
    if (!this.hasBegun) this.container.noteOutcome({ outcome: "paused", paused: true });
  }

  answer(delivery: Arrival, answered: (release: Release) => void): void {
    const { container } = this;
    const { job } = container;
    this.hasBegun = true;
    if (!this.isRecovered) return void (this.onRecovered = () => this.answer(delivery, answered));
    job.referee.checkDelivery(this.position, delivery);
    const position = delivery.superstep < 0 ? (this.position ?? init(delivery)) : update(this.position!, delivery);
    this.position = position;
    if (position.supersteps >= job.supersteps) return this.finish(position);
    this.candidate = position;
    if (!this.isCommitting) this.commit();
    if (this.shouldPause) this.onFlushed = () => container.noteOutcome({ outcome: "paused", paused: true });
    else answered(releaseOf(position));
  }

  private commit(): void {
    const { container, candidate } = this;
    this.candidate = undefined;
    this.isCommitting = candidate !== undefined;
    if (!candidate) return this.onFlushed?.();
    const sequence = ++this.sequence;
    this.withStore(
      (replica, reply) => replica.putCommit(container.job, this.epoch.id, sequence, candidate, reply),
      () => container.after(25, () => this.scope.isOpen && this.commit()),
    );
  }

  private finish(result: Position): void {
    const { container } = this;
    this.candidate = undefined;
    container.after(container.world.random.between(1, 100), () => {
      if (!this.scope.isOpen) return;
      container.job.staged.set(this.epoch.id, result);
      const progress = {
        supersteps: result.supersteps,
        uncommittedSupersteps: 0,
        counters: [],
        metrics: [],
        warnings: [],
      };
      container.report({ progress });
      container.noteOutcome({ outcome: "succeeded", succeeded: true });
    });
  }

  private withStore<Value>(
    serve: (replica: SyncBarrier, reply: Reply<Value>) => void,
    done: (value: Value) => void,
  ): void {
    const { container, scope } = this;
    let isWaiting = false;
    container.keepTrying(scope, (again) =>
      this.barrier.call(serve, (outcome) => {
        if (!scope.isOpen) return;
        const wasWaiting = isWaiting;
        isWaiting = outcome === "unavailable";
        if (isWaiting !== wasWaiting) container.report({ reason: isWaiting ? "Commits are waiting." : "" });
        if (isWaiting) again();
        else if (typeof outcome === "string") container.fail("FAILURE_CODE_EPOCH_BROKEN", "The epoch is stale.");
        else done(outcome.value);
      }),
    );
  }
}
