// All that can go wrong in a simulated cluster, and what its operators do to it.
import { records } from "../../cluster/records.js";
import { keys, znodes } from "../../cluster/storage-layout.js";
import type { Client } from "./client.js";
import type { Cluster, Replica, ServiceKind } from "./cluster.js";
import type { LaunchTrouble } from "./world/machine.js";
import type { SimulatedProcess } from "./world/process.js";
import { storageLocation, type Outage } from "./world/storage.js";
import { latestWriteMs } from "./world/store.js";
import { leaseMs } from "./world/timeline.js";

/** Does its harm and says to whom, or returns nothing if there is no one to harm. */
type Fault = (cluster: Cluster, forMs: number, client: Client) => string | undefined;

const anyOf = (cluster: Cluster, kind?: ServiceKind): Replica | undefined => cluster.random.pick(cluster.living(kind));

function leaderOf(cluster: Cluster): Replica | undefined {
  const znode = cluster.store.tree.node(znodes.leader);
  const address = znode && records.holder.decode(znode.data).address;
  return cluster.living("resource-manager").find((replica) => replica.address === address);
}

const crashOf =
  (kind: ServiceKind): Fault =>
  (cluster) => {
    const victim = anyOf(cluster, kind);
    victim?.process.kill();
    return victim?.name;
  };

const restartOf =
  (kind: ServiceKind): Fault =>
  (cluster) => {
    const victim = anyOf(cluster, kind);
    victim?.stop();
    return victim?.name;
  };

/** With `isExcuse`, a container may rightly be given up for it. */
function freeze(cluster: Cluster, victims: (SimulatedProcess | undefined)[], forMs: number, isExcuse: boolean) {
  if (!victims[0]) return undefined;
  if (isExcuse) cluster.referee.excuse(forMs);
  for (const victim of victims) cluster.network.freeze(victim, forMs);
  return victims.map(({ name }) => name).join(" and ");
}

const freezeOf =
  (kind: ServiceKind, { isExcuse }): Fault =>
  (cluster, forMs) =>
    freeze(cluster, [anyOf(cluster, kind)?.process], forMs, isExcuse);

function crashContainers(cluster: Cluster, isWholeJob: boolean): string | undefined {
  const victim = cluster.random.pick(cluster.assigned);
  if (!victim) return undefined;
  victim.job.referee.noteInjectedCrash();
  const victims = isWholeJob ? cluster.assigned.filter(({ job }) => job === victim.job) : [victim];
  for (const { process } of victims) process.kill();
  return isWholeJob ? victim.job.name : victim.process.name;
}

/** Switches machines off, so that nobody closes their connections. */
function vanish(cluster: Cluster, candidates: (Replica | undefined)[]): string | undefined {
  const hosts = candidates.filter(Boolean).map(({ name }) => name);
  if (hosts.length === 0) return undefined;
  cluster.referee.excuse(leaseMs);
  for (const process of hosts.flatMap((host) => cluster.processesOn(host))) process.kill({ vanishes: true });
  return hosts.join(" and ");
}

const launchTrouble =
  (kind: LaunchTrouble): Fault =>
  (cluster, forMs) => {
    const worker = anyOf(cluster, "worker");
    if (worker) worker.machine.trouble = { kind, untilMs: cluster.timeline.nowMs + forMs };
    return worker?.name;
  };

function loseWrites(cluster: Cluster, byMs: number, awayForMs: number): string {
  const { store, jobs, transcript } = cluster;
  const running = jobs.filter(({ id, final }) => id && !final);
  const commits = () => running.map(({ id }) => store.tree.node(znodes.commit(id))?.version).join();
  const before = commits();
  store.goAway(awayForMs);
  store.rollBack(byMs);
  if (commits() !== before) transcript.reach("commit rolled back");
  for (const job of running) job.referee.noteLostState();
  return `by ${byMs} ms`;
}

/** It affects everyone, or one machine, or the output folders. */
const storageTrouble =
  (kind: Outage["kind"]): Fault =>
  (cluster, forMs) => {
    const victim = cluster.random.pick(["everyone", "everyone", "output folders", anyOf(cluster)?.name]);
    const affects = ({ host }: SimulatedProcess, location: string): boolean =>
      victim === "everyone" || victim === host || (victim === "output folders" && location !== storageLocation);
    cluster.storage.outages.push({ kind, affects, untilMs: cluster.timeline.nowMs + forMs });
    cluster.referee.storageTroubleMs += forMs + leaseMs / 2;
    cluster.referee.hasHeldUpSupersteps = true;
    return victim;
  };

/** The container's end learns of it at once or, if the session is left half open, only by its silence. */
function breakFramedSession(cluster: Cluster, isHalfOpen: boolean): string | undefined {
  const { network, random } = cluster;
  const socket = random.pick([...network.sockets].filter((each) => each.isFramed && each.noticesSilence));
  if (!socket) return undefined;
  const serverNoticeMs = random.pick([1, Infinity]);
  network.sever(socket, isHalfOpen ? random.between((3 * leaseMs) / 4, leaseMs) : 1, serverNoticeMs);
  cluster.referee.hasHeldUpSupersteps ||= isHalfOpen;
  return socket.process.name;
}

