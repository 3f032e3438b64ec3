// The state machine of a job of command groups. It gives each instance a container, runs an instance again when its
// container is lost, and opens a named barrier once all instances wait at it. What must never be undone, the end of an
// instance and the opening of a barrier, goes into the job's ledger before anything follows from it.
import { limits } from "../../../base/limits.js";
import { formatDuration, formatSize } from "../../../base/quantities.js";
import { counted, someOf } from "../../../base/wording.js";
import { containerIdFor, groupAndIndexOf, instanceName, instanceOf } from "../../../cluster/command-groups.js";
import { addEntry, failuresIn } from "../../../cluster/command-ledger.js";
import {
  extendStreak,
  failureTable,
  isExhausted,
  jobErrorCodes,
  lossAdvice,
  retryLimits,
} from "../../../cluster/failure-table.js";
import type { Demand, Exit, Grant, LedgerEntry } from "../../../proto/generated/index.js";
import {
  Allocation,
  applyGrant,
  describeLogLines,
  dismissUnwanted,
  finish,
  isGranted,
  isOverdue,
  isSuspect,
  lostWithWorker,
  newContainer,
  requestFor,
  type JobSettings,
} from "../allocation.js";
import {
  arrivalsOf,
  describeInstances,
  failJob,
  instancesOf,
  statusReportOf,
  waitReasonOf,
  type CommandJob,
  type Effect,
  type Event,
  type Instance,
} from "./state.js";

export function adoptJob(settings: JobSettings): CommandJob {
  const instances = new Map<string, Instance>();
  for (const group of settings.spec.commands!.groups.toSorted((a, b) => b.priority - a.priority)) {
    for (let index = 0; index < group.instances; index++) {
      const name = instanceName(group.name, index);
      instances.set(name, { name, group, streaks: new Map() });
    }
  }
  return {
    settings,
    allocation: new Allocation(),
    instances,
    reports: new Map(),
    unstored: { openedBarriers: new Set(), interrupted: new Map() },
    isStoring: false,
    storageNotReadyReason: "",
    isRestored: false,
  };
}

export function step(job: CommandJob, event: Event, nowMs: number): Effect[] {
  if (event.kind === "storage-not-ready") job.storageNotReadyReason = event.cause;
  // Storing the end may take long, so the job goes on saying what it waits for.
  if (job.finalState)
    return event.kind === "tick" ? [{ kind: "status-report", statusReport: statusReportOf(job) }] : [];

  const effects = apply(job, event, nowMs);
  if (job.ledger) checkLedger(job);
  if (job.isRestored) openBarriers(job, nowMs);
  if (job.finalState) return [...effects, finish(job.finalState, statusReportOf(job))];
  if (job.isRestored) {
    askForContainers(job);
    effects.push(...storeNextEntry(job));
  }
  // Every instance reports at every barrier, so the resource-manager hears what reports have changed at the next tick.
  if (event.kind === "report" || event.kind === "detached") return effects;
  return [...effects, ...job.allocation.update(job.isRestored ? demandOf(job) : undefined, statusReportOf(job))];
}

function apply(job: CommandJob, event: Event, nowMs: number): Effect[] {
  switch (event.kind) {
    case "ledger-read":
      job.ledger = event.ledger;
      job.storageNotReadyReason = "";
      for (const instance of event.ledger.ends.keys()) job.instances.delete(instance);
      return job.allocation.latest ? restore(job, nowMs) : answerAllReports(job);
    case "ledger-unreadable":
      failJob(
        job,
        "JOB_ERROR_CODE_STORAGE_ERROR",
        `The record of which instances have finished cannot be read. ${event.cause}`,
      );
      return [];
    case "stored":
      return noteStored(job, event.entry);
    case "storage-not-ready":
      return [];
    case "resource-manager-connected":
      job.allocation.note(event, nowMs);
      // The last leader may have granted a container without the job hearing of it, so each is asked for under a new name.
      for (const instance of job.instances.values()) if (!isGranted(instance.container)) instance.container = undefined;
      return [];
    case "resource-manager-away":
      job.allocation.note(event, nowMs);
      // An answer that has not been acted on yet is out of date by the time of the next one.
      if (!job.isRestored) job.allocation.latest = undefined;
      return [];
    case "allocation":
      job.allocation.note(event, nowMs);
      if (job.isRestored) return event.allocation.containers.flatMap((grant) => noteGrant(job, grant, nowMs));
      return job.ledger ? restore(job, nowMs) : [];
    case "report":
      job.reports.set(event.container, event.report);
      return answerReport(job, event.container);
    case "detached":
      job.reports.delete(event.container);
      return [];
    case "tick":
      checkJobTimeout(job, event.unixMs);
      return [];
  }
}

