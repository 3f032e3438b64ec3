import type { Context, HrTime } from "@opentelemetry/api";
import { pause } from "../../sdk/rpc/retry.js";
import type { ServiceName } from "./service-names.js";
import {
  isSampled,
  preciseNow,
  randomHex,
  spanIdOf,
  traceIdOf,
  traceparent,
  type SpanRecord,
  type Traceparent,
} from "./traceparent.js";

export interface Tracer {
  /** The identity of a new job's span, with the sampler's decision for its whole trace. */
  begin(caller: Traceparent): Traceparent;
  emit(span: SpanRecord): void;
  /** Exports what is left, but does not wait long for a collector that is down. */
  close(): Promise<void>;
}

const flushTimeoutMs = 3_000;

const hrTime = (ms: number): HrTime => [Math.floor(ms / 1000), Math.floor((ms % 1000) * 1e6)];

const silentTracer: Tracer = {
  begin: (caller) =>
    traceparent(caller ? traceIdOf(caller) : randomHex(16), randomHex(8), !caller || isSampled(caller)),
  emit: () => undefined,
  close: () => Promise.resolve(),
};

/** Left alone, the SDK would export to localhost, so it is loaded only where an exporter is named. */
function isConfigured({ env } = process): boolean {
  if (env.OTEL_SDK_DISABLED?.toLowerCase() === "true" || env.OTEL_TRACES_EXPORTER === "none") return false;
  return Boolean(env.OTEL_TRACES_EXPORTER || env.OTEL_EXPORTER_OTLP_ENDPOINT || env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT);
}

/** A tracer that exports as the standard `OTEL_*` variables say. */
export async function startTracer(service: ServiceName): Promise<Tracer> {
  if (!isConfigured()) return silentTracer;
  const { NodeSDK, api, resources } = await import("@opentelemetry/sdk-node");
  let chosen: Traceparent | undefined;
  const sdk = new NodeSDK({
    serviceName: service,
    // The process detector would export the command line.
    resourceDetectors: [resources.envDetector, resources.hostDetector],
    metricReaders: [],
    logRecordProcessors: [],
    textMapPropagator: null,
    idGenerator: {
      generateTraceId: () => (chosen ? traceIdOf(chosen) : randomHex(16)),
      generateSpanId: () => (chosen ? spanIdOf(chosen) : randomHex(8)),
    },
  });
  sdk.start();
  const tracer = api.trace.getTracer("lockstep");
  // The tracer stays bound to this SDK. Freeing the global lets `lockstep run` start one for each service.
  api.trace.disable();
  api.context.disable();

  const under = (parent: Traceparent): Context =>
    parent === ""
      ? api.ROOT_CONTEXT
      : api.trace.setSpanContext(api.ROOT_CONTEXT, {
          traceId: traceIdOf(parent),
          spanId: spanIdOf(parent),
          traceFlags: Number(isSampled(parent)),
          isRemote: true,
        });

  return {
    begin(caller) {
      chosen = undefined;
      // Never ended, and so never exported: the job's span is emitted when the job ends.
      const { traceId, spanId, traceFlags } = tracer.startSpan("job", {}, under(caller)).spanContext();
      return traceparent(traceId, spanId, traceFlags === 1);
    },
    emit({ name, parent, identity, startMs, endMs = preciseNow(), attributes, error }) {
      if (!isSampled(identity ?? parent)) return;
      chosen = identity;
      const span = tracer.startSpan(name, { startTime: hrTime(startMs), attributes }, under(parent));
      if (error) span.setStatus({ code: api.SpanStatusCode.ERROR, message: error });
      span.end(hrTime(endMs));
    },
    async close() {
      const flushed = new AbortController();
      await Promise.race([sdk.shutdown().catch(() => undefined), pause(flushTimeoutMs, flushed.signal)]);
      flushed.abort();
    },
  };
}
