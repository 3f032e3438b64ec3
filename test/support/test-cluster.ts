import { afterAll, beforeAll, onTestFinished } from "vitest";
import { startCluster } from "./cluster.js";

/** A cluster for the current test. If the test fails, its services' last log lines are printed. */
export async function clusterForTest(options) {
  const cluster = await startCluster(options);
  onTestFinished(async ({ task }) => {
    if (task.result?.state === "fail")
      console.error(
        cluster.logs
          .slice(-60)
          .map((entry) => JSON.stringify(entry))
          .join("\n"),
      );
    await cluster.stop();
  });
  return cluster;
}

/** A cluster for all tests of the current suite. Its members are there once the first one runs. */
export function clusterForSuite(options) {
  const cluster = {};
  beforeAll(async () => void Object.assign(cluster, await startCluster(options)));
  afterAll(() => cluster.stop?.());
  return cluster;
}
