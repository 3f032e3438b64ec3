import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { join } from "node:path";
import { globSync } from "tinyglobby";
import { expect, onTestFinished, test } from "vitest";
import { version } from "../../base/package-files.js";
import { lacks } from "../support/availability.js";
import { serviceToken } from "../support/cluster.js";
import { cleanEnv, inCheckout, lockstep } from "../support/command.js";
import { freePort } from "../support/ports.js";
import { createProbe, probeJob } from "../support/probe.js";
import { eventually } from "../support/processes.js";
import { scratch } from "../support/scratch.js";
import { clusterForTest } from "../support/test-cluster.js";

const hasIpv6 = JSON.stringify(networkInterfaces()).includes('"::1"');

test.skipIf(lacks("IPv6 on loopback", hasIpv6))("a cluster runs on IPv6 alone", async () => {
  const cluster = await clusterForTest({
    host: "[::1]",
    workerEnv: { LOCKSTEP_LISTEN: "[::1]:0", LOCKSTEP_ADVERTISE: "::1", LOCKSTEP_TRANSPORT: "tcp" },
  });
  const final = await cluster.run(inCheckout("examples/broadcast.ts"), { containers: 2, partitions: 2 });
  expect(final).toMatchObject({ state: "SUCCEEDED", epochs: 1 });
});

test("a worker of another version is refused, says so, and stays live", async () => {
  const cluster = await clusterForTest({ workers: [] });
  const other = scratch({ "package.json": readFileSync(inCheckout("package.json")) });
  cpSync(inCheckout("dist"), join(other, "dist"), { recursive: true });
  // The build writes the version into the programs.
  for (const path of globSync("dist/*.js", { cwd: other, absolute: true })) {
    writeFileSync(path, readFileSync(path, "utf8").replaceAll(`"${version}"`, '"99.0.0"'));
  }
  symlinkSync(inCheckout("node_modules"), join(other, "node_modules"));
  const httpListen = `127.0.0.1:${await freePort()}`;
  const flags = ["--resource-manager", cluster.resourceManagers[0].address, "--http-listen", httpListen];
  const worker = spawn(process.execPath, [join(other, "dist/cli.js"), "serve", "worker", "--pool", "0", ...flags], {
    env: { ...cleanEnv(), LOCKSTEP_SERVICE_TOKEN: serviceToken, LOCKSTEP_STORAGE: cluster.storage },
    stdio: "ignore",
  });
  const exited = once(worker, "exit");
  onTestFinished(() => (worker.kill("SIGINT"), exited));

  const refusal = `This service is Lockstep 99.0.0, and the service that it calls is ${version}.`;
  const ask = (path) => fetch(`http://${httpListen}${path}`).catch(() => undefined);
  await eventually("the refusal", async () => (await (await ask("/readyz"))?.text())?.includes(refusal));
  expect((await ask("/livez")).status).toBe(200);
  expect(await lockstep(["health", "--http-listen", httpListen])).toMatchObject({ status: 1, stderr: "" });
  expect(await cluster.client.workers()).toEqual([]);
  await expect(cluster.client.submit(probeJob, { ...createProbe().options, podTemplate: "a" })).rejects.toThrow(
    "--pod-template needs a resource-manager with --pod-namespace.",
  );
});

test("the worker in a Pod ends by itself once its job has, if no resource-manager is left to delete it", async () => {
  const storage = scratch({ "lockstep-storage": "", "jobs/job-1/final": "" });
  const nobody = `127.0.0.1:${await freePort()}`;
  const flags = ["--pod-of-job", "job-1", "--pool", 0, "--lease", "200ms", "--resource-manager", nobody];
  const ended = await lockstep(["serve", "worker", "--storage", storage, ...flags], {
    env: { LOCKSTEP_SERVICE_TOKEN: serviceToken },
  });
  expect(ended.status).toBe(0);
});

test.for([
  [["--pod-namespace", "jobs"], "--pod-namespace needs a way to Kubernetes"],
  [["--default-pod-template", "a"], "--default-pod-template needs --pod-namespace."],
  [["--advertise", "0.0.0.0"], "--advertise"],
])("a resource-manager with %j does not start", async ([flags, message]) => {
  const env = { LOCKSTEP_SERVICE_TOKEN: serviceToken, LOCKSTEP_TOKEN: "a-token-for-the-clients" };
  const ended = await lockstep(["serve", "resource-manager", "--storage", scratch(), ...flags], { env });
  expect(ended).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
});
