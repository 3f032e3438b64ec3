// Which faults strike in a seed, and when.
import { barrierService, resourceService, taskService } from "../../proto/schema.js";
import type { Client } from "./client.js";
import type { Cluster } from "./cluster.js";
import { faults, lastingFaults, orders } from "./faults.js";
import type { SeededRandom } from "./world/random.js";
import { leaseMs } from "./world/timeline.js";

/** How long a fault lies in wait for a delicate moment. */
const ambushMs = 3_000;

/** Kinds that undo each other's recoveries, and that chance alone would seldom bring together. */
const conspiracies = [
  ["container crash", "application-master crash", "store roll-back"],
  ["container crash", "application-master crash", "frozen container", "drain"],
  ["container crash", "leader vanished with a worker", "frozen worker", "store roll-back"],
  ["container crash", "frozen resource-manager", "frozen application-master"],
  ["drain", "resource-manager crash", "frozen application-master"],
  ["failing launches", "crash of all of a job's containers"],
  ["store down", "noisy network", "container crash"],
  ["store hung", "container crash", "frozen container", "sync-barrier crash"],
  ["emptied store", "frozen application-master", "frozen resource-manager", "container crash"],
  ["leader cut off from the store", "container crash", "cancel"],
  ["frozen resource-manager", "resource-manager crash", "flaky storage", "cancel"],
  ["late writes to the store", "container crash"],
  ["replaced leader among workers", "container crash"],
];

export const podFaults = ["evicted Pod", "Kubernetes down", "Kubernetes full"];

/**
 * Each seed draws on only a few kinds of fault, so that those meet each other often, and so that checks which other
 * kinds would excuse stay in force. The first kind goes round with the seeds, so that a short sweep has them all.
 */
export function drawFaultKinds(seed: number, random: SeededRandom): string[] {
  const all = Object.keys(faults);
  const first = all[seed % all.length];
  if (random.chance(0.3)) return [first, ...random.pick(conspiracies)];
  const anywhere = all.filter((kind) => !podFaults.includes(kind));
  return [first, ...Array.from({ length: random.between(0, 4) }, () => random.pick(anywhere))];
}

/** A fault that finds no victim tries again for a while. */
function strike(cluster: Cluster, client: Client, kind: string, triesLeft = 10): void {
  const { random, jobs, referee, transcript } = cluster;
  if (jobs.every(({ isDone }) => isDone)) return;
  const isMidJob = cluster.assigned.some(
    (container) => container.job.referee.hasLoaded(container) && !container.job.final,
  );
  const forMs = random.between(50, random.pick([1, 1, 2, 4]) * leaseMs);
  const victim = faults[kind](cluster, forMs, client);
  if (!victim && triesLeft > 0)
    cluster.timeline.after(ambushMs / 10, () => strike(cluster, client, kind, triesLeft - 1));
  if (!victim) return;
  referee.faults++;
  if (!(kind in orders)) referee.noteDisturbance(kind in lastingFaults ? forMs : 0);
  transcript.say?.("FAULT", `${kind}: ${victim} (${forMs} ms)`);
  if (isMidJob) transcript.reach(kind);
}

/** Calls `action` whenever a decision is on its way to those whom it concerns. */
function onDelicateMoment({ wiretap, storage }: Cluster, action: () => void): void {
  wiretap.on(resourceService.RegisterWorker, () => ({
    responseSent: ({ containers }) => containers.length > 0 && action(),
  }));
  wiretap.on(taskService.Attach, () => ({ responseSent: action, requestSent: ({ outcome }) => outcome && action() }));
  for (const method of [barrierService.OpenEpoch, barrierService.PutCommit, resourceService.FinishJob]) {
    wiretap.on(method, () => ({ requestSent: action }));
  }
  storage.writeListeners.push(
    (path) => /\/(resolved|verdict|cleared|result\.json|terms\/\d+|ledger\/\d+)$/.test(path) && action(),
  );
}

/** These faults last for as long as their job does, which must end all the same. */
export function planEndlessFaults(cluster: Cluster, client: Client): void {
  const { storage, wiretap, timeline, random } = cluster;
  storage.writeListeners.push((path) => {
    const job = cluster.jobWithId(/\/jobs\/([^/]+)\/verdict$/.exec(path)?.[1]);
    if (job?.temper !== "unpublishable") return;
    const affects = (_process: unknown, location: string): boolean => location === job.spec.output && !job.final;
    // Of several outages the first counts, and no milder one may let the output through.
    storage.outages.unshift({ kind: "refusing", untilMs: Infinity, affects });
    if (random.chance(0.4)) timeline.after(random.between(1, 2 * leaseMs), () => job.final || client.cancel(job));
  });
  wiretap.on(barrierService.Sync, (call) => {
    const container = cluster.assigned.find(({ process }) => process === call.client.main);
    if (container?.job.temper === "stranded") {
      container.job.referee.forfeit(container.id);
      call.client.deliver(0, () => call.loseServer("the connection was reset"));
    }
    return {};
  });
}

/**
 * Schedules a seed's faults, and returns a time by which all have begun. Half of them wait for a delicate moment,
 * since chance alone would seldom hit one.
 */
export function planFaults(cluster: Cluster, client: Client): number {
  const { random, timeline } = cluster;
  const kinds = cluster.kubernetes ? [...cluster.faultKinds, random.pick(podFaults)] : cluster.faultKinds;
  const waiting: { kind: string; untilMs: number }[] = [];
  onDelicateMoment(cluster, () => {
    if (waiting.length === 0 || random.chance(0.6)) return;
    const { kind, untilMs } = waiting.shift();
    if (timeline.nowMs < untilMs) timeline.after(random.between(0, 4), () => strike(cluster, client, kind));
  });
  let atMs = random.between(100, 1_200);
  const count = random.chance(0.06) ? 0 : random.between(1, 10);
  for (let index = 0; index < count; index++) {
    const kind = index % 4 === 1 ? kinds[0] : random.pick(kinds);
    atMs += random.between(0, random.pick([20, 300, 1_000, 2_500]));
    const ambush = { kind, untilMs: atMs + ambushMs };
    timeline.at(atMs, random.chance(0.5) ? () => waiting.push(ambush) : () => strike(cluster, client, kind));
  }
  return atMs + 2 * ambushMs;
}
