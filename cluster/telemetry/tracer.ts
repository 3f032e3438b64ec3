import type { Context, HrTime, ProxyTracerProvider, SpanContext, TracerProvider } from "@opentelemetry/api";
import { systemClock } from "../../base/clock.js";
import type { ServiceName } from "../service-names.js";
import { flushed, isExported, startSdk } from "./otel-sdk.js";
import { systemRandom } from "../../base/random.js";
import { isSampled, spanIdOf, traceIdOf, traceparent, type SpanRecord, type Traceparent } from "./spans.js";

export interface Tracer {
  readonly isExporting: boolean;
  /** True if this trace's spans are exported. */
  exports(trace: Traceparent): boolean;
  /** The identity of a new job's span, with the sampler's decision for its whole trace. */
  begin(caller: Traceparent): Traceparent;
  /** Spans are exported in order, so one that is emitted after its parent is never exported without it. */
  emit(span: SpanRecord): void;
  /** These two export what is left, but do not wait long for a collector that is down. */
  flush(): Promise<void>;
  close(): Promise<void>;
}

/** Where no exporter could be made, it is the one that does nothing. */
type Provider = TracerProvider & { forceFlush?(): Promise<void> };

/** Jaeger's Zipkin port refuses a whole batch over one time that is finer than a microsecond, or one empty span. */
const hrTime = (ms: number): HrTime => [Math.floor(ms / 1000), 1000 * Math.floor((ms % 1000) * 1000)];
const shortestMs = 0.002;

const contextOf = (span: Traceparent): SpanContext => ({
  traceId: traceIdOf(span),
  spanId: spanIdOf(span),
  traceFlags: Number(isSampled(span)),
  isRemote: true,
});

const silentTracer: Tracer = {
  isExporting: false,
  exports: () => false,
  begin: (caller) =>
    traceparent(caller ? traceIdOf(caller) : systemRandom.hex(16), systemRandom.hex(8), !caller || isSampled(caller)),
  emit: () => undefined,
  flush: () => Promise.resolve(),
  close: () => Promise.resolve(),
};

/** A tracer that exports as the standard `OTEL_*` variables say. */
export async function startTracer(service: ServiceName): Promise<Tracer> {
  if (!isExported("TRACES")) return silentTracer;
  // The SDK's own 5 s would die with a process, and its 2,048 spans are fewer than one job can bring at once.
  process.env.OTEL_BSP_SCHEDULE_DELAY ||= "250";
  process.env.OTEL_BSP_MAX_QUEUE_SIZE ||= "32768";
  let chosen: Traceparent | undefined;
  const idGenerator = {
    generateTraceId: () => (chosen ? traceIdOf(chosen) : systemRandom.hex(16)),
    generateSpanId: () => (chosen ? spanIdOf(chosen) : systemRandom.hex(8)),
  };
  const { api, provider, close } = await startSdk(service, { metricReaders: [], idGenerator }, (api) => {
    const provider: Provider = (api.trace.getTracerProvider() as ProxyTracerProvider).getDelegate();
    return { api, provider };
  });
  const tracer = provider.getTracer("lockstep");

  const under = (parent: Traceparent): Context =>
    parent === "" ? api.ROOT_CONTEXT : api.trace.setSpanContext(api.ROOT_CONTEXT, contextOf(parent));

  return {
    isExporting: true,
    exports: isSampled,
    begin(caller) {
      chosen = undefined;
      // Never ended, and so never exported: the job's span is emitted when the job ends.
      const { traceId, spanId, traceFlags } = tracer.startSpan("job", {}, under(caller)).spanContext();
      return traceparent(traceId, spanId, traceFlags === 1);
    },
    emit({
      name,
      parent,
      identity,
      startMs,
      endMs = systemClock.preciseUnixMs(),
      attributes,
      events = [],
      error,
      links,
    }) {
      if (!isSampled(identity ?? parent)) return;
      chosen = identity;
      const options = {
        startTime: hrTime(startMs),
        attributes,
        links: links?.map((link) => ({ context: contextOf(link) })),
      };
      const span = tracer.startSpan(name, options, under(parent));
      for (const event of events) span.addEvent(event.name, event.attributes, hrTime(event.atMs));
      if (error) span.setStatus({ code: api.SpanStatusCode.ERROR, message: error });
      span.end(hrTime(Math.max(endMs, startMs + shortestMs)));
    },
    flush: () => flushed(Promise.resolve(provider.forceFlush?.())),
    close,
  };
}
