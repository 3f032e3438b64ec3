import type { Meter } from "@opentelemetry/api";
import type { RequestListener } from "node:http";
import type { ServiceName } from "../service-names.js";
import { isExported, startSdk } from "./otel-sdk.js";

/** In seconds: from a superstep that does nothing to one that takes an hour. */
const buckets = [
  0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 60, 180, 600, 1800, 3600,
];

/**
 * A service's metrics, which cost nothing unless they are scraped or exported. A metric has at most one label, whose
 * values are fixed in the code or are the teams' names, so no job or worker adds a series.
 */
export class Metrics {
  constructor(
    private readonly meters: readonly Meter[] = [],
    /** Answers Prometheus. */
    readonly scrape?: RequestListener,
    readonly close: () => Promise<void> = () => Promise.resolve(),
  ) {}

  /** `read` gives undefined while there is nothing to tell. */
  gauge(name: string, description: string, read: () => number | undefined): void {
    for (const meter of this.meters) {
      meter.createObservableGauge(name, { description }).addCallback((result) => {
        const value = read();
        if (value !== undefined) result.observe(value);
      });
    }
  }

  /** With `kind` "Counter", the values are totals that only rise. */
  gauges(
    name: string,
    description: string,
    label: string,
    read: () => Record<string, number> | undefined,
    kind: "Gauge" | "Counter" = "Gauge",
  ): void {
    for (const meter of this.meters) {
      meter[`createObservable${kind}`](name, { description }).addCallback((result) => {
        for (const [key, value] of Object.entries(read() ?? {})) result.observe(value, { [label]: key });
      });
    }
  }

  /** Returns the totals, to add to. They are told from the start, so that a rate sees the first step from 0. */
  counters<Key extends string>(name: string, description: string, label: string, keys: Key[]): Record<Key, number> {
    const totals = Object.fromEntries(keys.map((key) => [key, 0])) as Record<Key, number>;
    this.gauges(name, description, label, () => totals, "Counter");
    return totals;
  }

  /** Returns the function that records one duration. */
  durations(name: string, description: string): (ms: number) => void {
    const options = { description, advice: { explicitBucketBoundaries: buckets } };
    const histograms = this.meters.map((meter) => meter.createHistogram(name, options));
    return (ms) => histograms.forEach((histogram) => histogram.record(ms / 1000));
  }
}

async function startScraped(): Promise<{ meter: Meter; scrape: RequestListener }> {
  const { PrometheusExporter } = await import("@opentelemetry/exporter-prometheus");
  const { MeterProvider } = await import("@opentelemetry/sdk-metrics");
  const reader = new PrometheusExporter({ preventServerStart: true, withoutScopeInfo: true, withoutTargetInfo: true });
  const meter = new MeterProvider({ readers: [reader] }).getMeter("lockstep");
  return { meter, scrape: reader.getMetricsRequestHandler.bind(reader) };
}

/** They are exported as the standard `OTEL_*` variables say, and kept for Prometheus if `isScraped`. */
export async function startMetrics(service: ServiceName, isScraped: boolean): Promise<Metrics> {
  const scraped = isScraped ? await startScraped() : undefined;
  const exported = isExported("METRICS")
    ? await startSdk(service, { spanProcessors: [] }, (api) => ({ meter: api.metrics.getMeter("lockstep") }))
    : undefined;
  const meters = [scraped, exported].flatMap((each) => each?.meter ?? []);
  const metrics = new Metrics(meters, scraped?.scrape, exported?.close);
  metrics.gauges("lockstep_memory_bytes", "The service's resident memory.", "service", () => ({
    [service]: process.memoryUsage.rss(),
  }));
  return metrics;
}
