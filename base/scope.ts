import { setMaxListeners } from "node:events";
import type { Clock } from "./clock.js";

/** A controller that also aborts when any of `parents` does, and leaves nothing on them once it has. */
export function childScope(...parents: (AbortSignal | undefined)[]): AbortController {
  const child = new AbortController();
  setMaxListeners(0, child.signal);
  const abort = (): void => child.abort();
  for (const parent of parents.filter((each) => each !== undefined)) {
    onAbort(parent, abort);
    onAbort(child.signal, () => parent.removeEventListener("abort", abort));
  }
  return child;
}

export function onAbort(signal: AbortSignal, action: () => void): void {
  if (signal.aborted) action();
  else signal.addEventListener("abort", action, { once: true });
}

/** Lets any number of waiters sleep until something changes. */
export class Notifier {
  private readonly waiters = new Set<() => void>();

  notify(): void {
    for (const wake of this.waiters) wake();
  }

  /** Calls `listener` at each `notify`. The function that it returns ends that. */
  subscribe(listener: () => void): () => void {
    this.waiters.add(listener);
    return () => void this.waiters.delete(listener);
  }

  /** Resolves at the next `notify`, or when `signal` aborts. */
  changed(signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        this.waiters.delete(wake);
        signal.removeEventListener("abort", wake);
        resolve();
      };
      this.waiters.add(wake);
      onAbort(signal, wake);
    });
  }

  /** Resolves once `isMet`, which is asked now and after each `notify`, or else after `timeoutMs`. */
  async waitUntil(isMet: () => boolean, clock: Clock, timeoutMs: number): Promise<void> {
    const deadline = new AbortController();
    const cancelDeadline = clock.after(timeoutMs, () => deadline.abort());
    while (!isMet() && !deadline.signal.aborted) await this.changed(deadline.signal);
    cancelDeadline();
  }
}