/** Takes over the containers of an earlier owner, once both the ledger and the resource-manager's answer are there. */
function restore(job: CommandJob, nowMs: number): Effect[] {
  const grants = job.allocation.latest!.containers;
  for (const { containerId: id } of grants) {
    const instance = job.instances.get(instanceOf(id));
    if (instance && !job.ledger!.interrupted.has(id))
      instance.container ??= newContainer(id, job.reports.has(id) ? "granted" : "waiting");
  }
  job.isRestored = true;
  return [...grants.flatMap((grant) => noteGrant(job, grant, nowMs)), ...answerAllReports(job)];
}

// Containers

/** The instance that a container runs, unless the job has gone on without that container. */
function instanceIn(job: CommandJob, container: string): Instance | undefined {
  const instance = job.instances.get(instanceOf(container));
  return instance?.container?.id === container ? instance : undefined;
}

/** The subject of a sentence about an instance. */
const subjectOf = ({ name, container }: Instance): string =>
  container?.worker ? `Instance ${name} on ${container.worker}` : `Instance ${name}`;

function askForContainers(job: CommandJob): void {
  for (const instance of job.instances.values())
    instance.container ??= newContainer(containerIdFor(instance.name, job.settings.randomHex(4)), "asked");
}

function demandOf(job: CommandJob): Demand {
  const instances = [...job.instances.values()];
  return {
    minimum: instances.length,
    isRigid: true,
    isSuspect: instances.some(({ streaks }) => isSuspect(streaks)),
    containers: instances.map(({ container, group: { cores, memoryBytes } }) =>
      requestFor(container!, { cores, memoryBytes }),
    ),
  };
}

function noteGrant(job: CommandJob, grant: Grant, nowMs: number): Effect[] {
  const instance = instanceIn(job, grant.containerId);
  if (!instance || instance.end) return [];
  applyGrant(instance.container!, grant);
  if (grant.state === "GRANT_STATE_EXITED") return noteExit(job, instance, grant.exit!, nowMs);
  if (grant.reclaimedFor !== "")
    return runAgain(job, instance, `was ${grant.isPreempted ? "preempted" : "stopped"} for ${grant.reclaimedFor}`);
  return grant.state === "GRANT_STATE_LOST" ? noteExit(job, instance, lostWithWorker, nowMs) : [];
}

/** A command's own failure ends its instance. After any other, it runs again for as long as the failure table allows. */
function noteExit(job: CommandJob, instance: Instance, exit: Exit, nowMs: number): Effect[] {
  const { message, code, lastLogLines, hasFiles } = exit;
  const { name, group, streaks } = instance;
  const { owner, limit } = failureTable[code];
  const subject = subjectOf(instance);
  const errorCode = jobErrorCodes[code];
  if (code === "FAILURE_CODE_UNSPECIFIED") instance.end = { instance: name, failure: "", lastLogLines: [] };
  else if (limit === retryLimits.none) failJob(job, errorCode, `${subject} ${message}.`);
  else if (owner === "job") {
    const aboutLimit =
      group.memoryBytes > 0
        ? ` Its memory limit was ${formatSize(group.memoryBytes)}.`
        : " Reserve what it needs with the group's memory.";
    const memory = code === "FAILURE_CODE_OUT_OF_MEMORY" ? aboutLimit : "";
    instance.end = { instance: name, failure: `${subject} ${message}.${memory}`, lastLogLines };
    if (code === "FAILURE_CODE_OUT_OF_MEMORY") instance.end.errorCode = errorCode;
  } else {
    if (limit) streaks.set(limit, extendStreak(streaks.get(limit), nowMs));
    if (!limit || !isExhausted(streaks.get(limit)!, limit, job.settings.leaseMs, nowMs))
      return runAgain(job, instance, `lost its container, which ${message}`);
    const advice = code === "FAILURE_CODE_LOST" ? ` ${lossAdvice("the group's memory")}` : "";
    const lost = `${subject} lost its container ${streaks.get(limit)!.count} times in a row.`;
    instance.end = { instance: name, failure: `${lost} The last one ${message}.${advice}`, lastLogLines, errorCode };
  }
  if (instance.end && hasFiles) instance.end.filesContainer = instance.container!.id;
  return [];
}

