// A worker's machine: its folders, and the processes that it starts. Each of those runs the real container or the real
// supervisor of a command, as container-programs.ts puts them together.
import type { ContainerMessage, WorkerMessage } from "../../../container/assignment.js";
import type { Machine, ProcessExit, ProcessListener, Program } from "../../../services/worker/machine.js";
import type { Cluster } from "../cluster.js";
import type { Job } from "../jobs/job.js";
import { startContainer, startSupervisor, type RunningProgram } from "./container-programs.js";
import { SimulatedProcess } from "./process.js";
import { leaseMs } from "./timeline.js";

/** A launch fails before its process is ready, takes long, or never ends. */
export type LaunchTrouble = "failing" | "slow" | "stuck";

export const secret = { name: "API_KEY", value: "a-secret-of-the-worker" };

/** A process that a worker has started. */
export class Container {
  readonly process: SimulatedProcess;
  readonly pid: number;
  /** These two are set once the process has its assignment. */
  job: Job | undefined;
  id: string | undefined;
  /** The job whose assignment the worker has sent it, which may never arrive. */
  meantFor: Job | undefined;
  residentBytes = 2 ** 20;
  program: RunningProgram | undefined;
  private exit: ProcessExit = { kind: "signalled", signal: "SIGKILL" };

  constructor(
    readonly cluster: Cluster,
    readonly machine: SimulatedMachine,
    readonly env: NodeJS.ProcessEnv,
    private readonly listener: ProcessListener,
  ) {
    const { worker } = machine;
    this.pid = cluster.nextPid++;
    this.process = new SimulatedProcess(cluster.timeline, `${worker.name}:${this.pid}`, worker.host);
    cluster.containers.add(this);
    const forgetWorker = worker.onEnd(() => this.process.deliver(1, () => this.process.kill()));
    this.process.onEnd(() => {
      forgetWorker();
      cluster.containers.delete(this);
      if (this.job) cluster.transcript.say?.(this.process.name, "is gone");
      worker.deliver(2, () => listener.exited(this.exit));
    });
  }

  receive(message: WorkerMessage): void {
    const { assignment } = message;
    if (assignment) {
      this.job = this.cluster.jobWithId(assignment.submission.jobId);
      this.id = assignment.containerId;
      this.process.name = `${this.job.name}/${this.id}`;
      this.cluster.transcript.say?.(this.process.name, `starts on ${this.process.host}`);
      this.job.referee.checkLaunch(this);
    }
    this.program.receive(message);
  }

  tellWorker(message: ContainerMessage): void {
    if (this.process.isAlive) this.machine.worker.deliver(1, () => this.listener.received(message));
  }

  print(text: string): void {
    if (this.process.isAlive) this.machine.worker.deliver(1, () => this.listener.printed("stdout", text));
  }

  /** Where a job has set variables, an early exit counts as the job's own crash. So that process is not made at all. */
  failToStart(): void {
    if (!this.env[secret.name]) return this.exitWith(1);
    this.exit = { kind: "not-started", error: new Error("spawn EAGAIN") };
    this.process.kill();
  }

  exitWith(status: number): void {
    if (this.process.isAlive) this.exit = { kind: "exited", status };
    this.process.kill();
  }
}

export class SimulatedMachine implements Machine {
  readonly env = { PATH: "/usr/bin", [secret.name]: secret.value };
  readonly s3Variables = {};
  readonly regionalSettings = { timeZone: "UTC", locale: "C.UTF-8", localeCategories: [] };
  /** The folders that have not been removed. An instance's has the files that its command has made. */
  readonly folders = new Map<string, Map<string, string>>();
  trouble: { kind: LaunchTrouble; untilMs: number } | undefined;
  private madeFolders = 0;

  constructor(
    private readonly cluster: Cluster,
    readonly worker: SimulatedProcess,
    readonly cores: number,
  ) {}

  hasTimeZoneData(): boolean {
    return true;
  }

  spawn(program: Program, env: NodeJS.ProcessEnv, listener: ProcessListener) {
    const { cluster } = this;
    const container = new Container(cluster, this, env, listener);
    const { process } = container;
    const trouble = cluster.timeline.nowMs < this.trouble?.untilMs ? this.trouble.kind : undefined;
    if (trouble) cluster.transcript.reach(`${trouble} launch`);
    if (trouble !== "stuck") {
      process.clock.after(cluster.random.between(5, trouble === "slow" ? 2 * leaseMs : 80), () => {
        if (trouble === "failing") return container.failToStart();
        container.program = program === "container" ? startContainer(container) : startSupervisor(container);
      });
    }
    return {
      get pid() {
        return process.isAlive ? container.pid : undefined;
      },
      send(message: WorkerMessage) {
        const copy = JSON.parse(JSON.stringify(message));
        if (copy.assignment) container.meantFor = cluster.jobWithId(copy.assignment.submission.jobId);
        process.deliver(1, () => container.receive(copy));
      },
      terminate() {
        container.job?.referee.checkKill(container, "Its worker has stopped it.");
        process.deliver(1, () => (container.program ? container.program.terminate() : process.kill()));
      },
      kill() {
        container.job?.referee.checkKill(container, "Its worker has killed it.");
        process.kill();
      },
      residentBytes: async () => container.residentBytes,
    };
  }

  async makeJobFolder(jobId: string) {
    const path = await this.makeFolder(`/work/${jobId}`);
    return {
      path,
      makeInstanceFolder: async (files, read) => {
        for (const { upload } of files) await read(upload);
        return this.makeInstanceFolder(path);
      },
      remove: () => this.removeFolder(path),
    };
  }

  async close(): Promise<void> {
    this.folders.clear();
  }

  private async makeInstanceFolder(jobFolder: string) {
    const workFolder = await this.makeFolder(`${jobFolder}/instance`);
    const made = this.folders.get(workFolder);
    const keptFile = ([name, text]: [string, string]) => ({
      name,
      async *read() {
        yield Buffer.from(text);
      },
    });
    return {
      workFolder,
      binFolder: `${workFolder}-bin`,
      socket: `${workFolder}-barrier`,
      findMadeFiles: async () => ({ kept: [...made].map(keptFile), lost: new Map(), links: [] }),
      remove: () => this.removeFolder(workFolder),
    };
  }

  private async makeFolder(prefix: string): Promise<string> {
    await this.worker.clock.sleep(this.cluster.random.between(1, 5));
    const path = `${prefix}-${++this.madeFolders}`;
    this.folders.set(path, new Map());
    return path;
  }

  private async removeFolder(path: string): Promise<void> {
    await this.worker.clock.sleep(1);
    for (const other of this.folders.keys()) if (`${other}/`.startsWith(`${path}/`)) this.folders.delete(other);
  }
}