/**
 * Cuts the leader off from the store for long enough to be replaced, and perhaps from storage, which would tell it so.
 * Meanwhile one worker's connections keep breaking, so that it goes back and forth between the two leaders.
 */
function replaceLeaderUnawares(cluster: Cluster, forMs: number): string | undefined {
  const { network, storage, timeline, random, referee } = cluster;
  const host = leaderOf(cluster)?.name;
  if (!host) return undefined;
  const cutMs = 2 * leaseMs + forMs;
  referee.noteDisturbance(cutMs);
  network.cut((a, b) => a.host === host && b.host.startsWith("barrier"), cutMs);
  if (random.chance(0.7)) {
    storage.outages.push({
      kind: "refusing",
      affects: (process) => process.host === host,
      untilMs: timeline.nowMs + cutMs,
    });
    referee.storageTroubleMs += cutMs;
  }
  const worker = anyOf(cluster, "worker")?.name;
  for (let afterMs = leaseMs; afterMs < 2 * leaseMs; afterMs += random.between(100, 500)) {
    timeline.after(afterMs, () => {
      const stream = referee.grants.workers.get(worker);
      if (stream?.call.isOpen) network.sever(stream.call.socket, 1, 1);
    });
  }
  return host;
}

/** The steps of docs/security.md. The operator takes each once every process has had time to hear of the one before. */
function rotateTokens(cluster: Cluster): string | undefined {
  const { serviceTokens, timeline, random, referee } = cluster;
  if (serviceTokens.length > 1) return undefined;
  const [old] = serviceTokens;
  const fresh = random.hex(8);
  const steps = [[old, fresh], [fresh, old], [fresh]];
  const takeStep = (): void => {
    if (timeline.nowMs > referee.faultsEndAtMs + leaseMs / 4 || steps.length === 3)
      cluster.serviceTokens = steps.shift();
    if (steps.length > 0) timeline.after(leaseMs / 4, takeStep);
  };
  takeStep();
  return "all";
}

/** These are over at once. */
const suddenFaults: Record<string, Fault> = {
  "container crash": (cluster) => crashContainers(cluster, false),
  "crash of all of a job's containers": (cluster) => crashContainers(cluster, true),
  "crash of a pooled container"({ containers, random, timeline }) {
    const victim = random.pick([...containers].filter(({ job, program }) => program && !job));
    victim?.process.kill();
    // Its worker may be handing it to a job, or do so before it hears of the crash, which is then that job's.
    timeline.after(2, () => victim?.meantFor?.referee.noteInjectedCrash());
    return victim?.process.name;
  },
  "worker crash": crashOf("worker"),
  "resource-manager crash": crashOf("resource-manager"),
  "application-master crash": crashOf("application-master"),
  "sync-barrier crash": crashOf("sync-barrier"),
  "worker restart": restartOf("worker"),
  "resource-manager restart": restartOf("resource-manager"),
  "application-master restart": restartOf("application-master"),
  "sync-barrier restart": restartOf("sync-barrier"),
  "vanished machine": (cluster) => vanish(cluster, [anyOf(cluster)]),
  "leader vanished with a worker"(cluster) {
    const host = cluster.random.pick(cluster.assigned)?.process.host;
    return vanish(cluster, [leaderOf(cluster), cluster.living("worker").find(({ name }) => name === host)]);
  },
  "broken framed session": (cluster) => breakFramedSession(cluster, false),
  "half-open framed session": (cluster) => breakFramedSession(cluster, true),

  "damaged checkpoint"(cluster) {
    const { storage, store, random } = cluster;
    const job = random.pick(cluster.jobs.filter(({ id, has, final }) => id && has.largeState && !final));
    const stored = job && store.tree.node(znodes.commit(job.id))?.data;
    const { checkpoint, checkpointFiles = [] } = stored?.length ? records.commit.decode(stored) : {};
    const key = (checkpoint ?? checkpointFiles[0])?.key;
    const file = key?.startsWith(keys.work()) && storage.files.get(`${storageLocation}/${key}`);
    if (!file) return undefined;
    file.bytes[0] ^= 1;
    job.referee.noteLostState();
    crashContainers(cluster, false);
    return key;
  },

  "evicted Pod"({ kubernetes, random }) {
    const name = random.pick([...(kubernetes?.pods.keys() ?? [])]);
    kubernetes?.delete(name, [{ type: "DisruptionTarget", status: "True", reason: "EvictionByEvictionAPI" }]);
    return name;
  },
  "token rotation": rotateTokens,
};

