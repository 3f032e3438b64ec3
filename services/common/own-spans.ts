// How the spans of a job's own code travel from its thread to the application-master: as lines of JSON.
import type { SpanRecord } from "./traceparent.js";

/** Its times count from the end of the call that it ended in, so they are negative and need no shared clock. */
export interface OwnSpan extends Pick<SpanRecord, "name" | "startMs" | "attributes" | "events" | "error"> {
  readonly endMs: number;
  readonly id: string;
  readonly parentId: string | undefined;
}

/** Two such texts can be joined end to end. */
export const encodeOwnSpans = (spans: readonly OwnSpan[]): string =>
  spans.map((span) => `${JSON.stringify(span)}\n`).join("");

export const decodeOwnSpans = (text: string): OwnSpan[] =>
  text
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line) as OwnSpan);
