import { addEntry, emptyLedger } from "../../../cluster/command-ledger.js";
import { adoptJob, step } from "./command-groups.js";

export const leaseMs = 1_000;
const startedAtMs = 1_000_000;

/** A job's state machine, with a resource-manager and a storage that outlast its owners. Instances are named as "a-0". */
export class Story {
  nowMs = 0;
  job;
  entries = [];
  /** By container. */
  grants = new Map();
  /** By container, what its supervisor reports. */
  waits = new Map();
  effects = [];
  hasRoom = true;
  isStorageAway = false;
  private options;
  private write;
  private named = 0;

  constructor(groups, { toleratedFailures = 0, timeoutMs = 0 } = {}) {
    const defaults = { instances: 1, cores: 1, memoryBytes: 0, priority: 0 };
    const commands = {
      toleratedFailures,
      groups: Object.entries(groups).map(([name, group]) => ({ ...defaults, name, ...group })),
    };
    this.options = { spec: { commands, timeoutMs }, submittedAtMs: 0, leaseMs, randomHex: () => `n${++this.named}` };
    this.adopt();
  }

  /** A new owner takes over. A write that the old one had begun is lost. */
  adopt() {
    this.job = adoptJob(this.options);
    this.write = undefined;
    const ledger = emptyLedger();
    for (const entry of this.entries) addEntry(ledger, entry);
    for (const container of this.waits.keys()) this.report(container);
    this.handle({ kind: "ledger-read", ledger });
    this.handle({ kind: "resource-manager-connected" });
    this.allocate();
  }

  handle(event) {
    const effects = step(this.job, event, this.nowMs);
    this.effects.push(...effects);
    for (const effect of effects) {
      if (effect.kind === "store") this.write = effect;
      if (effect.kind === "barrier-opened") this.waits.set(effect.container, []);
      if (effect.kind !== "demand") continue;
      const before = this.grants;
      this.grants = new Map(
        effect.demand.containers.map(({ containerId }) => [
          containerId,
          before.get(containerId) ?? { containerId, state: "GRANT_STATE_WAITING", worker: "", reclaimedFor: "" },
        ]),
      );
      for (const container of this.waits.keys()) if (!this.grants.has(container)) this.waits.delete(container);
    }
    if (effects.some(({ kind }) => kind === "demand")) this.allocate();
    this.flush();
  }

  flush() {
    if (!this.write || this.isStorageAway) return;
    const { index, entry } = this.write;
    this.write = undefined;
    this.handle({ kind: "stored", entry: (this.entries[index] ??= { ...entry, atMs: startedAtMs + this.nowMs }) });
  }

  allocate() {
    const started = [...this.grants.values()].filter(({ state }) => this.hasRoom && state === "GRANT_STATE_WAITING");
    for (const grant of started) Object.assign(grant, { state: "GRANT_STATE_GRANTED", worker: "w" });
    const containers = structuredClone([...this.grants.values()]);
    this.handle({ kind: "allocation", allocation: { containers, reason: this.hasRoom ? "" : "No room." } });
    for (const { containerId } of started) this.report(containerId);
  }

  containerOf(instance) {
    return [...this.grants.keys()].find((id) => id.startsWith(`${instance}.`));
  }

  report(container, barriers = this.waits.get(container) ?? []) {
    this.waits.set(container, barriers);
    this.handle({ kind: "report", container, report: { pid: 7, barriers } });
  }

  arrive(instance, ...barriers) {
    this.report(this.containerOf(instance), barriers);
  }

  isWaiting(instance) {
    return this.waits.get(this.containerOf(instance)).length > 0;
  }

  change(instance, changes) {
    const container = this.containerOf(instance);
    Object.assign(this.grants.get(container), changes);
    this.waits.delete(container);
    this.handle({ kind: "detached", container });
    this.allocate();
  }

  exit(instance, code, message = "exited with status 3", lastLogLines = []) {
    this.change(instance, {
      state: "GRANT_STATE_EXITED",
      exit: { code: `FAILURE_CODE_${code}`, message, lastLogLines },
    });
  }

  lose(instance) {
    this.change(instance, { state: "GRANT_STATE_LOST" });
  }

  pass(ms) {
    this.handle({ kind: "tick", unixMs: (this.nowMs += ms) });
  }

  get statusReport() {
    this.pass(0);
    return this.effects.findLast(({ kind }) => kind === "status-report" || kind === "finish").statusReport;
  }

  get progress() {
    return this.statusReport.progress.commands;
  }

  get finalState() {
    return this.effects.findLast(({ kind }) => kind === "finish")?.finalState;
  }
}
