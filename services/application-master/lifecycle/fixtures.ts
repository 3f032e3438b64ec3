import { adoptJob, step } from "./lifecycle.js";

export const leaseMs = 2_000;
export const failure = (code, message) => ({ outcome: "failure", failure: { code: `FAILURE_CODE_${code}`, message } });
export const killed = { message: "was ended by SIGKILL", code: "FAILURE_CODE_CRASH", lastLogLines: [] };

/** One job's state machine among stand-ins that do as they are told. Containers go by their numbers: "1-x" is 1. */
export class Story {
  nowMs = 0;
  effects = [];
  /** By container, what the resource-manager says of it where that is not "granted on worker-a". */
  grants = {};
  /** By container, its latest report. */
  reports = {};
  private readonly job;

  constructor(spec = {}, stored?) {
    const defaults = {
      partitions: 4,
      containers: 2,
      minContainers: 0,
      threads: 1,
      memoryBytes: 0,
      timeoutMs: 0,
      superstepTimeoutMs: 0,
    };
    let nonces = 0;
    const options = {
      spec: { ...defaults, ...spec },
      submittedAtMs: 0,
      adoption: 2,
      recordedEpochs: 0,
      leaseMs,
      launchTimeoutMs: 15_000,
    };
    [this.job, this.effects] = adoptJob(
      { ...options, randomHex: () => String.fromCharCode(97 + (nonces++ % 26)) },
      stored,
    );
  }

  /** Returns the effects of this event alone. */
  hear(event) {
    const effects = step(this.job, event, this.nowMs);
    this.effects.push(...effects);
    return effects.flatMap((effect) => (effect.kind === "reconcile" ? this.hear(effect) : effect));
  }

  all(kind) {
    return this.effects.filter((effect) => effect.kind === kind);
  }

  get demand() {
    return this.all("demand").at(-1)?.demand;
  }

  get wanted() {
    return this.demand?.containers.map(({ containerId }) => containerId) ?? [];
  }

  get epoch() {
    return this.all("open-epoch").at(-1).epoch;
  }

  get placements() {
    return Object.fromEntries(
      this.epoch.placements.map(({ containerId, partitions }) => [parseInt(containerId), partitions]),
    );
  }

  get reason() {
    return this.all("status-report").at(-1).statusReport.reason;
  }

  get finalState() {
    return this.all("finish").at(-1)?.finalState;
  }

  get dismissed() {
    return this.all("dismiss").map(({ container }) => parseInt(container));
  }

  idOf(number) {
    const placed = this.all("open-epoch").flatMap(({ epoch }) =>
      epoch.placements.map(({ containerId }) => containerId),
    );
    return [...this.wanted, ...placed].find((id) => parseInt(id) === number);
  }

  /** The resource-manager answers the latest demand. */
  allocate(grants = {}, { reason = "", ids = this.wanted } = {}) {
    Object.assign(this.grants, grants);
    const containers = ids.map((containerId) => {
      const {
        exit = null,
        state = exit ? "EXITED" : "GRANTED",
        reclaimedFor = "",
        isPreempted,
      } = this.grants[parseInt(containerId)] ?? {};
      return { containerId, state: `GRANT_STATE_${state}`, worker: "worker-a", exit, reclaimedFor, isPreempted };
    });
    return this.hear({
      kind: "allocation",
      allocation: { containers, largest: { cores: 3, memoryBytes: 2 ** 33 }, reason },
    });
  }

  report(number, changes = {}) {
    const isFirst = !this.reports[number];
    const blank = { pid: 1, epochAdoption: 0, epochNumber: 0, epochId: "", partitions: [], progress: null, reason: "" };
    const report = (this.reports[number] = { ...blank, ...this.reports[number], ...changes });
    return this.hear({ kind: "report", container: this.idOf(number), report, isFirst });
  }

  status({ missing = [], disconnected = [], superstep = 0, ...rest } = {}) {
    const named = (numbers) => numbers.map((number) => this.idOf(number));
    const status = { superstep, waitedMs: 0, reached: superstep, barrierAddress: "barrier", ...rest };
    return this.hear({
      kind: "barrier-status",
      epochId: this.epoch.id,
      status: { ...status, missing: named(missing), disconnected: named(disconnected) },
    });
  }

  /** The container takes up the latest epoch. */
  join(number, changes = {}) {
    const { adoption: epochAdoption, number: epochNumber, id: epochId } = this.epoch;
    return this.report(number, {
      epochAdoption,
      epochNumber,
      epochId,
      partitions: this.placements[number],
      outcome: undefined,
      ...changes,
    });
  }

  /** What is asked for is granted and reports, and the epoch that follows opens and reaches `superstep`. */
  run(superstep = 0) {
    if (!this.demand) this.allocate();
    this.allocate();
    for (const number of this.wanted.map((id) => parseInt(id))) if (!this.grants[number]) this.report(number);
    this.status({ superstep: -1 });
    for (const number in this.placements) this.join(Number(number));
    this.status({ superstep });
    return this;
  }

  /** Time passes, in which only `alive` send heartbeats. */
  pass(ms, { alive = [], isStoreAway = false } = {}) {
    for (const untilMs = this.nowMs + ms; this.nowMs < untilMs;) {
      this.nowMs += 200;
      for (const number of alive) this.report(number);
      this.hear({ kind: "tick", unixMs: this.nowMs, isStoreAway });
    }
  }
}

/** What an earlier owner left in the store: one partition for each container, and the master in the first. */
export const storedEpoch = (number, containers) => ({
  adoption: 1,
  number,
  id: `${number}-stored`,
  master: `${containers[0]}-x`,
  barrierAddress: "barrier",
  placements: containers.map((container, partition) => ({ containerId: `${container}-x`, partitions: [partition] })),
});
