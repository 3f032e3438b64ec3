import type { Metrics } from "../../cluster/telemetry/metrics.js";
import type { Arrival, Release } from "../../proto/generated/index.js";

export interface BarrierMetrics {
  released(release: Release): void;
  delivered(delivery: Arrival): void;
  superstepEnded(ms: number): void;
}

export function barrierMetrics(metrics: Metrics, countEpochs: () => number): BarrierMetrics {
  metrics.gauge("lockstep_open_epochs", "Jobs whose barrier is on this replica.", countEpochs);
  const bytes = metrics.counters("lockstep_barrier_bytes_total", "Values that rode the barrier.", "kind", [
    "release",
    "arrival",
  ]);
  const waited = metrics.durations("lockstep_barrier_wait_seconds", "From a superstep's first arrival to its last.");
  return {
    superstepEnded: metrics.durations("lockstep_superstep_seconds", "From one release to the next."),
    released: ({ value }) => void (bytes.release += value.length),
    delivered({ superstep, parts, timings }) {
      for (const { value } of parts) bytes.arrival += value.length;
      if (superstep >= 0 && timings.length > 0) waited(timings.at(-1)!.arrivedMs - timings[0]!.arrivedMs);
    },
  };
}
