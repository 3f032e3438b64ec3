import { step } from "./scheduler.js";
import { Scheduler } from "./state.js";

export const options = {
  leaseMs: 1_000,
  overtakeMs: 4_000,
  reclaimMs: 3_000,
  restMs: 4_000,
  windowJobs: 16,
  startsToPromote: 20,
  promotionMs: 10_000,
};
export const GiB = 2 ** 30;

/** A scheduler, with workers that report when time passes. It keeps only what the scheduler has told others. */
export class Cluster {
  nowMs = 0;
  scheduler;
  /** By worker, its next report. */
  workers = new Map();
  plans = new Map();
  allocations = new Map();
  demands = new Map();
  /** By job, its team, and by team, the most cores that it has had after any event. */
  teams = new Map();
  mostCores = new Map();
  effects = [];
  private named = 0;

  /** The demands of jobs in the backlog. An application-master sends one only once its job has left that. */
  private unsent = new Map();

  constructor(knownWorkers = [], changedOptions = {}) {
    this.scheduler = new Scheduler({ ...options, ...changedOptions }, knownWorkers, 0);
  }

  handle(event) {
    const activated = [];
    for (const effect of step(this.scheduler, [event], this.nowMs)) {
      this.effects.push(effect);
      if (effect.kind === "plan") this.plans.set(effect.worker, effect.containers);
      if (effect.kind === "worker-lost") this.plans.delete(effect.worker);
      if (effect.kind === "allocation") this.allocations.set(effect.jobId, effect.allocation);
      if (effect.kind === "activated") activated.push(effect.jobId);
    }
    for (const { name, usedCores } of this.scheduler.teams.values()) {
      if (usedCores > 0) this.mostCores.set(name, Math.max(this.coresOf(name), this.mostCores.get(name) ?? 0));
    }
    for (const jobId of activated) if (this.unsent.has(jobId)) this.demand(jobId, this.unsent.get(jobId));
  }

  /** By team, its guarantee and its ceiling. */
  setQuotas(quotas) {
    const entries = Object.entries(quotas).map(([name, [cores, maxCores = Infinity]]) => [name, { cores, maxCores }]);
    this.handle({ kind: "quotas", quotas: new Map(entries) });
  }

  /** The cores that are granted to a team, by the workers' plans. */
  coresOf(team) {
    const own = [...this.plans.values()].flat().filter(({ jobId }) => this.teams.get(jobId) === team);
    return own.reduce((sum, { resources }) => sum + resources.cores, 0);
  }

  addWorker(name, cores, { memoryBytes = 8 * GiB, containers = [] } = {}) {
    const capacity = { cores, memoryBytes };
    this.workers.set(name, { name, startedAtMs: this.nowMs, capacity, stoppingJobs: [], isDraining: false });
    this.handle({ kind: "worker-report", report: { ...this.workers.get(name), containers }, isFirst: true });
  }

  report(name, changes = {}) {
    const report = { ...this.workers.get(name), containers: this.plans.get(name) ?? [], ...changes };
    this.handle({ kind: "worker-report", report, isFirst: false });
  }

  pass(ms) {
    for (const untilMs = this.nowMs + ms; this.nowMs < untilMs;) {
      this.nowMs += 250;
      for (const name of this.workers.keys()) this.report(name);
      this.handle({ kind: "tick", gapMs: 250 });
    }
  }

  accept(jobId, { priority = 0, team = "", shape = [], podTemplate = "" } = {}) {
    this.teams.set(jobId, team);
    this.handle({ kind: "job-accepted", jobId, team, priority, submittedAtMs: ++this.named, shape, podTemplate });
  }

  submit(jobId, count, { minimum = count, cores = 1, memoryBytes = 0, ...rest } = {}) {
    this.accept(jobId, { ...rest, shape: [{ count: minimum, resources: { cores, memoryBytes } }] });
    const containers = Array.from({ length: count }, () => this.request({ cores, memoryBytes }));
    this.demand(jobId, { minimum, containers });
  }

  /** A job that needs all of its containers, which have these numbers of cores. */
  submitRigid(jobId, sizes, priority = 0, team = "") {
    const containers = sizes.map((cores) => this.request({ cores, memoryBytes: 0 }));
    this.accept(jobId, { priority, team, shape: containers.map(({ resources }) => ({ count: 1, resources })) });
    this.demand(jobId, { minimum: sizes.length, isRigid: true, containers });
  }

  demand(jobId, demand) {
    if (this.scheduler.backlog.has(jobId)) return void this.unsent.set(jobId, demand);
    this.unsent.delete(jobId);
    this.demands.set(jobId, demand);
    this.handle({ kind: "demand", jobId, demand });
  }

  /** As an application-master does: asks for another in place of each that has ended or is reclaimed. */
  replace(jobId) {
    const { containers, ...settings } = this.demands.get(jobId);
    const kept = [...this.inState(jobId, "GRANTED"), ...this.inState(jobId, "WAITING")].filter(
      (each) => !each.reclaimedFor,
    );
    const staying = containers.filter(({ containerId }) => kept.some((each) => each.containerId === containerId));
    const fresh = containers.filter((each) => !staying.includes(each)).map(({ resources }) => this.request(resources));
    if (fresh.length > 0) this.demand(jobId, { ...settings, containers: [...staying, ...fresh] });
  }

  /** Time passes, and every job asks again for what it has lost or must give back. */
  live(ms) {
    for (let passed = 0; passed < ms; passed += 250) {
      for (const jobId of this.demands.keys()) this.replace(jobId);
      this.pass(250);
    }
  }

  /** A worker falls silent until its lease has ended. */
  lose(worker) {
    this.workers.delete(worker);
    this.pass(options.leaseMs + 250);
  }

  end(jobId) {
    this.unsent.delete(jobId);
    this.demands.delete(jobId);
    this.allocations.delete(jobId);
    this.handle({ kind: "job-ended", jobId });
  }

  /** Ends every container in the worker's plan. */
  exitAll(name, code) {
    const exit = { message: "could not start: the disk is full", code, lastLogLines: [] };
    this.report(name, { containers: this.plans.get(name).map((each) => ({ ...each, exit })) });
  }

  inState(jobId, state) {
    return (this.allocations.get(jobId)?.containers ?? []).filter((each) => each.state === `GRANT_STATE_${state}`);
  }

  workersOf(jobId) {
    return this.inState(jobId, "GRANTED").map(({ worker }) => worker);
  }

  reclaimed(jobId) {
    return this.inState(jobId, "GRANTED").flatMap(({ reclaimedFor }) => reclaimedFor || []);
  }

  reason(jobId) {
    return this.allocations.get(jobId).reason;
  }

  private request(resources) {
    return { containerId: `c${++this.named}`, resources, wasGranted: false };
  }
}

export function clusterOf(cores, quotas = {}, changedOptions = {}) {
  const cluster = new Cluster([], changedOptions);
  cluster.setQuotas(quotas);
  for (const name in cores) cluster.addWorker(name, cores[name]);
  return cluster;
}
