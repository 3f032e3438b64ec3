// The metrics that an application-master keeps over all the jobs that it drives.
import type { Metrics } from "../../cluster/telemetry/metrics.js";
import { isLoading, phasesOf } from "../../cluster/telemetry/profile.js";
import type { Timings } from "../../proto/generated/index.js";

export interface JobMetrics {
  addTimings(timings: Timings): void;
  epochEnded(isPlanned: boolean): void;
}

export function createJobMetrics(metrics: Metrics, countJobs: () => number): JobMetrics {
  metrics.gauge("lockstep_owned_jobs", "Jobs that this replica drives.", countJobs);
  const commitLag = metrics.durations(
    "lockstep_commit_lag_seconds",
    "From a superstep's end until its commit is stored.",
  );
  const epochs = metrics.counters("lockstep_ended_epochs_total", "Epochs that ended before their job.", "cause", [
    "recovery",
    "resize",
  ]);
  const bytes = metrics.counters("lockstep_moved_bytes_total", "Large values and checkpoints.", "kind", [
    "data-plane",
    "checkpoint",
  ]);
  const phases: (keyof ReturnType<typeof phasesOf>)[] = ["compute", "waiting", "transfer", "update", "checkpoint"];
  const seconds = metrics.counters("lockstep_phase_seconds_total", "Where supersteps' time went.", "phase", phases);
  return {
    addTimings({ ranges, commitLagsMs, checkpoints, pulledBytes }) {
      commitLagsMs.forEach((ms) => commitLag(ms));
      bytes["data-plane"] += pulledBytes;
      for (const { sizeBytes } of checkpoints) bytes.checkpoint += sizeBytes;
      for (const spent of ranges.filter((range) => !isLoading(range)).map(phasesOf)) {
        for (const phase of phases) seconds[phase] += spent[phase] / 1000;
      }
    },
    epochEnded(isPlanned) {
      epochs[isPlanned ? "resize" : "recovery"]++;
    },
  };
}
