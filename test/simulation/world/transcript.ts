import type { Timeline } from "./timeline.js";

/** What has happened in one seed: the kinds of event that it has come to and, if it is asked for, every line. */
export class Transcript {
  readonly reached = new Set<string>();
  readonly lines: string[] = [];
  /** Undefined unless lines are kept, so that `say?.(...)` does not even build its text in a sweep. */
  readonly say: ((who: string, what: string) => void) | undefined;

  constructor(timeline: Timeline, keepsLines: boolean) {
    if (!keepsLines) return;
    this.say = (who, what) =>
      this.lines.push(`${(timeline.nowMs / 1000).toFixed(3).padStart(8)} ${who.padEnd(18)} ${what}`);
  }

  /** Notes that the seed has come to a kind of fault, recovery or end. */
  reach(kind: string): void {
    this.reached.add(kind);
  }
}

/** A message on one line, without its empty fields and with bytes shown by their size. */
export function describeMessage(message: unknown): string {
  return JSON.stringify(message, function (key, value) {
    if (this[key] instanceof Uint8Array) return this[key].length > 0 ? `${this[key].length} bytes` : undefined;
    const isEmpty = value === "" || value === null || value === false || value?.length === 0;
    return isEmpty || key.startsWith("_") || key === "timings" ? undefined : value;
  }).replaceAll('"', "");
}
