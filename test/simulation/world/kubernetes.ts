// An API server with its kubelets. Each Pod is a machine of its own, on which the real worker runs.
import { PodApiError, type PodApi } from "../../../services/resource-manager/pods/pod-provider.js";
import type { Cluster, Replica } from "../cluster.js";
import type { SimulatedProcess } from "./process.js";

export const podTemplate = "standard";

interface Pod {
  /** What the API shows. It is replaced with each change. */
  shown;
  worker?: Replica;
}

export class Kubernetes {
  readonly pods = new Map<string, Pod>();
  /** Until then every call fails, though half of them take effect. */
  awayUntilMs = 0;
  /** Until then no new Pod gets a node. */
  fullUntilMs = 0;
  private readonly changes: { pod; isGone: boolean }[] = [];
  private readonly watchers = new Set<() => void>();

  constructor(private readonly cluster: Cluster) {}

  apiFor(process: SimulatedProcess): PodApi {
    const template = { spec: { containers: [{ name: "worker" }] } };
    return {
      templates: () => this.request(process, () => new Map([[podTemplate, template]])),
      create: (pod) => this.request(process, () => this.create(pod)),
      delete: (name) => this.request(process, () => this.delete(name)),
      list: () =>
        this.request(process, () => ({
          pods: Array.from(this.pods.values(), ({ shown }) => shown),
          version: String(this.changes.length),
        })),
      watch: (version, signal, changed) => this.watch(process, Number(version), signal, changed),
    };
  }

  /** Sends the Pod's worker SIGTERM, and removes the Pod when that has ended. */
  delete(name: string, conditions = []): void {
    const pod = this.pods.get(name);
    if (!pod || pod.shown.metadata.deletionTimestamp) return;
    this.change(pod, { conditions }, { deletionTimestamp: "now" });
    if (pod.worker?.process.isAlive) pod.worker.stop();
    else this.remove(pod);
  }

  private create(manifest): void {
    const { name } = manifest.metadata;
    if (this.pods.has(name)) return;
    const pod = { shown: manifest };
    this.pods.set(name, pod);
    const { timeline, random } = this.cluster;
    const isFull = timeline.nowMs < this.fullUntilMs;
    const conditions = isFull ? [{ type: "PodScheduled", status: "False", reason: "Unschedulable" }] : [];
    this.change(pod, { phase: "Pending", conditions });
    timeline.at(Math.max(timeline.nowMs, this.fullUntilMs) + random.between(10, 400), () => this.start(pod));
  }

  private start(pod: Pod): void {
    const { metadata, spec } = pod.shown;
    if (metadata.deletionTimestamp) return;
    const env = Object.fromEntries(spec.containers[0].env.map(({ name, value }) => [name, value]));
    pod.worker = this.cluster.startPodWorker(env.LOCKSTEP_NAME, {
      podOfJob: env.LOCKSTEP_POD_OF_JOB,
      cores: Number(env.LOCKSTEP_CORES),
      memoryBytes: Number(env.LOCKSTEP_MEMORY ?? 2 ** 30),
      poolSize: Number(env.LOCKSTEP_POOL),
    });
    this.change(pod, { phase: "Running", conditions: [] });
    const { process } = pod.worker;
    process.onEnd(() =>
      this.cluster.timeline.after(process.hasVanished ? 3_000 : 20, () => {
        const exitCode = pod.worker.hasStopped ? 0 : 137;
        const containerStatuses = [{ name: "worker", state: { terminated: { exitCode } } }];
        this.change(pod, { phase: exitCode === 0 ? "Succeeded" : "Failed", containerStatuses });
        if (pod.shown.metadata.deletionTimestamp) this.remove(pod);
      }),
    );
  }

  private change(pod: Pod, status: object, metadata = {}): void {
    const { shown } = pod;
    if (!this.pods.has(shown.metadata.name)) return;
    pod.shown = { ...shown, metadata: { ...shown.metadata, ...metadata }, status: { ...shown.status, ...status } };
    this.announce(pod, false);
  }

  private remove(pod: Pod): void {
    if (this.pods.delete(pod.shown.metadata.name)) this.announce(pod, true);
  }

  private announce({ shown }: Pod, isGone: boolean): void {
    const state = isGone ? "gone" : shown.metadata.deletionTimestamp ? "being deleted" : shown.status.phase;
    this.cluster.transcript.say?.("kubernetes", `Pod ${shown.metadata.name} is ${state}`);
    this.changes.push({ pod: shown, isGone });
    for (const wake of this.watchers) wake();
  }

  private request<Value>(process: SimulatedProcess, apply: () => Value): Promise<Value> {
    const { timeline, random } = this.cluster;
    return new Promise((resolve, reject) => {
      timeline.after(random.between(2, 20), () => {
        const isAway = timeline.nowMs < this.awayUntilMs;
        const value = isAway && random.chance(0.5) ? undefined : apply();
        const failure = isAway && new PodApiError("Kubernetes does not answer.");
        process.deliver(1, () => (failure ? reject(failure) : resolve(value)));
      });
    });
  }

  private watch(process: SimulatedProcess, version: number, signal: AbortSignal, changed): Promise<void> {
    return new Promise((resolve) => {
      let next = version;
      const end = (): void => {
        this.watchers.delete(wake);
        signal.removeEventListener("abort", end);
        resolve();
      };
      const wake = (): void =>
        process.deliver(2, () => {
          if (signal.aborted || this.cluster.timeline.nowMs < this.awayUntilMs) end();
          for (; this.watchers.has(wake) && next < this.changes.length; next++) {
            changed(this.changes[next].pod, this.changes[next].isGone);
          }
        });
      this.watchers.add(wake);
      signal.addEventListener("abort", end);
      wake();
    });
  }
}
