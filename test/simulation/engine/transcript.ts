import type { Timeline } from "./timeline.js";

/** What happened in one simulation. */
export class Transcript {
  readonly lines: string[] = [];
  /** The kinds of fault and recovery that it came to. */
  readonly reached = new Set<string>();

  constructor(
    private readonly timeline: Timeline,
    private readonly isWritten: boolean,
  ) {}

  /** Undefined unless lines are wanted, so that `say?.(...)` costs nothing otherwise. */
  voiceOf(name: string): ((text: string) => void) | undefined {
    if (!this.isWritten) return undefined;
    return (text) =>
      this.lines.push(`${(this.timeline.nowMs / 1000).toFixed(3).padStart(8)}  ${name.padEnd(18)} ${text}`);
  }
}
