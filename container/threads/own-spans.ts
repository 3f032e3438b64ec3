// The spans that a job's code starts through @opentelemetry/api. They travel with their superstep's times.
import { context, SpanStatusCode, trace, type Attributes, type HrTime } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { AlwaysOnSampler, TracerProvider, type ReadableSpan } from "@opentelemetry/sdk-trace";
import { systemClock } from "../../base/clock.js";
import { limits } from "../../base/limits.js";
import { systemRandom } from "../../base/random.js";
import { encodeOwnSpans } from "../../cluster/telemetry/spans.js";
import type { CallSite } from "../../engine/runtime/host.js";
import type { OwnSpans } from "../platform.js";
import { secretLookahead, type Redactor } from "../redaction.js";

const maxTextLength = 1024;

const spanLimits = {
  attributeCountLimit: 32,
  // The SDK cuts before secrets are hidden, so the real cut is made later.
  attributeValueLengthLimit: maxTextLength + secretLookahead,
  eventCountLimit: 8,
  attributePerEventCountLimit: 8,
  linkCountLimit: 0,
};

const millisecondsOf = ([seconds, nanoseconds]: HrTime): number => seconds * 1e3 + nanoseconds / 1e6;

/** Call it before the job is imported: a tracer that the job gets earlier would stay a silent one. */
export function collectOwnSpans(traceId: string, currentSite: () => CallSite | undefined, redact: Redactor): OwnSpans {
  let ended: ReadableSpan[] = [];
  /** On the clock of the supersteps. The SDK's own starts are cut to whole milliseconds. */
  const starts = new WeakMap<object, { atMs: number; partition: number | undefined }>();
  const processor = {
    onStart: (span: object) =>
      void starts.set(span, { atMs: systemClock.preciseUnixMs(), partition: currentSite()?.partition }),
    onEnd(span: ReadableSpan): void {
      if (ended.length < limits.ownSpans) ended.push(span);
    },
    forceFlush: () => Promise.resolve(),
    shutdown: () => Promise.resolve(),
  };
  const idGenerator = { generateTraceId: () => traceId, generateSpanId: () => systemRandom.hex(8) };
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  trace.setGlobalTracerProvider(
    new TracerProvider({ sampler: new AlwaysOnSampler(), spanLimits, idGenerator, spanProcessors: [processor] }),
  );

  const text = (given = ""): string => redact(String(given), maxTextLength);
  const hide = (value: unknown): unknown =>
    typeof value === "string" ? text(value) : Array.isArray(value) ? value.map(hide) : value;
  const redacted = (attributes: Attributes = {}): Attributes =>
    Object.fromEntries(Object.entries(attributes).map(([name, value]) => [text(name), hide(value)])) as Attributes;

  return {
    take() {
      const spans = ended;
      const nowMs = systemClock.preciseUnixMs();
      ended = [];
      return encodeOwnSpans(
        spans.map((span) => {
          const { atMs, partition } = starts.get(span)!;
          const startMs = atMs - nowMs;
          return {
            name: text(span.name),
            id: span.spanContext().spanId,
            parentId: span.parentSpanContext?.spanId,
            startMs,
            endMs: startMs + millisecondsOf(span.duration),
            attributes: { ...redacted(span.attributes), "lockstep.partition": partition },
            events: span.events.map(({ name, time, attributes }) => ({
              name: text(name),
              atMs: startMs + millisecondsOf(time) - millisecondsOf(span.startTime),
              attributes: redacted(attributes),
            })),
            error: span.status.code === SpanStatusCode.ERROR ? text(span.status.message) || "Error" : undefined,
          };
        }),
      );
    },
  };
}
