import type { Attributes } from "@opentelemetry/api";
import { systemRandom } from "../../base/random.js";

/** A span's identity, as W3C Trace Context writes it: `00-<trace id>-<span id>-<flags>`. */
export type Traceparent = string;

export const isTraceparent = (text: string): boolean =>
  /^00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}$/.test(text);

export const traceIdOf = (span: Traceparent): string => span.slice(3, 35);
export const spanIdOf = (span: Traceparent): string => span.slice(36, 52);
export const isSampled = (span: Traceparent): boolean => (parseInt(span.slice(53), 16) & 1) === 1;

export function traceparent(traceId: string, spanId: string, sampled: boolean): Traceparent {
  return `00-${traceId}-${spanId}-${sampled ? "01" : "00"}`;
}

/** Another span in the same trace. */
export const childOf = (parent: Traceparent, spanId = systemRandom.hex(8)): Traceparent =>
  traceparent(traceIdOf(parent), spanId, isSampled(parent));

/** A span that has ended, as plain data. */
export interface SpanRecord {
  readonly name: string;
  /** Empty for a trace's root. */
  readonly parent: Traceparent;
  /** Where others have used it as their parent already. */
  readonly identity?: Traceparent;
  /** Unix time. */
  readonly startMs: number;
  /** @default now */
  readonly endMs?: number;
  readonly attributes?: Attributes;
  readonly events?: readonly { name: string; atMs: number; attributes: Attributes }[];
  readonly error?: string;
  /** Spans of other traces that led to this one. */
  readonly links?: readonly Traceparent[];
}

// How the spans of a job's own code travel from its thread to the application-master: as lines of JSON.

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