/** Drops an instance's container, so that it asks for another. `cause` completes a sentence about the instance. */
function runAgain(job: CommandJob, instance: Instance, cause: string): Effect[] {
  const sentence = `${subjectOf(instance)} ${cause}.`;
  const { id } = instance.container!;
  job.unstored.interrupted.set(id, sentence);
  instance.container = undefined;
  return [
    dismissUnwanted(id),
    { kind: "interrupted", instance: instance.name, message: `${sentence} It will run again.` },
  ];
}

// Barriers

/** A container passes a barrier that the ledger shows as open, even while the resource-manager is away. */
function answerReport(job: CommandJob, container: string): Effect[] {
  if (job.isRestored) {
    const instance = instanceIn(job, container);
    if (!instance) return [dismissUnwanted(container)];
    instance.container!.grant = "granted";
  }
  return job.ledger ? announceOpened(job, container, job.ledger.openedBarriers) : [];
}

const answerAllReports = (job: CommandJob): Effect[] =>
  [...job.reports.keys()].flatMap((container) => answerReport(job, container));

/** Tells a container of those of the `opened` barriers at which it waits. */
function announceOpened(job: CommandJob, container: string, opened: ReadonlySet<string>): Effect[] {
  const barriers = job.reports.get(container)?.barriers.filter((barrier) => opened.has(barrier)) ?? [];
  return barriers.map((barrier) => ({ kind: "barrier-opened", container, barrier }));
}

/** Opens each barrier that all instances have reached, and fails the job at one that they never can. */
function openBarriers(job: CommandJob, nowMs: number): void {
  const { ledger, unstored, instances } = job;
  for (const [barrier, arrived] of arrivalsOf(job)) {
    if (ledger!.ends.size > 0) return failAtBarrier(job, barrier);
    if (arrived.size < instances.size) continue;
    if (ledger!.openedBarriers.size + unstored.openedBarriers.size >= limits.barriers)
      return failJob(
        job,
        "JOB_ERROR_CODE_JOB_ERROR",
        `A job may have at most ${limits.barriers} barriers, and "${barrier}" is one more.`,
      );
    unstored.openedBarriers.add(barrier);
  }
  checkDeadlock(job, nowMs);
}

function failAtBarrier(job: CommandJob, barrier: string): void {
  const ends = [...job.ledger!.ends.values()];
  const gone = describeInstances(ends.map(({ instance }) => ({ name: instance })));
  const failed = ends.find(({ failure }) => failure !== "");
  const cause = failed?.failure ?? "Every instance of every group must reach it.";
  failJob(
    job,
    failed?.errorCode ?? "JOB_ERROR_CODE_COMMAND_FAILED",
    `The barrier "${barrier}" can never open: ${gone} ended without waiting for it. ${cause}`,
  );
}

