import type { Process } from "./process.js";
import type { Random } from "./random.js";
import { StreamEnd } from "./stream.js";
import type { Timeline } from "./timeline.js";
import { keepaliveMs, leaseMs } from "./timers.js";
import type { Transcript } from "./transcript.js";

// eslint-disable-next-line @typescript-eslint/no-explicit-any -- The network does not look at messages.
type AnyEnd = StreamEnd<any, any>;
export type Between = (a: Process, b: Process) => boolean;

/** What lies between processes: delays, cuts and streams that break. */
export class Network {
  readonly ends = new Set<AnyEnd>();
  private noisyUntilMs = 0;
  private readonly cuts = new Set<{ between: Between; untilMs: number }>();

  constructor(
    readonly timeline: Timeline,
    private readonly random: Random,
    private readonly transcript: Transcript,
  ) {}

  /** While it is, any message may be late or repeated, or break its stream. */
  get isNoisy(): boolean {
    return this.timeline.nowMs < this.noisyUntilMs;
  }

  makeNoise(forMs: number): void {
    this.noisyUntilMs = Math.max(this.noisyUntilMs, this.timeline.nowMs + forMs);
  }

  open<Up, Down>(client: Process, server: Process): StreamEnd<Up, Down> {
    const near = new StreamEnd<Up, Down>(this, client);
    const far = new StreamEnd<Down, Up>(this, server);
    [near.peer, far.peer] = [far, near];
    this.ends.add(near).add(far);
    return near;
  }

  arrivalMs(from: Process, to: Process): number {
    const isLate = this.isNoisy && this.random.chance(0.1);
    if (isLate) this.transcript.reached.add("late message");
    return this.healsAtMs(from, to) + this.random.between(1, isLate ? leaseMs / 10 : 4);
  }

  /** How long a connection takes to be made or refused, and whether it is made. */
  dial(client: Process, server: Process): { isMade: boolean; afterMs: number } {
    const { nowMs } = this.timeline;
    const answersAtMs = server.isAlive ? server.frozenUntilMs : server.hasVanished ? Infinity : 0;
    const waitMs = Math.max(this.healsAtMs(client, server), answersAtMs) - nowMs;
    return { isMade: server.isAlive && waitMs <= leaseMs / 2, afterMs: Math.min(waitMs, leaseMs / 2) };
  }

  disturb(sender: AnyEnd, repeat: () => void): void {
    const draw = this.random.fraction();
    if (draw < 0.03) {
      this.transcript.reached.add("repeated message");
      repeat();
    } else if (draw < 0.06) {
      this.transcript.reached.add("lost message");
      sender.process.say?.(`loses its stream with ${sender.peer.process.name}`);
      const noticeMs = (): number => this.random.between(1, this.random.chance(0.2) ? leaseMs / 5 : 10);
      this.timeline.after(this.random.between(0, 4), () => this.sever(sender, noticeMs));
    }
  }

  cut(between: Between, forMs: number): void {
    const cut = { between, untilMs: this.timeline.nowMs + forMs };
    this.cuts.add(cut);
    this.timeline.after(forMs, () => this.cuts.delete(cut));
    this.stall((a, b) => between(a, b) || between(b, a), forMs);
  }

  /** Breaks the streams whose silence outlasts their keepalive. */
  stall(between: Between, forMs: number): void {
    for (const end of this.ends) {
      if (!between(end.process, end.peer.process)) continue;
      const noticedMs = this.random.between(...keepaliveMs);
      if (noticedMs < forMs) this.timeline.after(noticedMs, () => this.sever(end, () => 0));
    }
  }

  noteDeath(process: Process): void {
    for (const end of this.ends) {
      if (end.process !== process) continue;
      end.isOpen = false;
      this.ends.delete(end);
      if (process.hasVanished) this.sever(end, () => this.random.between(...keepaliveMs));
      else end.hangUp("unavailable");
    }
  }

  private sever(one: AnyEnd, noticeMs: () => number): void {
    for (const end of [one, one.peer]) {
      end.isSevered = true;
      end.process.after(noticeMs(), () => end.close("unavailable"));
    }
  }

  private healsAtMs(a: Process, b: Process): number {
    let atMs = this.timeline.nowMs;
    if (this.cuts.size === 0) return atMs;
    for (const { between, untilMs } of this.cuts) if (between(a, b) || between(b, a)) atMs = Math.max(atMs, untilMs);
    return atMs;
  }
}
