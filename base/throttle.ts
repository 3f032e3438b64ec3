import type { Clock } from "./clock.js";

/** Runs an action at once when asked, and then rests. All requests during a rest are met by one run at its end. */
export class Throttle {
  private isWanted = false;
  private cancelRest: (() => void) | undefined;

  constructor(
    private readonly clock: Clock,
    private restMs: number,
    private readonly action: () => void,
  ) {}

  request(): void {
    this.isWanted = true;
    if (!this.cancelRest) this.runIfWanted();
  }

  /** Drops the requests so far, for a caller that has done the action's work itself. */
  withdraw(): void {
    this.isWanted = false;
  }

  /** Ends the present rest. Later ones take `restMs`. */
  endRest(restMs: number): void {
    this.restMs = restMs;
    this.cancelRest?.();
    this.runIfWanted();
  }

  private runIfWanted(): void {
    this.cancelRest = undefined;
    if (!this.isWanted) return;
    this.isWanted = false;
    this.cancelRest = this.clock.after(this.restMs, () => this.runIfWanted());
    this.action();
  }
}
