/**
 * Calls `tick` at an interval, and returns a clock of the time for which this process has been awake. After a freeze
 * or a long stall it has hardly moved, so the process reads its peers' heartbeats before it judges their silence.
 * `gapMs` is the real time since the tick before.
 */
export function awakeClock(intervalMs: number, signal: AbortSignal, tick: (gapMs: number) => void): () => number {
  let awakeMs = 0;
  let lastAt = performance.now();
  const now = (): number => {
    const at = performance.now();
    awakeMs += Math.min(at - lastAt, 2 * intervalMs);
    lastAt = at;
    return awakeMs;
  };
  let tickedAt = lastAt;
  every(intervalMs, signal, () => {
    now();
    const gapMs = lastAt - tickedAt;
    tickedAt = lastAt;
    tick(gapMs);
  });
  return now;
}

export function every(intervalMs: number, signal: AbortSignal, action: () => void): void {
  if (signal.aborted) return;
  const timer = setInterval(action, intervalMs);
  signal.addEventListener("abort", () => clearInterval(timer), { once: true });
}

/** How often pure state machines are told the time. */
export const tickMs = (leaseMs: number): number => Math.min(250, leaseMs / 10);

/** How often a lease's holder shows that it is alive. */
export const heartbeatMs = (leaseMs: number): number => leaseMs / 5;