/** Instances that wait at different barriers get a lease's time, in which one may give up or reach another too. */
function checkDeadlock(job: CommandJob, nowMs: number): void {
  const arrivals = arrivalsOf(job);
  const waiting = new Set([...arrivals.values()].flatMap((arrived) => [...arrived]));
  const isStuck = waiting.size > 0 && waiting.size === job.instances.size && job.unstored.openedBarriers.size === 0;
  job.deadlockedSinceMs = isStuck ? (job.deadlockedSinceMs ?? nowMs) : undefined;
  if (nowMs - (job.deadlockedSinceMs ?? nowMs) < job.settings.leaseMs) return;
  const places = Array.from(arrivals, ([barrier, arrived]) => `${describeInstances([...arrived])} at "${barrier}"`);
  failJob(
    job,
    "JOB_ERROR_CODE_COMMAND_FAILED",
    `No barrier can open, as the instances wait at different ones: ${someOf(places)}.`,
  );
}

// The ledger and the job's end

/** One entry is on its way to storage at a time, and the next takes all that has happened meanwhile. */
function storeNextEntry(job: CommandJob): Effect[] {
  if (job.isStoring) return [];
  const index = job.ledger!.length;
  const instances = [...job.instances.values()];
  const ends = instances.flatMap(({ end }) => end ?? []);
  const openedBarriers = [...job.unstored.openedBarriers];
  const interrupted = [...job.unstored.interrupted.keys()];
  const causes = [...job.unstored.interrupted.values()];
  const restarted = instances
    .filter(({ name, container }) => isGranted(container) && job.ledger!.restarts.get(name)?.isWaiting)
    .map(({ name }) => name);
  const isStarting = index === 0 && instances.some(({ container }) => isGranted(container));
  if (!isStarting && ends.length + openedBarriers.length + interrupted.length + restarted.length === 0) return [];
  job.isStoring = true;
  return [{ kind: "store", index, entry: { formatVersion: 0, ends, openedBarriers, interrupted, causes, restarted } }];
}

function noteStored(job: CommandJob, entry: LedgerEntry): Effect[] {
  const { unstored, instances, reports } = job;
  addEntry(job.ledger!, entry);
  job.isStoring = false;
  job.storageNotReadyReason = "";
  for (const { instance } of entry.ends) instances.delete(instance);
  for (const barrier of entry.openedBarriers) unstored.openedBarriers.delete(barrier);
  for (const container of entry.interrupted) unstored.interrupted.delete(container);
  const opened = new Set(entry.openedBarriers);
  if (opened.size > 0) for (const { streaks } of instances.values()) streaks.clear();
  return [...reports.keys()].flatMap((container) => announceOpened(job, container, opened));
}

/** Ends the job once its ledger has more failures than it tolerates, or the end of every instance. */
function checkLedger(job: CommandJob): void {
  const ledger = job.ledger!;
  const { toleratedFailures } = job.settings.spec.commands!;
  const failures = failuresIn(ledger);
  const fatal = failures[toleratedFailures];
  if (fatal) {
    const count = `${counted(failures.length, "instance")} failed, and toleratedFailures is ${toleratedFailures}.`;
    return failJob(
      job,
      fatal.errorCode ?? "JOB_ERROR_CODE_COMMAND_FAILED",
      `${count} ${fatal.failure}${describeLogLines(fatal.lastLogLines)}`,
    );
  }
  if (job.instances.size > 0) return;
  const failed = failures.map(({ instance, failure }) => ({ ...groupAndIndexOf(instance), error: failure }));
  const result = { instances: ledger.ends.size, succeeded: ledger.ends.size - failed.length, failed };
  job.finalState ??= { state: "JOB_STATE_SUCCEEDED", result };
}

function checkJobTimeout(job: CommandJob, unixMs: number): void {
  // An owner that has not yet heard what the last one left cannot tell whether the job has finished.
  if (!job.isRestored || !isOverdue(job.settings, unixMs)) return;
  const unfinished = instancesOf(job, ({ end }) => !end);
  if (unfinished.length === 0) return;
  const timeout = formatDuration(job.settings.spec.timeoutMs);
  const passed = `The job passed its ${timeout} deadline with ${describeInstances(unfinished)} unfinished.`;
  failJob(
    job,
    "JOB_ERROR_CODE_TIMEOUT",
    [passed, waitReasonOf(job), "Raise its timeout if this is expected."].filter(Boolean).join(" "),
  );
}
