// An application-master's surroundings, in which the test plays the resource-manager and the sync-barriers.
import { on, EventEmitter } from "node:events";
import { pino } from "pino";
import { onTestFinished } from "vitest";
import { systemTimers } from "../../base/retry.js";
import { childScope } from "../../base/scope.js";
import { records } from "../../cluster/records.js";
import { memoryStorage } from "../resource-manager/jobs/fixtures.js";

export const leaseMs = 2_000;

export const storedSubmission = records.submission.encode({
  jobId: "job",
  traceparent: `00-${"1".repeat(32)}-${"1".repeat(16)}-00`,
  spec: { partitions: 1, containers: 1, threads: 1 },
});

/**
 * `epochStreams` has each stream that was opened to a sync-barrier, whose address is "any" if none was chosen. The
 * resource-manager grants every container that is asked for, and `granted` has their ids.
 */
export function driverContext() {
  const life = childScope();
  onTestFinished(() => life.abort());
  const epochStreams = [];
  const barrierAt = (address) => ({
    async *stream(_method, request, signal) {
      const statuses = new EventEmitter();
      const send = (status) => statuses.emit("status", status);
      epochStreams.push({ address, request, send, fail: (error) => statuses.emit("error", error) });
      for await (const [status] of on(statuses, "status", { signal })) yield status;
    },
    close: () => undefined,
  });
  const granted = [];
  const resourceManager = {
    session(_method, _signal, { opened, received }) {
      opened(({ statusReport, demand }) => {
        if (statusReport) return;
        granted.splice(0, Infinity, ...(demand?.containers ?? []).map(({ containerId }) => containerId));
        const grant = { state: "GRANT_STATE_GRANTED", worker: "worker-a", reclaimedFor: "" };
        const containers = granted.map((containerId) => ({ ...grant, containerId }));
        queueMicrotask(() => received({ term: 1, containers, largest: { cores: 1, memoryBytes: 2 ** 33 } }));
      });
      return new Promise(() => undefined);
    },
  };
  const context = {
    world: { ...systemTimers, transport: { link: ({ addresses }) => barrierAt(addresses[0]) } },
    storage: memoryStorage(),
    tracer: { exports: () => false },
    pendingProfiles: new Set(),
    leaseMs,
    log: pino({ enabled: false }),
    credentials: { token: "first" },
    leaseSession: { lease: "lease", signal: life.signal, claim: async () => true, isStoreAway: () => false },
    resourceManager,
    syncBarrier: barrierAt("any"),
    jobMetrics: { epochEnded: () => undefined },
  };
  return { context, epochStreams, granted };
}
