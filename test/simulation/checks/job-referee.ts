import { limits } from "../../../base/limits.js";
import { retryLimits } from "../../../cluster/failure-table.js";
import type { Arrival, Epoch } from "../../../proto/generated/index.js";
import type { Effect } from "../../../services/application-master/life/state.js";
import { leaseMs } from "../engine/timers.js";
import type { Final, Job } from "../job.js";
import type { Container } from "../models/container.js";
import { faultFreeRun, type Position } from "../program.js";
import type { World } from "../world.js";
import { checkGang, checkPlacement, checkSurvivors } from "./placements.js";
import {
  checkLoaded,
  checkParts,
  checkPosition,
  diagnoses,
  failedInARow,
  lostInARow,
  superstepOverdue,
} from "./results.js";
import { Violation } from "./violation.js";

/** A second until a wait is worth a word, and then the time that it takes to notice a silent peer or two. */
const longestSilenceMs = 1_000 + 1.5 * leaseMs;

/** The checks that concern one job. They know what really happened, which no state machine does. */
export class JobReferee {
  private readonly faultFree: Position[];
  private readonly launched = new Set<string>();
  /** Containers that may be ended though nothing is wrong with them. */
  private readonly forfeited = new Set<string>();
  private readonly opened = new Map<string, Epoch>();
  private latest: { epoch: Epoch; isLoaded: boolean } | undefined;
  private highest = { superstep: -1, epochId: "" };
  private injectedCrashes = 0;
  private blankBarriers = 0;
  private silentSinceMs = 0;

  constructor(
    private readonly world: World,
    private readonly job: Job,
  ) {
    this.faultFree = faultFreeRun(job.spec.partitions, job.supersteps);
  }

  forfeit(container: string): void {
    this.forfeited.add(container);
  }

  noteInjectedCrash(): void {
    this.injectedCrashes++;
  }

  noteMotion(): void {
    this.silentSinceMs = this.world.timeline.nowMs;
  }

  noteDelivery({ id }: Epoch): void {
    if (this.latest?.epoch.id === id) this.latest.isLoaded = true;
  }

  checkSilence(isSilent: boolean): void {
    if (!isSilent) return this.noteMotion();
    const forMs = this.world.timeline.nowMs - this.silentSinceMs;
    if (forMs > longestSilenceMs)
      throw new Violation("a reason to wait", `${this.job.id} has stood still for ${forMs} ms, with no reason.`);
  }

  checkLaunch({ id, name }: Container): void {
    if (this.launched.has(id)) throw new Violation("one owner", `${name} was granted twice.`);
    this.launched.add(id);
  }

  checkKill({ id, name, loaded }: Container, why: string): void {
    if (loaded.size === 0 || this.job.final || this.forfeited.has(id) || this.world.referee.hasExcuse) return;
    throw new Violation("no needless kill", `${name} was sound, and had its data. ${why}`);
  }

  checkEffect(effect: Effect, hasFinished: boolean, isStoreAway: boolean): void {
    const { job, world } = this;
    if (hasFinished && effect.kind !== "statusReport")
      throw new Violation("one final state", `${job.id} goes on after its end: ${effect.kind}.`);
    if (effect.kind === "open-epoch" && !effect.follow) checkPlacement(effect.epoch, job.spec);
    if (effect.kind !== "dismiss") return;
    if (isStoreAway && /silent|could not reach/.test(effect.reason))
      throw new Violation(
        "no needless kill",
        `${job.id} gives a container up while the store is away. ${effect.reason}`,
      );
    if (world.referee.hasExcuse) this.forfeit(effect.container);
    if (effect.reason.includes("silent")) world.reach("silent container replaced");
    if (effect.reason.includes("could not reach")) world.reach("container without a barrier replaced");
    if (effect.reason.includes("taken back") && world.referee.isCalm && job.temper === "sound") {
      throw new Violation("no needless kill", `${job.id} did not give a container back in time. ${effect.reason}`);
    }
  }

