import { formatRanges } from "../../../base/wording.js";
import type * as Proto from "../../../proto/generated/index.js";
import { adoptJob, step, type Event } from "../../../services/application-master/life/job-life.js";
import type { Effect, JobLife } from "../../../services/application-master/life/state.js";
import { Link } from "../engine/link.js";
import { Scope } from "../engine/scope.js";
import type { StreamEnd } from "../engine/stream.js";
import { leaseMs } from "../engine/timers.js";
import type { Final, Job } from "../job.js";
import type { ApplicationMaster } from "./application-master.js";
import type { LeaseSession } from "./lease-holder.js";
import type { AllocateUp, Owner } from "./term.js";

export type Task = Extract<Effect, { kind: "task" }>;
export type AttachDown = Task | Extract<Effect, { kind: "dismiss" }>;

const placementsOf = ({ placements, master }: Proto.Epoch): string =>
  placements
    .map(({ containerId: id, partitions }) => `${id}${id === master ? "*" : ""} [${formatRanges(partitions)}]`)
    .join(", ");

/** As services/application-master/job-driver.ts, around the real job life. */
export class JobDriver {
  readonly scope: Scope;
  private readonly life: JobLife;
  private readonly now: () => number;
  private readonly streams = new Map<string, StreamEnd<AttachDown, Proto.AttachRequest>>();
  private following = new Scope();
  private allocating: StreamEnd<AllocateUp, Proto.AllocateResponse> | undefined;
  private readonly adoption: number;
  private term = 0;
  private hasFinished = false;
  private reason = "";

  constructor(
    private readonly owner: ApplicationMaster,
    private readonly job: Job,
    private readonly leaseSession: LeaseSession,
    stored: Proto.Epoch | undefined,
    private readonly claimAnew: () => void,
  ) {
    this.adoption = ++job.adoptions;
    const { timeline, random } = owner.world;
    owner.say?.(stored ? `adopts ${job.id} in epoch ${stored.id}` : `takes on ${job.id}`);
    this.scope = leaseSession.scope.child();
    this.now = owner.awakeClock(this.scope, () =>
      this.handle({ kind: "tick", unixMs: timeline.nowMs, isStoreAway: owner.isStoreAway }),
    );
    const options = { spec: job.spec, submittedAtMs: job.submitAtMs, leaseMs, launchTimeoutMs: 3 * leaseMs };
    const [life, effects] = adoptJob(
      { ...options, adoption: this.adoption, recordedEpochs: 0, nonce: () => random.hex() },
      stored,
      this.now(),
    );
    this.life = life;
    for (const effect of effects) this.perform(effect);
    owner.keepTrying(this.scope, (again) => this.allocate(again));
    this.scope.onClose(() => this.streams.forEach((stream) => stream.end()));
  }

  get wanted(): string[] {
    return [...this.life.members.keys()];
  }

  attach(container: string, stream: StreamEnd<AttachDown, Proto.AttachRequest>): void {
    if (!stream.isOpen) return;
    this.streams.get(container)?.end();
    this.streams.set(container, stream);
    stream.ended = () => this.streams.delete(container);
    let reports = 0;
    stream.received = (report) => this.handle({ kind: "report", container, report, isFirst: reports++ === 0 });
  }

  private handle(event: Event): void {
    if (!this.scope.isOpen) return;
    for (const effect of step(this.life, event, this.now())) this.perform(effect);
  }

  private perform(effect: Effect): void {
    const { owner, job } = this;
    job.referee.checkEffect(effect, this.hasFinished, owner.isStoreAway);
    if (effect.kind === "open-epoch" || effect.kind === "finish") owner.world.noteDelicateMoment();
    switch (effect.kind) {
      case "demand":
        return this.allocating?.send({ demand: effect.demand });
      case "statusReport": {
        const { reason } = effect.statusReport;
        if (reason !== this.reason) owner.say?.(`${job.id}: ${reason || "Moving."}`);
        this.reason = reason;
        return this.allocating?.send({ statusReport: effect.statusReport });
      }
      case "open-epoch":
        if (!effect.follow) owner.say?.(`${job.id}: epoch ${effect.epoch.id} is ${placementsOf(effect.epoch)}`);
        return this.followBarrier(effect.epoch, effect.follow);
      case "task":
        return this.streams.get(effect.container)?.send(effect);
      case "dismiss":
        owner.say?.(`${job.id}: dismisses ${effect.container}. ${effect.reason}`);
        return this.streams.get(effect.container)?.send(effect);
      case "epoch-ended":
        return owner.say?.(`${job.id}: epoch ${effect.epoch.id} ends. ${effect.cause}`);
      case "review":
        return owner.after(owner.world.random.between(0, 2), () => this.handle(effect));
      case "outranked":
        return this.giveUp();
      case "finish":
        this.hasFinished = true;
        return this.finish(effect.ending);
    }
  }

  private giveUp(): void {
    this.owner.say?.(`finds that ${this.job.id} has had a later owner`);
    this.owner.world.reach("owner outranked");
    this.scope.close();
    this.claimAnew();
  }

  private get identity(): Owner {
    return { lease: this.leaseSession.lease, adoption: this.adoption };
  }

  private allocate(again: () => void): void {
    this.owner.resourceManager.session<AllocateUp, Proto.AllocateResponse>(this.scope, {
      accept: ({ term }, stream) => (term ? term.allocate(this.job, this.identity, this.term, stream) : stream.end()),
      opened: (stream) => {
        this.allocating = stream;
        this.handle({ kind: "resource-manager-connected" });
      },
      received: (allocation) => {
        this.term = allocation.term!;
        this.handle({ kind: "allocation", allocation });
      },
      ended: (refusal) => {
        if (refusal === "already-exists") return this.giveUp();
        this.handle({ kind: "resource-manager-away" });
        again();
      },
    });
  }

  private followBarrier(epoch: Proto.Epoch, follow: boolean): void {
    const { owner, job } = this;
    const epochId = epoch.id;
    this.following.close();
    const scope = (this.following = this.scope.child());
    const link = follow
      ? new Link(
          owner,
          owner.world.barriers.filter(({ name }) => name === epoch.barrierAddress),
        )
      : owner.syncBarrier;
    let canRetry = !follow;
    owner.keepTrying(scope, (again) =>
      link.session<never, Proto.OpenEpochResponse>(scope, {
        accept: (replica, stream) =>
          follow
            ? replica.followEpoch(job, epochId, stream)
            : replica.openEpoch(job, this.leaseSession.lease, epoch, stream),
        received: (status) => {
          if (follow && status.superstep >= 0) owner.world.reach("running epoch adopted");
          canRetry = false;
          this.handle({ kind: "barrier-status", epochId, status });
        },
        ended: (refusal) => {
          if (refusal === "already-exists") return this.giveUp();
          if (!canRetry && !job.final) owner.world.reach("barrier lost");
          this.handle({
            kind: canRetry ? "barrier-obstacle" : "barrier-lost",
            epochId,
            cause: `The sync-barrier says ${refusal}.`,
          });
          if (canRetry) again();
        },
      }),
    );
  }

  private finish(final: Final): void {
    const { owner, job } = this;
    owner.keepTrying(this.scope, (again) =>
      owner.resourceManager.call(
        ({ term }, reply) => (term ? term.finishJob(job, this.identity, final, reply) : reply("unavailable")),
        (outcome) => (outcome === "already-exists" ? this.giveUp() : typeof outcome === "string" && again()),
      ),
    );
  }
}
