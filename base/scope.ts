import { setMaxListeners } from "node:events";

/** A controller that also aborts when `parent` does, and leaves nothing on `parent` once it has. */
export function childScope(parent?: AbortSignal): AbortController {
  const child = new AbortController();
  setMaxListeners(0, child.signal);
  if (parent?.aborted) child.abort();
  else if (parent) {
    const abort = (): void => child.abort();
    parent.addEventListener("abort", abort, { once: true });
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
}
