import { expect, test } from "vitest";
import { observePod, podFrom } from "./pod-manifest.js";

const observe = (status, metadata = {}) =>
  observePod({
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
  expect(observe(status).end).toMatchObject({ message: expect.stringContaining(cause), code: `FAILURE_CODE_${code}` });
});

test("a Pod that is only starting has no reason to wait and no end", () => {
  const observed = observe({ phase: "Pending", ...worker({ waiting: { reason: "ContainerCreating" } }) });
  expect(observed).toMatchObject({ notReadyReason: "", deletionReason: "", end: undefined });
});

test("a Pod that is being preempted is being deleted, and has not ended", () => {
  const conditions = [{ type: "DisruptionTarget", status: "True", reason: "PreemptionByScheduler" }];
  const observed = observe({ phase: "Running", conditions }, { deletionTimestamp: "2026-01-01T00:00:00Z" });
  expect(observed).toMatchObject({ deletionReason: "was evicted (PreemptionByScheduler)", end: undefined });
});

test.for([
  ["the job's --memory", 2 ** 29, { limits: { memory: "2Gi" } }, String(2 ** 29)],
  ["what its cgroup allows, under a limit", 0, { requests: { memory: "1Gi" }, limits: { memory: "2Gi" } }, undefined],
  ["its request less the reserve, and not its whole node", 0, { requests: { memory: "1Gi" } }, String(768 * 2 ** 20)],
  ["its node, if nothing is said", 0, undefined, undefined],
])("a Pod's worker offers %s", ([, memoryBytes, resources, expected]) => {
  const template = { spec: { containers: [{ name: "worker", resources }] } };
  const { env } = podFrom(template, { name: "a", resources: { cores: 1, memoryBytes } }).spec.containers[0];
  expect(env.find(({ name }) => name === "LOCKSTEP_MEMORY")?.value).toBe(expected);
});
