import { expect, test } from "vitest";
import { sightOf } from "./pod-sight.js";

const see = (status, metadata = {}) =>
  sightOf({
    metadata: { name: "a", ...metadata },
    spec: { containers: [{ name: "proxy" }, { name: "worker" }] },
    status,
  });
const worker = (state) => ({ containerStatuses: [{ name: "worker", state }] });
const evicted = (message) => ({ phase: "Failed", reason: "Evicted", message });

test.for([
  [evicted("The node was low on resource: memory. "), "was evicted (The node was low on resource: memory)", "LOST"],
  [evicted('Usage of EmptyDir volume "scratch" exceeds the limit "1Gi". '), "exceeds the limit", "LOST"],
  [evicted("Pod ephemeral local storage usage exceeds the total limit of containers 1Gi. "), "was evicted", "LOST"],
  [
    { phase: "Running", ...worker({ terminated: { exitCode: 137, reason: "OOMKilled" } }) },
    "(OOMKilled)",
    "OUT_OF_MEMORY",
  ],
  [{ phase: "Failed", ...worker({ terminated: { exitCode: 2, reason: "Error" } }) }, "exited with status 2", "LOST"],
  [{ phase: "Failed", reason: "OutOfcpu", message: "Node didn't have enough" }, "failed (OutOfcpu: Node", "LOST"],
])("a Pod's end: %j", ([status, cause, code]) => {
  expect(see(status).end).toMatchObject({ cause: expect.stringContaining(cause), code: `FAILURE_CODE_${code}` });
});

test("a Pod that is only starting has no obstacle and no end", () => {
  const sight = see({ phase: "Pending", ...worker({ waiting: { reason: "ContainerCreating" } }) });
  expect(sight).toMatchObject({ obstacle: "", leaving: "", end: undefined });
});

test("a Pod that is being preempted is leaving, and has not ended", () => {
  const conditions = [{ type: "DisruptionTarget", status: "True", reason: "PreemptionByScheduler" }];
  const sight = see({ phase: "Running", conditions }, { deletionTimestamp: "2026-01-01T00:00:00Z" });
  expect(sight).toMatchObject({ leaving: "was evicted (PreemptionByScheduler)", end: undefined });
});
