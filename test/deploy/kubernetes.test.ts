// The tests share one cluster, and run in order: it is installed to try, and then upgraded for production.
import { readFileSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFailed, onTestFinished, test } from "vitest";
import { version } from "../../base/package-files.js";
import { Client } from "../../dist/client.js";
import { KubernetesApi } from "../../services/resource-manager/pods/kubernetes-api.js";
import { contentsOf, createAuthority } from "../support/certificates.js";
import { inCheckout } from "../support/command.js";
import { startReceiver } from "../support/otlp.js";
import { probeJob } from "../support/probe.js";
import { eventually } from "../support/processes.js";
import { openRelay } from "../support/relay.js";
import { lacksKubernetes, startControlPlane } from "./control-plane.js";
import { lacksEngine, startEngine } from "./engine.js";
import { startKubelet } from "./kubelet.js";
import { listedIds, submitProbe, until } from "./steering.js";

const namespace = "lockstep-jobs";
const managers = "resource-manager.lockstep.svc";
const patiently = { patienceMs: 180_000, everyMs: 100 };
const closers = [];
let engine, plane, kubelet, apiRelay, jaeger, client;

const up = (overlay) => plane.run(inCheckout("deploy/kubernetes/up"), [overlay]);
const jobPods = async () => (await plane.core.listNamespacedPod({ namespace })).items;
const untilNoPods = () => eventually("no Pod to be left", async () => (await jobPods()).length === 0, patiently);
const inPods = (options) => submitProbe(engine, client, { podTemplate: "default", containers: 2, ...options });

async function rolledOut() {
  for (const service of ["sync-barrier", "resource-manager", "application-master", "worker"]) {
    await plane.kubectl(`-n lockstep rollout status --timeout=200s deployment/${service}`);
  }
}

async function connect(tls = false) {
  const { data } = await plane.core.readNamespacedSecret({ namespace: "lockstep", name: "lockstep-client" });
  await eventually("a resource-manager", () => kubelet.behind(managers).length > 0, patiently);
  const address = kubelet.behind(managers).map(({ host }) => `${host.address}:7400`);
  client?.close();
  client = new Client({ address: address.join(), token: atob(data.token), tls, patienceMs: 120_000 });
}

/** A client for the current test, with the token that the team has now. */
async function clientOf(team) {
  const { data } = await plane.core.readNamespacedSecret({ namespace: "lockstep", name: "lockstep-team-tokens" });
  const address = `${kubelet.behind(managers)[0].host.address}:7400`;
  const made = new Client({ address, token: atob(data[`${team}.token`]), tls: false });
  onTestFinished(() => made.close());
  return made;
}

/** Returns the folder of an overlay on one of ours, with `teams` as its teams.yaml. `extra` goes into its generator. */
function overlayWithTeams(parent, teams, { components = [], ...extra }) {
  const folder = engine.volume(`teams-on-${parent}`);
  const ours = (name) => relative(folder, inCheckout(`deploy/kubernetes/${name}`));
  const generator = {
    name: "lockstep-teams",
    namespace: "lockstep",
    files: ["teams.yaml"],
    options: { disableNameSuffixHash: true },
  };
  const kustomization = {
    resources: [ours(parent)],
    components: components.map(ours),
    configMapGenerator: [{ ...generator, ...extra }],
  };
  writeFileSync(join(folder, "kustomization.yaml"), JSON.stringify(kustomization));
  writeFileSync(join(folder, "teams.yaml"), teams);
  return folder;
}

async function allowOnePod() {
  await plane.kubectl(`-n ${namespace} create quota few --hard=pods=1`);
  const quota = () => plane.core.readNamespacedResourceQuota({ namespace, name: "few" });
  await eventually("the quota to count", async () => (await quota()).status.used);
}

/** Checks why a job waits, and that it leaves nothing when it is cancelled. */
async function expectReason(options, pattern) {
  const { jobId } = await client.submit(probeJob, { podTemplate: "default", ...options });
  const { state } = await until(client, jobId, ({ reason = "" }) => pattern.test(reason));
  expect(state).toBe("PENDING");
  await client.cancel(jobId);
  await untilNoPods();
}

