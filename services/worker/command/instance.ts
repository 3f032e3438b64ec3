// The worker's side of one instance of a command group: it lays out the instance's folder, watches the supervisor that
// runs the command, and in the end stores the files that the command has made.
import { delimiter } from "node:path";
import type { Clock } from "../../../base/clock.js";
import { LockstepError, messageOf } from "../../../base/errors.js";
import { retry, type Timers } from "../../../base/retry.js";
import { someOf } from "../../../base/wording.js";
import { barrierSocketVariable, groupAndIndexOf, instanceOf } from "../../../cluster/command-groups.js";
import { failureTable, heartbeatMs, launchTimeoutMs, storageRetry } from "../../../cluster/failure-table.js";
import { defaultTimeZone, isOffsetRule } from "../../../cluster/job-environment.js";
import type { Submission } from "../../../cluster/records.js";
import { keys } from "../../../cluster/storage-layout.js";
import type { Traceparent } from "../../../cluster/telemetry/spans.js";
import type { CommandAssignment, ContainerMessage, LogLine } from "../../../container/assignment.js";
import { formatListing, mapFiles, writeListed } from "../../../io/output/listing.js";
import type { CommandGroup, Exit, Failure, JobSpec } from "../../../proto/generated/index.js";
import { baseEnv, ContainerProcess, jobEnv } from "../container-process.js";
import type { LogStoreOptions } from "../logs.js";
import type { InstanceFolder, JobFolder, Machine, MadeFiles, ReadUpload } from "../machine.js";

/** The worker's view of a supervisor. If that dies or freezes, its command is ended from here. */
class SupervisorProcess extends ContainerProcess {
  /** Counted in the worker's own ticks, so that a worker that was frozen itself blames nobody. */
  private silentMs = 0;
  private hasShownLife = false;

  constructor(
    machine: Machine,
    private readonly clock: Clock,
    private readonly leaseMs: number,
    private readonly stopGraceMs: number,
  ) {
    // The supervisor is Lockstep's own program, so its death is not the command's failure.
    const deathCodes = { starting: "FAILURE_CODE_LAUNCH_FAILED", ready: "FAILURE_CODE_LOST" } as const;
    super(machine, { program: "supervisor", env: baseEnv(machine), deathCodes });
    const running = new AbortController();
    void this.ended.then(() => running.abort());
    clock.every(heartbeatMs(leaseMs), running.signal, () => {
      this.silentMs += heartbeatMs(leaseMs);
      if (this.silentMs <= (this.hasShownLife ? leaseMs : launchTimeoutMs(leaseMs))) return;
      const code = this.hasShownLife ? "FAILURE_CODE_LOST" : "FAILURE_CODE_LAUNCH_FAILED";
      this.kill({ code, message: "was silent for too long" });
    });
  }

  /** Lets the supervisor stop the command, and kills both if that takes a lease longer than it may. */
  override stop(failure: Failure): void {
    if (this.pid === undefined) return;
    this.failure ??= failure;
    this.handle.terminate();
    const cancelKill = this.clock.after(this.stopGraceMs + this.leaseMs, () => this.kill(failure));
    void this.ended.then(cancelKill);
  }

  protected override receive(message: ContainerMessage): void {
    if (message.kind !== "alive") return super.receive(message);
    this.hasShownLife = true;
    this.silentMs = 0;
  }
}

/**
 * Node brings its own time zone data. Other programs read the machine's, and silently take a zone that is missing there
 * for UTC. A job that sets TZ itself is not checked.
 */
function commandEnv(machine: Machine, spec: JobSpec, group: CommandGroup): NodeJS.ProcessEnv {
  const env = [...spec.env, ...group.env];
  const { timeZone } = spec;
  const setsZone = env.some(({ name }) => name === "TZ") || spec.secrets.includes("TZ");
  const needsData = !setsZone && timeZone !== "" && timeZone !== defaultTimeZone && !isOffsetRule(timeZone);
  if (needsData && !machine.hasTimeZoneData(timeZone)) {
    throw new LockstepError(
      "invalid",
      `the worker has no data for the job's time zone, ${timeZone}. Install tzdata on every worker, or pass --env TZ=UTC`,
    );
  }
  return jobEnv(machine, { ...spec, env });
}

interface InstanceOptions {
  readonly world: Timers;
  readonly machine: Machine;
  readonly leaseMs: number;
  readonly submission: Submission;
  readonly folder: JobFolder;
  readonly readUpload: ReadUpload;
  readonly containerId: string;
  /** The container's own span. */
  readonly span: Traceparent;
}

export interface Instance {
  readonly supervisor: ContainerProcess;
  readonly command: CommandAssignment;
  readonly folder: InstanceFolder;
  /** How many instances the whole job has. */
  readonly instancesInJob: number;
}

