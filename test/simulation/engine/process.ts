import type { World } from "../world.js";
import { Scope } from "./scope.js";
import { tickMs } from "./timers.js";

/** Something that can die or freeze. A frozen process does all that came due, in order, when it wakes. */
export class Process {
  readonly scope = new Scope();
  readonly say: ((text: string) => void) | undefined;
  frozenUntilMs = 0;
  /** Its machine went with it, so its peers hear nothing of its death. */
  hasVanished = false;
  private backlog: (() => void)[] | undefined;

  constructor(
    readonly world: World,
    readonly name: string,
    readonly host = name,
  ) {
    this.say = world.transcript.voiceOf(name);
  }

  get isAlive(): boolean {
    return this.scope.isOpen;
  }

  get isAwake(): boolean {
    return this.scope.isOpen && !this.backlog;
  }

  run(action: () => void): void {
    if (!this.scope.isOpen) return;
    if (this.backlog) this.backlog.push(action);
    else action();
  }

  after(delayMs: number, action: () => void): void {
    const { timeline } = this.world;
    timeline.at(timeline.nowMs + delayMs, action, this);
  }

  every(intervalMs: number, scope: Scope, action: () => void): void {
    const repeat = (): void => {
      if (!scope.isOpen) return;
      action();
      this.after(intervalMs, repeat);
    };
    this.after(intervalMs, repeat);
  }

  /** As in services/common/clock.ts. */
  awakeClock(scope: Scope, tick: (gapMs: number) => void): () => number {
    const { timeline } = this.world;
    let awakeMs = 0;
    let lastAtMs = timeline.nowMs;
    const now = (): number => {
      awakeMs += Math.min(timeline.nowMs - lastAtMs, 2 * tickMs);
      lastAtMs = timeline.nowMs;
      return awakeMs;
    };
    let tickedAtMs = lastAtMs;
    this.every(tickMs, scope, () => {
      now();
      const gapMs = lastAtMs - tickedAtMs;
      tickedAtMs = lastAtMs;
      tick(gapMs);
    });
    return now;
  }

  /** Runs `attempt` now, and again after a growing pause each time that it calls `again`. */
  keepTrying(scope: Scope, attempt: (again: () => void) => void): void {
    const { timeline, random } = this.world;
    let pauseMs = 10;
    let resumedAtMs = 0;
    const resume = (): void => {
      resumedAtMs = timeline.nowMs;
      if (scope.isOpen) attempt(again);
    };
    const again = (): void => {
      if (timeline.nowMs - resumedAtMs > 1_000) pauseMs = 10;
      this.after(random.between(pauseMs / 2, pauseMs), resume);
      pauseMs = Math.min(2 * pauseMs, 250);
    };
    resume();
  }

  freeze(forMs: number): void {
    if (!this.isAwake) return;
    const { timeline, network } = this.world;
    const backlog: (() => void)[] = (this.backlog = []);
    this.frozenUntilMs = timeline.nowMs + forMs;
    network.stall((a, b) => a === this || b === this, forMs);
    timeline.after(forMs, () => {
      this.backlog = undefined;
      if (this.isAlive) this.say?.("wakes");
      for (const action of backlog) this.run(action);
    });
  }

  die(): void {
    if (!this.isAlive) return;
    this.world.network.noteDeath(this);
    this.scope.close();
  }
}
