import { Client, credentials, Metadata, status } from "@grpc/grpc-js";
import { describe, expect, onTestFinished, test } from "vitest";
import { records } from "../../cluster/records.js";
import { framedSession } from "../../cluster/rpc/framed-session.js";
import { GrpcLink } from "../../cluster/rpc/grpc-link.js";
import { containerToken } from "../../cluster/tokens.js";
import { systemWorld } from "../../cluster/world.js";
import { ZnodeClient } from "../../cluster/znode-client.js";
import { methods } from "../../proto/generated/methods.js";
import { barrierService } from "../../proto/schema.js";
import { serviceToken } from "../support/cluster.js";
import { probeInMidJob } from "../support/probe.js";
import { signal } from "../support/processes.js";
import { clusterForSuite } from "../support/test-cluster.js";

const cluster = clusterForSuite();

const servers = {
  JobService: "resourceManagers",
  ClusterService: "resourceManagers",
  ResourceService: "resourceManagers",
  TaskService: "applicationMasters",
  BarrierService: "syncBarriers",
  ZnodeService: "syncBarriers",
};

function kindFor(service, method) {
  if (service === "JobService" || service === "ClusterService") return "client";
  return service === "TaskService" || (service === "BarrierService" && method !== "OpenEpoch")
    ? "container"
    : "service";
}

/** On the wire, every kind of method can be called as a two-way stream. */
function codeOf(client, path, token) {
  const metadata = new Metadata();
  if (token) metadata.set("authorization", `Bearer ${token}`);
  const call = client.makeBidiStreamRequest(
    path,
    (bytes) => bytes,
    (bytes) => bytes,
    metadata,
  );
  call
    .on("error", () => undefined)
    .resume()
    .end(Buffer.alloc(0));
  return new Promise((resolve) => call.on("status", ({ code }) => resolve(status[code])));
}

async function epochIdOf(jobId) {
  const addresses = [cluster.syncBarriers[0].address];
  const znodes = new ZnodeClient(systemWorld, { addresses, credentials: { token: serviceToken }, leaseMs: 8_000 });
  return records.epoch.decode((await znodes.get(`/jobs/${jobId}/barrier/epoch`).finally(() => znodes.close())).data).id;
}

test.for(Object.entries(methods))(
  "every method of %s refuses no token, a wrong one, and one of the wrong kind",
  async ([service, definition]) => {
    const client = new Client(cluster[servers[service]][0].address, credentials.createInsecure(), {
      "grpc.enable_http_proxy": 0,
    });
    onTestFinished(() => client.close());
    const tokens = {
      client: cluster.clientEnv.LOCKSTEP_TOKEN,
      service: serviceToken,
      container: containerToken(serviceToken, "job-1", "1"),
    };
    for (const method of Object.keys(definition)) {
      const path = `/lockstep.v1.${service}/${method}`;
      for (const token of [
        undefined,
        "wrong",
        containerToken("another cluster's", "job-1", "1"),
        tokens.container.replace("job-1", "job-2"),
      ]) {
        expect(await codeOf(client, path, token), path).toBe("UNAUTHENTICATED");
      }
      for (const [kind, token] of Object.entries(tokens).filter(([each]) => each !== kindFor(service, method))) {
        // Only the resource-manager is told the client token.
        const isKnown = kind !== "client" || servers[service] === "resourceManagers";
        expect(await codeOf(client, path, token), `${path} as a ${kind}`).toBe(
          isKnown ? "PERMISSION_DENIED" : "UNAUTHENTICATED",
        );
      }
    }
  },
);

test("a framed session refuses no token, a wrong one, one of the wrong kind, and another job's", async () => {
  const probe = await probeInMidJob(cluster);
  const { address } = cluster.syncBarriers[0];
  const epochId = await epochIdOf(probe.jobId);
  const codeWith = (token) =>
    framedSession(
      { peer: "it", address, credentials: { token }, leaseMs: 8_000 },
      barrierService.Sync,
      new AbortController().signal,
      {
        opened: (send) => send({ join: { epochId } }),
      },
    ).catch(({ code }) => code);
  const stranger = containerToken(serviceToken, "job-other", probe.status.containers[0].containerId);
  const codes = await Promise.all([undefined, "wrong", serviceToken, stranger].map(codeWith));
  expect(codes).toEqual(["unauthenticated", "unauthenticated", "forbidden", "not-found"]);
  await cluster.client.cancel(probe.jobId);
});

describe("a container's token", () => {
  test("commits only for its own job, as its master, in its current epoch", async () => {
    const probe = await probeInMidJob(cluster);
    const callAs = (jobId, { containerId }, method, request) => {
      const token = containerToken(serviceToken, jobId, containerId);
      const link = new GrpcLink({
        peer: "the sync-barrier",
        addresses: [cluster.syncBarriers[0].address],
        credentials: { token },
        leaseMs: 8_000,
      });
      return link
        .call(barrierService[method], request)
        .then(
          () => "accepted",
          ({ code }) => code,
        )
        .finally(() => link.close());
    };
    const [master, other] = [true, false].map((wanted) =>
      probe.status.containers.find(({ isMaster }) => isMaster === wanted),
    );
    const first = { epochId: await epochIdOf(probe.jobId), sequence: 1e9, commit: Buffer.from("rubbish") };
    expect(await callAs(probe.jobId, master, "GetCommit", first)).toBe("accepted");
    expect(await callAs("job-other", master, "GetCommit", first)).toBe("conflict");
    expect(await callAs(probe.jobId, other, "PutCommit", first)).toBe("conflict");

    signal(other.pid, "SIGKILL");
    await probe.until(({ epochs }) => epochs === 2);
    expect(await callAs(probe.jobId, master, "PutCommit", first)).toBe("conflict");
    probe.release("compute-5");
    await probe.finished();
  });
});
