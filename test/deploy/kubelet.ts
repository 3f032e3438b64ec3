// Stands in for the Node's kubelet, and for DNS: it runs each bound Pod's command in the engine, and reports its status.
import { makeInformer, PatchStrategy, setHeaderOptions } from "@kubernetes/client-node";
import { once } from "node:events";
import { get as getHttp } from "node:http";
import { get as getHttps } from "node:https";
import { connect } from "node:net";
import { setTimeout as delay } from "node:timers/promises";
import { mountsOf, variablesOf } from "./pod-files.js";

const knownImage = /(^|\/)(lockstep|redis|seaweedfs):/;
const probeEveryMs = 200;

async function isReady(host, { readinessProbe, ports }) {
  const { httpGet, tcpSocket } = readinessProbe ?? {};
  const signal = AbortSignal.timeout(5_000);
  if (tcpSocket) {
    const socket = connect({ host, port: tcpSocket.port, signal });
    await once(socket, "connect").finally(() => socket.destroy());
  }
  if (!httpGet) return true;
  const port = ports.find(({ name }) => name === httpGet.port).containerPort;
  const get = httpGet.scheme === "HTTPS" ? getHttps : getHttp;
  const request = get({ host, port, path: httpGet.path, rejectUnauthorized: false, signal });
  const [response] = await once(request, "response");
  return response.resume().statusCode === 200;
}

/** `apiAddress` is where Pods reach the API server. `names` are hosts that are no Pods. */
export async function startKubelet({ core, config }, engine, { apiAddress, names = [] }) {
  const pods = new Map();
  const [apiHost, apiPort] = apiAddress.split(":");
  let isStopped = false;

  /** Each Service of the manifests is named as its Pods are. */
  function publishNames() {
    const served = [...pods.values()].filter((each) => each.isReady && !each.isDeleted && each.service);
    engine.setNames([...names, ...served.map(({ service, host }) => [service, host.address])]);
  }

  function report({ pod: { metadata, spec }, host, isReady }, phase, state) {
    const [{ name, image }] = spec.containers;
    const status = {
      phase,
      podIP: host?.address,
      conditions: [{ type: "Ready", status: isReady ? "True" : "False" }],
      containerStatuses: [{ name, image, imageID: "", ready: isReady, restartCount: 0, state }],
    };
    const request = { namespace: metadata.namespace, name: metadata.name, body: { status } };
    return core
      .patchNamespacedPodStatus(request, setHeaderOptions("Content-Type", PatchStrategy.StrategicMergePatch))
      .catch((error) => error.code === 404 || Promise.reject(error));
  }

  async function runOnce(entry) {
    const { pod, host } = entry;
    const [container] = pod.spec.containers;
    const image = container.image.includes("lockstep:") ? engine.lockstep : undefined;
    const user = pod.spec.securityContext.runAsUser ?? image.user;
    const env = await variablesOf(core, pod, host.address);
    const mounts = await mountsOf(core, pod, engine, user);
    if (container.args?.includes("worker")) mounts.push(engine.steering);
    if (!container.securityContext.readOnlyRootFilesystem) {
      mounts.push({ source: engine.volume(pod.metadata.uid, user), target: "/tmp" });
    }
    const command = [...(container.command ?? image.entrypoint), ...(container.args ?? [])].map((word) =>
      word.replace(/\$\((\w+)\)/g, (_, name) => env[name]),
    );
    if (entry.isDeleted || isStopped) return;
    Object.assign(env, { KUBERNETES_SERVICE_HOST: apiHost, KUBERNETES_SERVICE_PORT: apiPort });
    const running = (entry.running = engine.run({ host, name: pod.metadata.name, image, user, mounts, env, command }));
    let exitCode;
    void running.ended.then((status) => (exitCode = status));
    for (let told; exitCode === undefined; await Promise.race([delay(probeEveryMs), running.ended])) {
      entry.isReady = await isReady(host.address, container).catch(() => false);
      if (entry.isReady === told) continue;
      told = entry.isReady;
      publishNames();
      await report(entry, "Running", { running: {} });
    }
    entry.isReady = false;
    publishNames();
    const isFinal = pod.spec.restartPolicy === "Never" || entry.isDeleted;
    const terminated = { exitCode, reason: entry.reason ?? "Error", message: running.log.slice(-2_000) };
    await report(entry, isFinal ? (exitCode === 0 ? "Succeeded" : "Failed") : "Running", { terminated });
  }

  async function live(entry) {
    const { metadata, spec } = entry.pod;
    const [{ image }] = spec.containers;
    if (knownImage.test(image)) {
      entry.host = await engine.network.addHost();
      do await runOnce(entry);
      while (spec.restartPolicy === "Always" && !entry.isDeleted && !isStopped);
    } else {
      const waiting = { reason: "ImagePullBackOff", message: `Back-off pulling image "${image}"` };
      await report(entry, "Pending", { waiting });
    }
    await entry.deleted;
    const request = { namespace: metadata.namespace, name: metadata.name, gracePeriodSeconds: 0 };
    await core.deleteNamespacedPod(request).catch((error) => error.code === 404 || Promise.reject(error));
    pods.delete(metadata.uid);
  }

  function heed(pod, isGone = false) {
    const { uid, namespace, labels, deletionTimestamp } = pod.metadata;
    if (!pod.spec.nodeName || isStopped) return;
    if (!pods.has(uid) && !isGone) {
      const service = namespace === "lockstep" && `${labels["app.kubernetes.io/name"]}.lockstep.svc`;
      const entry = { pod, service, isReady: false, isDeleted: false };
      entry.deleted = new Promise((resolve) => (entry.noteDeleted = resolve));
      pods.set(uid, entry);
      live(entry).catch((error) => isStopped || Promise.reject(error));
    }
    const entry = pods.get(uid);
    if (!entry || entry.isDeleted || !(deletionTimestamp || isGone)) return;
    entry.isDeleted = true;
    publishNames();
    entry.running?.signal(isGone || pod.metadata.deletionGracePeriodSeconds === 0 ? "SIGKILL" : "SIGTERM");
    entry.noteDeleted();
  }

  const informer = makeInformer(config, "/api/v1/pods", () => core.listPodForAllNamespaces());
  for (const verb of ["add", "update", "delete"]) informer.on(verb, (pod) => heed(pod, verb === "delete"));
  await informer.start();

  const named = (name) => [...pods.values()].find(({ pod }) => pod.metadata.name === name);
  return {
    /** The Pods of a Service that are ready. */
    behind: (service) =>
      [...pods.values()].filter((each) => each.service === service && each.isReady && !each.isDeleted),
    /** Brings a Pod's ConfigMaps and Secrets up to date, as a kubelet does about once a minute. */
    syncVolumes: ({ pod, running }) => mountsOf(core, pod, engine, running.user),
    /** As the kernel does when a Pod passes its memory limit. */
    killForMemory(name) {
      named(name).reason = "OOMKilled";
      named(name).running.signal("SIGKILL");
    },
    stop: () => ((isStopped = true), informer.stop()),
  };
}
