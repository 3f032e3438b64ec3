import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { GrpcLink } from "../../cluster/rpc/grpc-link.js";
import { Client } from "../../dist/client.js";
import { znodeService } from "../../proto/schema.js";
import { contentsOf, createAuthority, lacksOpenssl } from "../support/certificates.js";
import { serviceToken } from "../support/cluster.js";
import { lockstep, startCommand } from "../support/command.js";
import { freePort } from "../support/ports.js";
import { filesIn, probeInMidJob } from "../support/probe.js";
import { signal } from "../support/processes.js";
import { lacksRedis, startRedis } from "../support/redis.js";
import { scratch } from "../support/scratch.js";
import { clusterForTest } from "../support/test-cluster.js";

const variablesOf = (prefix, paths) =>
  Object.fromEntries(Object.entries(paths).map(([part, path]) => [`${prefix}_${part.toUpperCase()}`, path]));

/** Services are dialled by address and checked by name, as in a cluster of Pods. */
function mutualTls() {
  const { ca, issue } = createAuthority();
  const [service, container, client] = [issue("service", "DNS:lockstep"), issue("container"), issue("client")];
  const shared = { LOCKSTEP_TLS_CA: ca, LOCKSTEP_TLS_SERVER_NAME: "lockstep" };
  return {
    ...{ ca, issue, service, shared },
    clientEnv: { ...shared, ...variablesOf("LOCKSTEP_TLS", client) },
    options: {
      env: { ...shared, ...variablesOf("LOCKSTEP_TLS", service), LOCKSTEP_MUTUAL_TLS: "true" },
      workerEnv: variablesOf("LOCKSTEP_CONTAINER_TLS", container),
      tls: { ...contentsOf({ ca, ...client }), serverName: "lockstep" },
    },
  };
}

async function redisWithTls({ ca, issue }, password) {
  const [{ cert, key }, port] = [issue("redis", "IP:127.0.0.1"), await freePort()];
  const config = [`tls-port ${port}`, `tls-cert-file ${cert}`, `tls-key-file ${key}`, "tls-auth-clients no"];
  const redis = await startRedis({ password, config });
  onTestFinished(() => redis.stop());
  return { url: `rediss://:${password}@127.0.0.1:${port}`, env: { NODE_EXTRA_CA_CERTS: ca } };
}