describe.skipIf(lacksEngine() || lacksKubernetes())("on a real control plane", { timeout: 300_000 }, () => {
  beforeAll(async () => {
    const keep = (value, close) => (closers.unshift(close ?? value.stop ?? value.close), value);
    engine = keep(await startEngine());
    const { ownAddress: host } = engine.network;
    plane = keep(await startControlPlane(engine.volume("control-plane"), host));
    apiRelay = keep(await openRelay(plane.address, { host }));
    jaeger = keep(await startReceiver("http/protobuf"));
    keep(await openRelay(new URL(jaeger.env.OTEL_EXPORTER_OTLP_ENDPOINT).host, { host, port: 4318 }));
    const names = [["jaeger.lockstep.svc", host]];
    kubelet = keep(await startKubelet(plane, engine, { apiAddress: apiRelay.address, names }));
    for (const name of ["a", "b"]) {
      const spec = { capacity: { storage: "10Gi" }, accessModes: ["ReadWriteOnce"], hostPath: { path: `/${name}` } };
      await plane.core.createPersistentVolume({ body: { metadata: { name }, spec } });
    }
  });
  beforeEach(() => void onTestFailed(() => console.error(engine.lastLogs())));
  afterAll(async () => {
    client?.close();
    for (const close of closers) await close();
  });

  test("`up production` names the secret that the operator has yet to make", async () => {
    expect(await up("production")).toMatchObject({ status: 2, stderr: expect.stringContaining("lockstep-redis") });
  });

  test("every overlay passes restricted Pod Security, with this version's image", async () => {
    for (const overlay of ["try", "production"]) {
      const folder = inCheckout(`deploy/kubernetes/${overlay}`);
      const args = ["apply", "--dry-run=server", "--warnings-as-errors", "-o", "json", "-k", folder];
      const { status, stdout, stderr } = await plane.run("kubectl", args);
      expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
      expect(new Set(stdout.match(/lockstep:\d[^"\\]*/g))).toEqual(new Set([`lockstep:${version}`]));
    }
    const body = { metadata: { name: "root" }, spec: { containers: [{ name: "a", image: "a" }] } };
    await eventually(
      "a service account",
      async () => (await plane.core.listNamespacedServiceAccount({ namespace })).items[0],
    );
    await expect(plane.core.createNamespacedPod({ namespace, body })).rejects.toThrow("violates PodSecurity");
  });

  test("`base` and `production` have no teams, and an overlay that adds some gives them to the resource-manager alone", async () => {
    for (const name of ["base", "production"]) {
      expect(await plane.kubectl(`kustomize ${inCheckout(`deploy/kubernetes/${name}`)}`)).not.toMatch(/team/i);
    }
    const folder = overlayWithTeams("production", "teams: []", { components: ["teams"] });
    const { items } = JSON.parse(
      await plane.kubectl(`apply --dry-run=server --warnings-as-errors -o json -k ${folder}`),
    );
    const withTokens = items.filter((item) => JSON.stringify(item).includes("lockstep-team-tokens"));
    expect(withTokens.map(({ kind, metadata }) => `${kind} ${metadata.name}`)).toEqual(["Deployment resource-manager"]);
  });

  test("`up try` gives a cluster that runs a traced job on its worker", async () => {
    expect(await up("try")).toMatchObject({ status: 0, stderr: "" });
    await rolledOut();
    await connect();
    const { traceId } = await (await submitProbe(engine, client, { containers: 1 })).finished();
    await eventually("its span", () => jaeger.spans.some((span) => span.traceId === traceId && span.name === "job"));
    expect(await jobPods()).toEqual([]);
  });

  test("the resource-manager may do nothing else", async () => {
    const may = async (deed) => {
      const as = "--as=system:serviceaccount:lockstep:resource-manager";
      return (await plane.run("kubectl", ["auth", "can-i", as, ...deed.split(" ")])).stdout.trim();
    };
    const deeds = [`create pods -n ${namespace}`, "create pods -n lockstep", `get secrets -n ${namespace}`];
    expect(await Promise.all(deeds.map(may))).toEqual(["yes", "no", "no"]);
  });

  test("a job's Pods are deleted, evicted and killed for memory, and it changes no bit and leaves none", async () => {
    const job = await inPods({ holds: ["compute-3", "compute-5", "compute-7"], memoryBytes: 512 * 2 ** 20 });
    const { containers } = await job.until(({ supersteps }) => supersteps === 3);
    const pods = await jobPods();
    expect(pods.map(({ metadata }) => metadata.name).sort()).toEqual(containers.map(({ worker }) => worker).sort());
    expect(pods[0].spec.containers[0].resources.requests).toEqual({
      cpu: "1",
      memory: String(768 * 2 ** 20),
      "ephemeral-storage": "4Gi",
    });

    const blows = {
      3: (name) => plane.core.deleteNamespacedPod({ namespace, name, gracePeriodSeconds: 0 }),
      5: (name) => kubelet.killForMemory(name),
      7: (name) => plane.core.createNamespacedPodEviction({ namespace, name, body: { metadata: { name } } }),
    };
    for (const [superstep, strike] of Object.entries(blows)) {
      const before = await job.until(
        (status) => status.supersteps === Number(superstep) && status.containers.length > 0,
      );
      const { worker } = before.containers.find(({ isMaster }) => isMaster) ?? before.containers[0];
      await strike(worker);
      await job.until((status) =>
        status.containers.some((each) => !before.containers.some((old) => old.worker === each.worker)),
      );
      job.release(`compute-${superstep}`);
    }
    expect((await job.finished()).epochs).toBeGreaterThanOrEqual(3);
    await untilNoPods();
    const log = kubelet.behind("application-master.lockstep.svc")[0].running.log;
    expect(log).toContain("ended with its Pod, which was deleted.");
    expect(log).toContain("ended with its Pod, which ran out of memory (OOMKilled).");
  });

  test("a job that fits no node, has no image or meets a quota says so", async () => {
    await expect(client.submit(probeJob, { podTemplate: "gpu" })).rejects.toThrow(
      'There is no Pod template "gpu". The namespace lockstep-jobs has default.',
    );
    const { template } = await plane.core.readNamespacedPodTemplate({ namespace, name: "default" });
    template.spec.containers[0].image = "absent:1";
    await plane.core.createNamespacedPodTemplate({ namespace, body: { metadata: { name: "absent" }, template } });

    await expectReason({ threads: 64 }, /has no node \(Unschedulable: .*Insufficient cpu/);
    await expectReason({ podTemplate: "absent" }, /cannot start \(ImagePullBackOff: .*absent:1/);
    await allowOnePod();
    await expectReason({ containers: 3 }, /1 of 3 have started\. .*exceeded quota: few/);
    await plane.kubectl(`-n ${namespace} delete quota few`);
  });

  test("a job that runs while one of its Pods has not started says so, until it has", async () => {
    await allowOnePod();
    const job = await inPods({ holds: ["compute-5"], minContainers: 1 });
    const waiting = /^Waiting for Pods: 1 of 2 have started\. .*exceeded quota: few/;
    await job.until(({ state, reason = "" }) => state === "RUNNING" && waiting.test(reason));
    await plane.kubectl(`-n ${namespace} delete quota few`);
    await eventually("the second Pod", async () => (await jobPods()).length === 2, patiently);
    await job.until(({ reason = "" }) => !reason.includes("Pods"));
    job.release("compute-5");
    await job.finished();
    await untilNoPods();
  });

  test("a team's job runs on the worker, and the other team does not see it", async () => {
    const [search, ads] = [await clientOf("search"), await clientOf("ads")];
    const { jobId, team } = await (await submitProbe(engine, search, { containers: 1 })).finished();
    expect(team).toBe("search");
    await expect(ads.status(jobId)).rejects.toMatchObject({ code: "not-found" });
    expect(await listedIds(ads)).toEqual([]);
    expect(await listedIds(client, { team: "search" })).toEqual([jobId]);
  });

  test("a team gets Pods of its own templates alone, and none above its ceiling", async () => {
    const ads = await clientOf("ads");
    await expect(ads.submit(probeJob, { podTemplate: "absent" })).rejects.toThrow(
      'Team ads may not use the Pod template "absent". It has been given default.',
    );
    const inOnePod = { podTemplate: "default", containers: 1 };
    const first = await submitProbe(engine, ads, { ...inOnePod, threads: 2, holds: ["compute-5"] });
    await first.until(({ state }) => state === "RUNNING");
    const second = await submitProbe(engine, ads, inOnePod);
    expect(await second.until(({ reason = "" }) => reason.includes("ceiling"))).toMatchObject({
      state: "PENDING",
      reason: "Waiting for 1 container (1 core). Team ads uses 2 cores, and its ceiling is 2.",
    });
    expect(await jobPods()).toHaveLength(1);
    first.release("compute-5");
    for (const job of [first, second]) await job.finished();
    await untilNoPods();
  });

  test("a new team and a rotated token reach the resource-manager without a restart, and `up` keeps the other tokens", async () => {
    const [manager] = kubelet.behind(managers);
    const { running } = manager;
    const generation = () =>
      plane.kubectl("-n lockstep get deployment/resource-manager -o jsonpath={.metadata.generation}");
    const [generationBefore, search, adsBefore] = [await generation(), await clientOf("search"), await clientOf("ads")];
    const rotation = JSON.stringify({ stringData: { "ads.token": "a-rotated-token-for-ads" } });
    await plane.kubectl(`-n lockstep patch secret lockstep-team-tokens --patch ${rotation}`);
    const teams = readFileSync(inCheckout("deploy/kubernetes/try/teams.yaml"), "utf8");
    const withMaps = `${teams}  - { name: maps, tokenFile: "maps.token" }\n`;
    expect(await up(overlayWithTeams("try", withMaps, { behavior: "replace" }))).toMatchObject({
      status: 0,
      stderr: "",
    });
    await kubelet.syncVolumes(manager);

    await expect.poll(() => client.teams()).toHaveLength(3);
    const viewers = { search, ads: await clientOf("ads"), maps: await clientOf("maps") };
    for (const [name, viewer] of Object.entries(viewers)) expect(await viewer.teams()).toMatchObject([{ name }]);
    await expect(adsBefore.teams()).rejects.toMatchObject({ code: "unauthenticated" });
    expect([await generation(), running.hasEnded()]).toEqual([generationBefore, false]);

    expect(await up(overlayWithTeams("try", "teams: []", { behavior: "replace" }))).toMatchObject({
      status: 0,
      stderr: "",
    });
    await kubelet.syncVolumes(manager);
    await expect.poll(() => client.teams()).toEqual([]);
  });

  test("a resource-manager that is killed keeps a running job's Pods, and deletes those of one that has ended", async () => {
    const [going, ending] = [
      await inPods({ holds: ["compute-5"], containers: 1 }),
      await inPods({ holds: ["compute-5"], containers: 1 }),
    ];
    for (const job of [going, ending]) await job.until(({ supersteps }) => supersteps === 5);
    apiRelay.cut();
    await client.cancel(ending.jobId);
    const [{ running }] = kubelet.behind(managers);
    running.signal("SIGKILL");
    await running.ended;
    expect(await jobPods()).toHaveLength(2);
    apiRelay.restore();
    await eventually("one Pod to go", async () => (await jobPods()).length === 1, patiently);
    going.release("compute-5");
    expect((await going.finished()).epochs).toBe(1);
    await untilNoPods();
  });

  test("a watch whose version has expired ends, so that the Pods are listed again", async () => {
    process.env.KUBECONFIG = plane.kubeconfig;
    onTestFinished(() => void delete process.env.KUBECONFIG);
    const heard = [];
    const api = new KubernetesApi(namespace);
    expect((await plane.compact((await api.list()).version)).status).toBe(200);
    await api.watch("1", new AbortController().signal, (pod) => heard.push(pod));
    expect(heard).toEqual([]);
  }, 30_000);

  test("with two replicas and TLS, a rolling restart of every service fails no job", async () => {
    const folder = engine.volume("overlay");
    const authority = createAuthority(folder);
    const { cert, key } = authority.issue("lockstep", `DNS:${managers}`);
    const files = `--from-file=tls.crt=${cert} --from-file=tls.key=${key} --from-file=ca.crt=${authority.ca}`;
    await plane.kubectl(`-n lockstep create secret generic lockstep-tls ${files}`);
    // The Redis and the S3 that are left from `try` are the outside ones.
    const literals = readFileSync(inCheckout("deploy/kubernetes/try/settings.env"), "utf8").match(/^LOCKSTEP_S.*/gm);
    const kustomization = {
      resources: [relative(folder, inCheckout("deploy/kubernetes/production"))],
      configMapGenerator: ["lockstep", namespace].map((where) => ({
        ...{ name: "lockstep-settings", namespace: where, behavior: "merge", literals },
      })),
    };
    writeFileSync(join(folder, "kustomization.yaml"), JSON.stringify(kustomization));
    await plane.kubectl("-n lockstep delete deployments --all --wait=false");
    await plane.kubectl("-n lockstep delete replicasets --all --wait=false");
    await plane.kubectl("-n lockstep delete pods -l app.kubernetes.io/part-of=lockstep");
    expect(await up(folder)).toMatchObject({ status: 0, stderr: "" });
    await rolledOut();
    const tls = { ...contentsOf({ ca: authority.ca }), serverName: managers };
    await connect(tls);
    expect(await client.teams()).toEqual([]);

    const holds = ["compute-5"];
    const jobs = [await submitProbe(engine, client, { holds, containers: 1 }), await inPods({ holds, containers: 1 })];
    for (const job of jobs) await job.until(({ supersteps }) => supersteps === 5);
    await plane.kubectl("-n lockstep rollout restart deployment");
    await rolledOut();
    await connect(tls);
    for (const job of jobs) job.release("compute-5");
    for (const { jobId, output, expectFaultFreeBits } of jobs) {
      const final = await client.wait(jobId);
      await client.download(jobId, output);
      await expectFaultFreeBits(final);
    }
    await untilNoPods();
  });
});