/** These go on for `forMs`. */
export const lastingFaults: Record<string, Fault> = {
  "cluster crash"(cluster, forMs) {
    for (const { process } of cluster.living()) process.kill();
    cluster.store.goAway(forMs);
    return "all";
  },

  "frozen container": (cluster, forMs) =>
    freeze(cluster, [cluster.random.pick(cluster.assigned)?.process], forMs, true),
  "frozen worker": freezeOf("worker", { isExcuse: true }),
  "frozen machine": (cluster, forMs) =>
    freeze(cluster, cluster.processesOn(anyOf(cluster, "worker")?.name), forMs, true),
  "frozen sync-barrier": freezeOf("sync-barrier", { isExcuse: true }),
  "frozen resource-manager": freezeOf("resource-manager", { isExcuse: false }),
  "frozen application-master": freezeOf("application-master", { isExcuse: false }),

  "machine cut off"(cluster, forMs) {
    const host = anyOf(cluster)?.name;
    cluster.referee.excuse(forMs);
    cluster.network.cut((a, b) => a.host === host && b.host !== host, forMs);
    return host;
  },
  "cut link"({ network, random, referee }, forMs) {
    const socket = random.pick([...network.sockets]);
    if (!socket) return undefined;
    const [one, other] = [socket, socket.peer].map(({ process }) => process.main.name);
    referee.excuse(forMs);
    network.cut((a, b) => a.name === one && b.name === other, forMs);
    return `${one} and ${other}`;
  },
  "container cut off from the sync-barriers"({ assigned, network, random, referee }, forMs) {
    const victim = random.pick(assigned)?.process;
    if (!victim) return undefined;
    // It takes most of a lease to notice, and then the container is given another.
    referee.excuse(leaseMs + forMs);
    network.cut((a, b) => a === victim && b.host.startsWith("barrier"), leaseMs + forMs);
    return victim.name;
  },
  "containers cut off from each other"({ assigned, network, random, referee }, forMs) {
    const job = random.pick(assigned)?.job;
    if (!job) return undefined;
    const isOfJob = ({ name }: SimulatedProcess): boolean => name.startsWith(`${job.name}/`);
    network.cut((a, b) => isOfJob(a) && isOfJob(b), leaseMs + forMs);
    referee.noteDisturbance(leaseMs + forMs);
    referee.hasHeldUpSupersteps = true;
    // Each two leases for which a value cannot be pulled count as a crash.
    for (let leftMs = leaseMs + forMs; leftMs > 0; leftMs -= 2 * leaseMs) job.referee.noteInjectedCrash();
    return job.name;
  },
  "leader cut off from the store"(cluster, forMs) {
    const host = leaderOf(cluster)?.name;
    const cutMs = forMs + cluster.random.pick([0, 3 * leaseMs]);
    cluster.referee.noteDisturbance(cutMs);
    cluster.network.cut((a, b) => a.host === host && b.host.startsWith("barrier"), cutMs);
    return host;
  },
  "replaced leader among workers": replaceLeaderUnawares,
  "noisy network"({ network }, forMs) {
    network.makeNoise(forMs);
    return "all";
  },
  "store down"({ store }, forMs) {
    store.goAway(forMs);
    return "store";
  },
  "store hung"({ store }, forMs) {
    store.goAway(forMs, { hangs: true });
    return "store";
  },
  "late writes to the store"(cluster, forMs) {
    const { store, timeline, random, referee } = cluster;
    if (!cluster.assigned.some((container) => container.job.referee.hasLoaded(container))) return undefined;
    store.delaysWritesUntilMs = timeline.nowMs + leaseMs + forMs;
    referee.noteDisturbance(leaseMs + forMs + latestWriteMs);
    // One recovery after another gives each late write a newer one to be overtaken by.
    for (const afterMs of [0, leaseMs / 4, leaseMs / 2, (3 * leaseMs) / 4, leaseMs])
      timeline.after(afterMs + random.between(0, leaseMs / 8), () => {
        if (crashContainers(cluster, false)) referee.faults++;
      });
    return "store";
  },
  "store roll-back": (cluster, forMs) => loseWrites(cluster, cluster.random.between(10, 3_000), forMs),
  "emptied store": (cluster, forMs) => loseWrites(cluster, Infinity, cluster.random.pick([0, forMs])),

  "storage down": storageTrouble("refusing"),
  "storage hung": storageTrouble("hanging"),
  "flaky storage": storageTrouble("flaky"),
  "slow storage": storageTrouble("slow"),
  "failing launches": launchTrouble("failing"),
  "slow launches": launchTrouble("slow"),
  "stuck launches": launchTrouble("stuck"),

  "Kubernetes down"({ kubernetes, timeline }, forMs) {
    if (kubernetes) kubernetes.awayUntilMs = timeline.nowMs + forMs;
    return kubernetes && "API server";
  },
  "Kubernetes full"({ kubernetes, timeline }, forMs) {
    if (kubernetes) kubernetes.fullUntilMs = timeline.nowMs + forMs;
    return kubernetes && "all nodes";
  },
};

/** What users ask for. It excuses nothing. */
export const orders: Record<string, Fault> = {
  drain(cluster, forMs, client) {
    const worker = cluster.random.pick(cluster.living("worker").filter(({ size }) => !size.podOfJob));
    if (worker) client.drain(worker.name, forMs);
    return worker?.name;
  },
  cancel({ random, jobs }, _forMs, client) {
    const job = random.pick(jobs.filter(({ id, final }) => id && !final));
    if (job) client.cancel(job);
    return job?.name;
  },
};

export const faults = { ...suddenFaults, ...lastingFaults, ...orders };
