// What traces and metrics share of OpenTelemetry's SDK.
import type * as Sdk from "@opentelemetry/sdk-node";
import { systemClock } from "../../base/clock.js";
import type { ServiceName } from "../service-names.js";

const flushTimeoutMs = 3_000;

/** Left alone, the SDK would export to localhost, so it is loaded only where an exporter or an endpoint is named. */
export function isExported(signal: "TRACES" | "METRICS", { env } = process): boolean {
  const exporter = env[`OTEL_${signal}_EXPORTER`];
  if (env.OTEL_SDK_DISABLED?.toLowerCase() === "true" || exporter === "none") return false;
  return Boolean(exporter || env.OTEL_EXPORTER_OTLP_ENDPOINT || env[`OTEL_EXPORTER_OTLP_${signal}_ENDPOINT`]);
}

/**
 * Starts an SDK, and gives `take` its global providers. They are then freed, so that `lockstep run` can start one for
 * each service, and what was taken stays bound to this one.
 */
export async function startSdk<Taken>(
  service: ServiceName,
  configuration: Partial<Sdk.NodeSDKConfiguration>,
  take: (api: typeof Sdk.api) => Taken,
): Promise<Taken & { close: () => Promise<void> }> {
  const { NodeSDK, api, resources } = await import("@opentelemetry/sdk-node");
  const sdk = new NodeSDK({
    serviceName: service,
    // The process detector would export the command line.
    resourceDetectors: [resources.envDetector, resources.hostDetector, resources.serviceInstanceIdDetector],
    logRecordProcessors: [],
    textMapPropagator: null,
    ...configuration,
  });
  sdk.start();
  const taken = take(api);
  api.trace.disable();
  api.metrics.disable();
  api.context.disable();
  return { ...taken, close: () => flushed(sdk.shutdown()) };
}

/** Does not wait long for a collector that is down. */
export async function flushed(flush: Promise<unknown>): Promise<void> {
  await systemClock.waitAtMost(
    flushTimeoutMs,
    flush.catch(() => undefined),
  );
}
