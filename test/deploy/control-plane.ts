// A real etcd, API server, controller manager and scheduler on loopback, with one Node and no kubelet.
import { CoreV1Api, KubeConfig } from "@kubernetes/client-node";
import { execFile, spawn } from "node:child_process";
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { lacks } from "../support/availability.js";
import { createAuthority } from "../support/certificates.js";
import { freePorts } from "../support/ports.js";
import { eventually } from "../support/processes.js";
import { findProgram } from "../support/programs.js";

const server = (name) => findProgram(name, { conda: ["kubernetes-server"] });
const programs = () => ({
  etcd: findProgram("etcd", { conda: ["etcd"] }),
  kubectl: findProgram("kubectl", { conda: ["kubernetes-client"] }),
  ...Object.fromEntries(
    ["kube-apiserver", "kube-controller-manager", "kube-scheduler"].map((name) => [name, server(name)]),
  ),
});

export const lacksKubernetes = () => Object.entries(programs()).some(([name, path]) => lacks(name, path));

const flags = (values) => Object.entries(values).map(([name, value]) => `--${name}=${value}`);

/** `podsAddress` is where Pods will look for the API server, and goes into its certificate. */
export async function startControlPlane(folder, podsAddress) {
  const [etcdPort, peerPort, port] = await freePorts(3);
  const write = (name, content) => (writeFileSync(join(folder, name), content), join(folder, name));
  const authority = createAuthority(folder);
  const { cert, key } = authority.issue("kubernetes", `IP:127.0.0.1,IP:${podsAddress}`);
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const signingKey = write("signing.key", privateKey.export({ type: "sec1", format: "pem" }));
  const token = randomUUID();
  const kubeconfig = write(
    "kubeconfig",
    JSON.stringify({
      apiVersion: "v1",
      kind: "Config",
      clusters: [
        { name: "test", cluster: { server: `https://127.0.0.1:${port}`, "certificate-authority": authority.ca } },
      ],
      users: [{ name: "admin", user: { token } }],
      contexts: [{ name: "test", context: { cluster: "test", user: "admin" } }],
      "current-context": "test",
    }),
  );

  const children = [];
  function start(name, settings) {
    const args = ["--pdeathsig=KILL", programs()[name], ...flags(settings)];
    const child = spawn("setpriv", args, { env: { PATH: process.env.PATH }, stdio: ["ignore", "ignore", "pipe"] });
    const entry = { child, exited: once(child, "exit"), said: "" };
    child.stderr.on("data", (text) => (entry.said = (entry.said + text).slice(-3_000)));
    children.push(entry);
  }

  const PATH = [dirname(programs().kubectl), process.env.PATH].join(delimiter);
  const run = (program, args, input = "") =>
    new Promise((resolve) => {
      const env = { PATH, KUBECONFIG: kubeconfig, HOME: folder };
      execFile(program, args, { env }, (error, stdout, stderr) => resolve({ status: error?.code ?? 0, stdout, stderr }))
        .stdin.on("error", () => undefined)
        .end(input);
    });
  const config = new KubeConfig();
  config.loadFromFile(kubeconfig);
  const plane = {
    address: `127.0.0.1:${port}`,
    kubeconfig,
    config,
    core: config.makeApiClient(CoreV1Api),
    /** Runs a program that finds `kubectl` set up for this cluster. */
    run,
    /** Returns what it prints. `input` is an object for `-f -`. */
    async kubectl(words, input) {
      const { status, stdout, stderr } = await run("kubectl", words.split(" "), JSON.stringify(input));
      if (status !== 0) throw new Error(`kubectl ${words}: ${stderr}`);
      return stdout;
    },
    compact: (revision) => fetch(`${etcd}/v3/kv/compaction`, { method: "POST", body: JSON.stringify({ revision }) }),
    stop: () => Promise.all(children.map(({ child, exited }) => (child.kill("SIGKILL"), exited))),
  };

  const etcd = `http://127.0.0.1:${etcdPort}`;
  start("etcd", {
    ...{
      "data-dir": join(folder, "etcd"),
      "unsafe-no-fsync": true,
      "listen-peer-urls": `http://127.0.0.1:${peerPort}`,
    },
    ...{ "listen-client-urls": etcd, "advertise-client-urls": etcd },
  });
  start("kube-apiserver", {
    ...{ "etcd-servers": etcd, "bind-address": "127.0.0.1", "advertise-address": "127.0.0.1", "secure-port": port },
    ...{ "tls-cert-file": cert, "tls-private-key-file": key, "authorization-mode": "RBAC" },
    "token-auth-file": write("tokens", `${token},admin,admin,system:masters\n`),
    "service-account-issuer": "https://kubernetes.default.svc",
    "service-account-key-file": signingKey,
    "service-account-signing-key-file": signingKey,
    ...{ "service-cluster-ip-range": "10.96.0.0/24", "endpoint-reconciler-type": "none" },
    // Without a cache, a watch of Pods expires as soon as etcd is compacted.
    "watch-cache-sizes": "pods#0",
    // With this etcd, watches would end at once.
    "feature-gates": "WatchList=false",
  });
  try {
    const isReady = async () => {
      const ended = children.find(({ child }) => child.exitCode !== null);
      if (ended) throw new Error(ended.said);
      return plane.core.readNamespace({ name: "default" }).catch(() => undefined);
    };
    await eventually("the API server", isReady, { everyMs: 200 });
    const quiet = { kubeconfig, "leader-elect": false, "secure-port": 0 };
    const controllers = [
      ...["deployment", "replicaset", "statefulset", "disruption", "resourcequota", "serviceaccount"],
      ...["persistentvolume-binder", "root-ca-certificate-publisher"],
    ].map((name) => `${name}-controller`);
    start("kube-controller-manager", { ...quiet, controllers: controllers.join(), "root-ca-file": authority.ca });
    start("kube-scheduler", quiet);

    const room = { cpu: "32", memory: "128Gi", "ephemeral-storage": "1Ti", pods: "100" };
    const metadata = { name: "node", labels: { "kubernetes.io/hostname": "node" } };
    const node = await plane.core.createNode({ body: { metadata, status: { capacity: room, allocatable: room } } });
    await plane.core.replaceNode({ name: "node", body: { ...node, spec: { taints: [] } } });
    return plane;
  } catch (error) {
    await plane.stop();
    throw error;
  }
}
