// A service's log, tracer and metrics.
import { LockstepError } from "../../../base/errors.js";
import { Metrics } from "../../../cluster/telemetry/metrics.js";
import { traceIdOf, traceparent } from "../../../cluster/telemetry/spans.js";
import type { Tracer } from "../../../cluster/telemetry/tracer.js";
import type { Cluster } from "../cluster.js";
import type { SimulatedProcess } from "./process.js";
import { leaseMs } from "./timeline.js";

/** A service catches the exceptions that nobody meant to throw, and logs them under `err`. Each fails the seed. */
export function loggerOf(cluster: Cluster, process: SimulatedProcess, jobId?: string) {
  const { transcript, referee } = cluster;
  const write =
    (level: string) =>
    (fields, ...words) => {
      const { err, epoch } = fields;
      const message = words.at(-1) ?? fields;
      transcript.say?.(process.name, `${level}: ${message}`);
      if (err && !(err instanceof LockstepError)) referee.fail("no exception", `${process.name}: ${err.stack}`);
      if (level === "warn" && epoch) cluster.jobWithId(jobId).referee.checkEpochEnd(message);
    };
  const child = (fields) => loggerOf(cluster, process, fields.jobId ?? jobId);
  return { debug: write("debug"), info: write("info"), warn: write("warn"), error: write("error"), child };
}

export function tracerOf(cluster: Cluster): Tracer {
  const { random, isObserved } = cluster;
  return {
    isExporting: isObserved,
    exports: () => isObserved,
    begin: (caller) => traceparent(caller ? traceIdOf(caller) : random.hex(16), random.hex(8), true),
    emit(span) {
      if (isObserved) cluster.referee.checkSpan(span);
    },
    flush: async () => undefined,
    close: async () => undefined,
  };
}

/** In a cluster that is observed, the metrics are read once a lease. */
export function metricsOf({ isObserved, referee }: Cluster, process: SimulatedProcess): Metrics {
  if (!isObserved) return new Metrics();
  const instrument = (name: string) => {
    const observe = (value: number): void => {
      if (!Number.isFinite(value)) referee.fail("telemetry", `${process.name} gives ${value} as ${name}.`);
    };
    return {
      record: observe,
      addCallback: (read) => process.clock.every(leaseMs, new AbortController().signal, () => read({ observe })),
    };
  };
  return new Metrics([
    { createObservableGauge: instrument, createObservableCounter: instrument, createHistogram: instrument },
  ]);
}