describe.skipIf(lacksOpenssl())("under mutual TLS", () => {
  test.skipIf(lacksRedis())("a job runs on while both tokens are rotated, and no secret is logged", async () => {
    const setup = mutualTls();
    const password = "redis-password-for-tests";
    const redis = await redisWithTls(setup, password);
    const old = { client: "client-token-for-tests", service: serviceToken };
    const fresh = { client: "second-client-token", service: "second-service-token" };
    const folder = scratch(old);
    const files = { LOCKSTEP_TOKEN_FILE: join(folder, "client"), LOCKSTEP_SERVICE_TOKEN_FILE: join(folder, "service") };
    const env = { ...setup.options.env, ...redis.env, ...files };
    const workerEnv = { ...setup.options.workerEnv, LOCKSTEP_TRANSPORT: "tcp" };
    const cluster = await clusterForTest({ ...setup.options, env, workerEnv, redis: redis.url, lease: "3s" });
    const probe = await probeInMidJob(cluster, { holds: ["compute-7"] });
    const watching = cluster.startCommand(["watch", probe.jobId, "--json"], { env: { ...setup.clientEnv, ...files } });
    await watching.printed(/superstep 5/i);
    const withOldToken = expect(cluster.client.wait(probe.jobId)).rejects.toMatchObject({ code: "unauthenticated" });

    for (const lists of [[old, fresh], [fresh, old], [fresh]]) {
      const from = cluster.logs.length;
      for (const kind of ["client", "service"]) {
        writeFileSync(join(folder, "next"), lists.map((tokens) => `${tokens[kind]}\n`).join(""));
        renameSync(join(folder, "next"), join(folder, kind));
      }
      for (const { pid } of cluster.all) {
        await cluster.logged((entry) => entry.pid === pid && entry.msg === "The tokens have changed.", from);
      }
    }
    await withOldToken;
    const { tls } = setup.options;
    const addresses = [cluster.syncBarriers[0].address];
    const link = new GrpcLink({ peer: "it", addresses, credentials: { token: old.service, tls }, leaseMs: 8_000 });
    await expect(link.call(znodeService.GetZnode, { path: "/" })).rejects.toMatchObject({ code: "unauthenticated" });
    link.close();

    cluster.client = new Client({ address: cluster.clientEnv.LOCKSTEP_ADDRESS, token: fresh.client, tls });
    onTestFinished(() => cluster.client.close());
    probe.release("compute-5");
    let status;
    for await (status of cluster.client.watch(probe.jobId)) if (status.supersteps === 7 || status.error) break;
    expect(status).toMatchObject({ state: "RUNNING", epochs: 1 });
    // A container from after the rotation works with those from before it.
    signal(status.containers.find(({ isMaster }) => !isMaster).pid, "SIGKILL");
    probe.release("compute-7");
    const { json } = await watching.ended;
    expect(json.epochs).toBe(2);
    await probe.expectFaultFreeBits(json);

    const written = JSON.stringify([cluster.logs, json, filesIn(cluster.storage)]);
    const key = readFileSync(setup.service.key, "utf8").split("\n")[1];
    for (const secret of [password, key, ...Object.values(old), ...Object.values(fresh)]) {
      expect(written).not.toContain(secret);
    }
  });

  test("a caller without the right certificate is turned away, and told what to check", async () => {
    const setup = mutualTls();
    const cluster = await clusterForTest({ ...setup.options, workers: [] });
    const { LOCKSTEP_ADDRESS: address, LOCKSTEP_TOKEN: token } = cluster.clientEnv;
    const stranger = createAuthority();
    const { tls } = setup.options;
    const errorWith = (given) => {
      const client = new Client({ address, token, tls: given, patienceMs: 0 });
      return client
        .status("none")
        .catch(({ message }) => message)
        .finally(() => client.close());
    };
    await expect(cluster.client.status("none")).rejects.toThrow("There is no job none.");
    expect(await errorWith(false)).toMatch(/agree on TLS/);
    expect(await errorWith({ ...tls, cert: undefined, key: undefined })).toMatch(/agree on TLS/);
    expect(await errorWith({ ...tls, ...contentsOf(stranger.issue("client")) })).toMatch(/agree on TLS/);
    expect(await errorWith({ ...tls, ...contentsOf({ ca: stranger.ca }) })).toMatch(/self-signed|unable to verify/);
    expect(await errorWith({ ...tls, serverName: "other" })).toMatch(/not in the cert's altnames/);
  });

  test("settings that would not be safe are refused at the start", async () => {
    const { ca, service, issue } = mutualTls();
    const own = ["--tls-cert", service.cert, "--tls-key", service.key];
    const exposed = ["--listen", "0.0.0.0:0", "--advertise", "127.0.0.1:1"];
    const cases = [
      [exposed, /Other machines can reach 0.0.0.0:0.*--allow-plaintext/],
      [[...exposed, "--allow-plaintext", "false"], /Other machines can reach/],
      [["--tls-cert", service.cert], /--tls-cert and --tls-key go together/],
      [["--tls-cert", service.key, "--tls-key", service.key], /--tls-cert is not a PEM certificate/],
      [["--tls-cert", service.cert, "--tls-key", issue("other").key], /--tls-key is not the key of --tls-cert/],
      [[...own, "--mutual-tls"], /--mutual-tls needs --tls-ca/],
      [[...own, "--tls-ca", ca, "--mutual-tls"], /needs --container-tls-cert/],
      [[...own, "--container-tls-cert", service.cert, "--container-tls-key", service.key], /must differ/],
    ];
    for (const [flags, message] of cases) {
      const env = { LOCKSTEP_SERVICE_TOKEN: serviceToken };
      const { status, stderr } = await lockstep(["serve", "worker", "--storage", scratch(), ...flags], { env });
      expect({ status, stderr }).toEqual({ status: 2, stderr: expect.stringMatching(message) });
    }
  });
});

test("a token file that goes bad leaves the earlier tokens in force", async () => {
  const folder = scratch({ token: serviceToken });
  const address = `127.0.0.1:${await freePort()}`;
  const service = startCommand(["serve", "sync-barrier", "--data", folder, "--listen", address, "--lease", "1s"], {
    env: { LOCKSTEP_SERVICE_TOKEN_FILE: join(folder, "token") },
  });
  const link = new GrpcLink({ peer: "it", addresses: [address], credentials: { token: serviceToken }, leaseMs: 8_000 });
  onTestFinished(() => (link.close(), service.child.kill("SIGKILL"), service.ended));
  await service.printed(/Listening/);
  writeFileSync(join(folder, "token"), "short");
  await service.printed(/The tokens read earlier still hold/);
  expect(await link.call(znodeService.GetZnode, { path: "/" })).toMatchObject({ znode: { version: 0 } });
});
