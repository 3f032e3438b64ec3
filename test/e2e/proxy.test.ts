// The sync-barrier behind a real proxy that speaks only HTTP/2, as a service mesh does on a port named "grpc".
import { describe, expect, test } from "vitest";
import { lacks } from "../support/availability.js";
import { freePort } from "../support/ports.js";
import { probeInMidJob, submitProbe } from "../support/probe.js";
import { findNginx, startGrpcProxy } from "../support/servers.js";
import { clusterForTest } from "../support/test-cluster.js";

async function clusterBehindProxy(workerEnv = {}) {
  const address = `127.0.0.1:${await freePort()}`;
  const cluster = await clusterForTest({ barrierEnv: { LOCKSTEP_ADVERTISE: address }, workerEnv });
  const proxy = await startGrpcProxy(address, cluster.syncBarriers[0].address);
  const notices = async (jobId) => {
    const lines = [];
    for await (const line of cluster.client.logs(jobId)) if (line.message.includes("over gRPC")) lines.push(line);
    return lines;
  };
  return { cluster, proxy, address, notices };
}

describe.skipIf(lacks("nginx", findNginx()))("behind nginx", () => {
  test.for([1, 2])(
    "a job with %i threads to a container runs on gRPC, and each container says so once",
    async (threads) => {
      const { cluster, address, notices } = await clusterBehindProxy();
      const probe = await submitProbe(cluster, { containers: 3, threads });
      expect((await probe.finished()).epochs).toBe(1);
      const notice = { level: "warn", message: expect.stringMatching(`^Supersteps go over gRPC.* at ${address}`) };
      expect(await notices(probe.jobId)).toMatchObject([notice, notice, notice]);
    },
  );

  test("with --sync-carrier grpc nothing else is dialled", async () => {
    const { cluster, proxy, notices } = await clusterBehindProxy({ LOCKSTEP_SYNC_CARRIER: "grpc" });
    const probe = await probeInMidJob(cluster);
    probe.release("compute-5");
    await probe.finished();
    expect(await notices(probe.jobId)).toEqual([]);
    await expect.poll(proxy.paths).toContain("/lockstep.v1.BarrierService/Sync");
    expect(proxy.paths().filter((path) => !path.startsWith("/lockstep.v1."))).toEqual([]);
  });
});
