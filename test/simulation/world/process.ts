// A process, or one thread of a process. Whatever its code waits for comes back through `deliver` or through its clock,
// so a process that has been killed never runs again, and one that is frozen runs only when it thaws.
import { Clock } from "../../../base/clock.js";
import type { Timeline } from "./timeline.js";

export class SimulatedProcess {
  readonly clock: Clock;
  isAlive = true;
  /** True if it has gone with its machine, so that nobody has closed its sockets. */
  hasVanished = false;
  private pausedUntilMs: number | undefined;
  /** What has come due during a pause. As in Node's event loop, the timers then run before the messages. */
  private readonly dueTimers: (() => void)[] = [];
  private readonly dueMessages: (() => void)[] = [];
  private readonly threads: SimulatedProcess[] = [];
  private readonly endListeners = new Set<() => void>();

  /** @param host The name of its machine. */
  constructor(
    readonly timeline: Timeline,
    public name: string,
    readonly host: string,
    readonly parent?: SimulatedProcess,
  ) {
    this.clock = new ProcessClock(this);
  }

  get isAwake(): boolean {
    return this.isAlive && this.pausedUntilMs === undefined;
  }

  /** The process itself, or the one whose thread this is. */
  get main(): SimulatedProcess {
    return this.parent ?? this;
  }

  startThread(): SimulatedProcess {
    const thread = new SimulatedProcess(this.timeline, `${this.name}.${this.threads.length + 1}`, this.host, this);
    this.threads.push(thread);
    return thread;
  }

  /** Runs `action` in this process after `delayMs`, as the arrival of a message. */
  deliver(delayMs: number, action: () => void): void {
    this.timeline.after(delayMs, () => this.receive(action));
  }

  /** As `deliver`, but at once. It is for an event of the timeline, and not for the code of another process. */
  receive(action: () => void): void {
    this.runOrQueue(action, this.dueMessages);
  }

  setTimer(delayMs: number, action: () => void): () => void {
    let isCancelled = false;
    const fire = (): void => {
      if (!isCancelled) action();
    };
    const event = this.timeline.after(delayMs, () => this.runOrQueue(fire, this.dueTimers));
    return () => {
      isCancelled = true;
      event.action = undefined;
    };
  }

  /** As SIGSTOP, and SIGCONT after `forMs`. */
  freeze(forMs: number): void {
    for (const each of [this, ...this.threads]) each.pauseUntil(this.timeline.nowMs + forMs);
  }

  /** Stands for code that computes for `ms` without a break, during which this thread handles nothing else. */
  compute(ms: number): Promise<void> {
    this.pauseUntil((this.pausedUntilMs ?? this.timeline.nowMs) + ms);
    return new Promise((resolve) => this.dueTimers.unshift(resolve));
  }

  kill({ vanishes = false } = {}): void {
    if (!this.isAlive) return;
    this.isAlive = false;
    this.hasVanished = vanishes;
    for (const thread of this.threads) thread.kill({ vanishes });
    for (const listener of this.endListeners) listener();
  }

  /** The listener belongs to the simulator, and must reach other processes only by `deliver`. */
  onEnd(listener: () => void): () => void {
    this.endListeners.add(listener);
    return () => this.endListeners.delete(listener);
  }

  private runOrQueue(action: () => void, queue: (() => void)[]): void {
    if (!this.isAlive) return;
    if (this.pausedUntilMs === undefined) this.timeline.perform(this, action);
    else queue.push(action);
  }

  private pauseUntil(untilMs: number): void {
    if (untilMs <= this.pausedUntilMs) return;
    this.pausedUntilMs = untilMs;
    this.timeline.at(untilMs, () => {
      if (this.pausedUntilMs === untilMs) this.resume();
    });
  }

  private resume(): void {
    this.pausedUntilMs = undefined;
    while (this.isAwake) {
      const action = this.dueTimers.shift() ?? this.dueMessages.shift();
      if (!action) return;
      this.timeline.perform(this, action);
    }
  }
}

class ProcessClock extends Clock {
  /** Each process counts from its own start, so that two cannot compare their `now` unnoticed. */
  private readonly startMs: number;

  constructor(private readonly process: SimulatedProcess) {
    super();
    this.startMs = process.timeline.nowMs;
  }

  now(): number {
    return this.process.timeline.nowMs - this.startMs;
  }

  unixMs(): number {
    const { startUnixMs, nowMs } = this.process.timeline;
    return startUnixMs + nowMs;
  }

  preciseUnixMs(): number {
    return this.unixMs();
  }

  after(ms: number, action: () => void): () => void {
    return this.process.setTimer(Math.max(1, Math.ceil(ms)), action);
  }

  soon(action: () => void): void {
    this.process.deliver(0, action);
  }
}