  /** `reached` is how far the replica knows the job to have come. One that the job comes back to may be behind. */
  checkOpening(epoch: Epoch, reached: number | undefined): void {
    const { job, world, latest } = this;
    if (reached === undefined || reached < this.highest.superstep) this.blankBarriers++;
    const namesake = this.opened.get(epoch.id);
    if (namesake && namesake.placements !== epoch.placements) {
      throw new Violation("one owner", `${job.id} has two epochs called ${epoch.id}.`);
    }
    if (namesake) return;
    this.opened.set(epoch.id, epoch);
    this.latest = { epoch, isLoaded: false };
    if (!latest && world.referee.isCalm && this.forfeited.size === 0) checkGang(epoch, job.spec);
    if (!latest?.isLoaded || epoch.number <= latest.epoch.number) return;
    if (checkSurvivors(latest.epoch, epoch)) world.reach("survivors kept their data");
    const growth = epoch.placements.length - latest.epoch.placements.length;
    if (growth !== 0) world.reach(growth > 0 ? "job grew" : "job shrank");
  }

  /** `last` is what the same container computed before in this epoch. */
  checkCompute({ id }: Epoch, last: number, superstep: number): void {
    const { job, highest } = this;
    // With no fault, a job that changes its size commits first and so loses nothing.
    const isRedone =
      this.world.referee.isCalm && job.temper === "sound" && id !== highest.epochId && superstep <= highest.superstep;
    if (superstep <= last || isRedone)
      throw new Violation("no repeated superstep", `${job.id} computes superstep ${superstep} again in epoch ${id}.`);
    if (superstep > highest.superstep) this.highest = { superstep, epochId: id };
  }

  checkDelivery(position: Position | undefined, delivery: Arrival): void {
    if (delivery.superstep < 0) return checkLoaded(this.job, delivery);
    checkParts(this.job, position!, delivery);
    if (delivery.parts.length < this.job.spec.partitions) this.world.reach("partial superstep");
  }

  checkCommit(epochId: string, stored: Position | undefined, next: Position): void {
    const { id, temper } = this.job;
    if (temper !== "partial") checkPosition(`A commit of ${id}`, next, this.faultFree[next.supersteps]!);
    if (stored && next.supersteps < stored.supersteps) {
      throw new Violation(
        "no repeated superstep",
        `Epoch ${epochId} takes ${id} back from ${stored.supersteps} to ${next.supersteps} supersteps.`,
      );
    }
  }

  checkFinal({ state, epochId, error = "" }: Final): void {
    const { job, world } = this;
    const diagnosis = diagnoses[job.temper];
    if (state === "JOB_STATE_CANCELLED") return world.reach("job cancelled");
    if (state === "JOB_STATE_SUCCEEDED") {
      const result = job.staged.get(epochId!);
      if (diagnosis || !result) throw new Violation("true final state", `${job.id} succeeded without a result.`);
      if (job.temper !== "partial") checkPosition(`The result of ${job.id}`, result, this.faultFree.at(-1)!);
      return world.reach(`${job.temper} job ended`);
    }
    if (diagnosis?.test(error)) return world.reach(`${job.temper} job ended`);
    if (failedInARow.test(error) && this.mayRunOutOfAttempts()) return;
    if (lostInARow.test(error) && world.referee.faults >= retryLimits.losses.times) return;
    if (superstepOverdue.test(error) && world.referee.hadExcuse) return;
    throw new Violation("true final state", `${job.id}, which is ${job.temper}, failed: ${error}`);
  }

  private mayRunOutOfAttempts(): boolean {
    const { temper } = this.job;
    if (["crashing", "stillborn", "retrying"].includes(temper)) return this.injectedCrashes > 0;
    // Progress between two of a flaky job's crashes may show only afterwards, and a blank barrier hides it.
    const own = temper === "flaky" ? 1 + this.blankBarriers : 0;
    return this.injectedCrashes + own >= limits.consecutiveFailures;
  }
}