/** Lays out an instance's folder and starts its supervisor. Resolves with undefined if `signal` aborts first. */
export async function startInstance(options: InstanceOptions, signal: AbortSignal): Promise<Instance | undefined> {
  const { world, machine, leaseMs, submission, containerId, span } = options;
  const { groups, stopGraceMs } = submission.spec.commands!;
  const { group: name, index } = groupAndIndexOf(instanceOf(containerId));
  const group = groups.find((each) => each.name === name)!;
  const env = commandEnv(machine, submission.spec, group);

  const folder = await options.folder.makeInstanceFolder(group.files, options.readUpload, signal);
  const command: CommandAssignment = {
    words: group.command,
    workFolder: folder.workFolder,
    socket: folder.socket,
    stopGraceMs: stopGraceMs!,
    env: {
      ...env,
      PATH: [folder.binFolder, env.PATH ?? "/usr/local/bin:/usr/bin:/bin"].join(delimiter),
      LOCKSTEP_JOB_ID: submission.jobId,
      LOCKSTEP_GROUP: name,
      LOCKSTEP_INDEX: String(index),
      LOCKSTEP_GROUP_SIZE: String(group.instances),
      TRACEPARENT: span,
      [barrierSocketVariable]: folder.socket,
    },
  };
  let supervisor: SupervisorProcess | undefined;
  try {
    if (signal.aborted) return undefined;
    supervisor = new SupervisorProcess(machine, world.clock, leaseMs, command.stopGraceMs);
    return { supervisor, command, folder, instancesInJob: groups.reduce((sum, each) => sum + each.instances, 0) };
  } finally {
    if (!supervisor) void folder.remove();
  }
}

interface KeepFilesOptions extends Pick<LogStoreOptions, "world" | "storage" | "jobId" | "containerId"> {
  readonly leaseMs: number;
  /** Adds a line to the job's log. */
  readonly onLine: (line: LogLine) => void;
}

const quoted = (names: readonly string[]): string => someOf(names.map((name) => JSON.stringify(name.slice(0, 200))));

/** An instance that was stopped runs again in a new folder, unless it is the job's end that has stopped it. */
async function isLastRun({ world, storage, jobId, leaseMs }: KeepFilesOptions, { code }: Failure): Promise<boolean> {
  if (code === "FAILURE_CODE_UNSPECIFIED" || failureTable[code].owner === "job") return true;
  return retry(world, () => storage.has(keys.verdict(jobId)), storageRetry(leaseMs)).catch(() => false);
}

/** Stores the files under the container's name, and their listing last. */
async function storeFiles(options: KeepFilesOptions, kept: MadeFiles["kept"]): Promise<void> {
  const { world, storage, jobId, containerId, leaseMs, onLine } = options;
  const folder = keys.instanceFiles(jobId, containerId);
  async function attempt(): Promise<void> {
    const files = await mapFiles(kept, ({ name, read }) => writeListed(storage, folder, name, read()));
    await storage.write(keys.instanceListing(jobId, containerId), formatListing({ files }));
  }
  let hasWarned = false;
  function warnOnce(reason: string | undefined): void {
    if (reason && !hasWarned) onLine({ level: "warn", message: reason });
    hasWarned = true;
  }
  await retry(world, attempt, storageRetry(leaseMs, warnOnce));
}

/**
 * Stores the files of an instance whose supervisor has ended with `failure`, unless the instance will run again, and
 * removes its folder. An instance that loses a file has failed, so that no loss passes unseen.
 */
export async function keepFiles(
  options: KeepFilesOptions,
  { folder, instancesInJob }: Instance,
  failure: Failure,
): Promise<Omit<Exit, "lastLogLines">> {
  const { code, message } = failure;
  const failedBy = (losses: readonly string[]): Failure => ({
    code: code === "FAILURE_CODE_UNSPECIFIED" ? "FAILURE_CODE_CRASH" : code,
    message: `${message}, but ${losses.join(", and ")}`,
  });
  try {
    if (!(await isLastRun(options, failure))) return failure;
    const { kept, lost, links } = await folder.findMadeFiles(instancesInJob);
    if (links.length > 0) {
      const warning = `Links that lead to no file in the working folder are not kept: ${quoted(links)}.`;
      options.onLine({ level: "warn", message: warning });
    }
    const hasFiles = kept.length > 0;
    if (hasFiles) await storeFiles(options, kept);
    const losses = [...lost].map(([why, names]) => `${quoted(names)} could not be kept: ${why}`);
    return { ...(losses.length === 0 ? failure : failedBy(losses)), hasFiles };
  } catch (error) {
    return { ...failedBy([`its files could not be kept: ${messageOf(error).replace(/\.$/, "")}`]), hasFiles: false };
  } finally {
    void folder.remove();
  }
}
