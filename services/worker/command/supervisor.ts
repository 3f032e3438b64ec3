// The supervisor is the process between a worker and one instance of a command. It starts the command, attaches to the
// job's application-master in its place, passes on its waits at barriers, and tells the worker how it has ended. The
// command therefore needs no credentials. main.ts runs it on a real process.
import { messageOf } from "../../../base/errors.js";
import { heartbeatMs } from "../../../cluster/failure-table.js";
import type { World } from "../../../cluster/world.js";
import type { Assignment, CommandAssignment, ContainerMessage, WorkerMessage } from "../../../container/assignment.js";
import type { linksOf, stayAttached } from "../../../container/attachment.js";
import type { AttachRequestInit, Failure } from "../../../proto/generated/index.js";
import { describeExit, type ProcessExit } from "../machine.js";

/** Starts a wait at a barrier, and calls `opened` when that opens. The function that it returns gives up the wait. */
export type WaitAtBarrier = (barrier: string, opened: () => void) => () => void;

/** What a supervisor needs of the process that it runs in. */
export interface SupervisorHost {
  readonly pid: number;
  /** Loading gRPC takes longer than many a command runs, so the supervisor asks for this once its command has started. */
  loadNetwork(): Promise<{ world: World; linksOf: typeof linksOf; stayAttached: typeof stayAttached }>;
  tellWorker(message: ContainerMessage, sent?: () => void): void;
  /** Calls `wait` for each `lockstep barrier` that the command runs. */
  listenForBarriers(socket: string, wait: WaitAtBarrier): Promise<void>;
  startCommand(command: CommandAssignment, exited: (exit: ProcessExit) => void): void;
  /** Sends SIGTERM to whatever is left of the command, and SIGKILL after `graceMs`. Resolves once its output is read. */
  stopCommand(graceMs: number): Promise<void>;
  /** Ends the supervisor's own process. */
  exit(): void;
}

function whyNotStarted(program: string, { code, message }: NodeJS.ErrnoException): string {
  const name = JSON.stringify(program);
  if (code === "EACCES") return `${name} is not executable`;
  if (code === "E2BIG") return "its words and variables are too long";
  if (code !== "ENOENT") return message;
  if (program.includes("/")) return `${name}, or the interpreter on its first line, does not exist`;
  return `there is no program ${name} on its PATH`;
}

function classify({ words: [program = ""] }: CommandAssignment, exit: ProcessExit): Failure {
  if (exit.kind === "not-started") {
    return { code: "FAILURE_CODE_CRASH", message: `could not start: ${whyNotStarted(program, exit.error)}` };
  }
  const hasSucceeded = exit.kind === "exited" && exit.status === 0;
  return { code: hasSucceeded ? "FAILURE_CODE_UNSPECIFIED" : "FAILURE_CODE_CRASH", message: describeExit(exit) };
}

export class Supervisor {
  /** Links read the token from here for each call, so a renewal changes it in place. */
  private readonly credentials = { token: "" };
  private readonly waits = new Set<{ barrier: string; opened: () => void }>();
  private send: ((report: AttachRequestInit) => void) | undefined;
  private stopGraceMs = 0;
  private isStopping = false;

  /** Tells the worker that the supervisor is ready. The worker's messages go to `receive`. */
  constructor(private readonly host: SupervisorHost) {
    host.tellWorker({ kind: "ready" });
  }

  receive({ assignment, credentials }: WorkerMessage): void {
    Object.assign(this.credentials, credentials);
    if (!assignment) return;
    this.run(assignment).catch((error: unknown) =>
      this.stop({ code: "FAILURE_CODE_LAUNCH_FAILED", message: `could not start: ${messageOf(error)}` }),
    );
  }

  /** Handles SIGTERM. If the worker has sent that, the worker's own reason counts in place of this one. */
  terminate(): void {
    this.stop({ code: "FAILURE_CODE_LOST", message: "was stopped by SIGTERM" });
  }

  private async run(assignment: Assignment): Promise<void> {
    const { host } = this;
    const command = assignment.command!;
    await host.listenForBarriers(command.socket, (barrier, opened) => this.waitAtBarrier(barrier, opened));
    if (this.isStopping) return;
    this.stopGraceMs = command.stopGraceMs;
    host.startCommand(command, (exit) => this.stop(classify(command, exit)));

    const { world, linksOf, stayAttached } = await host.loadNetwork();
    stayAttached(world, assignment, linksOf(world, assignment, this.credentials), {
      opened: (send) => {
        this.send = send;
        this.reportWaits();
      },
      received: ({ openedBarrier }) => {
        if (openedBarrier) this.openBarrier(openedBarrier);
        else this.stop({ code: "FAILURE_CODE_STOPPED", message: "was dismissed" });
      },
    });
    const sendHeartbeat = (): void => host.tellWorker({ kind: "alive" });
    sendHeartbeat();
    world.clock.every(heartbeatMs(assignment.leaseMs), new AbortController().signal, sendHeartbeat);
  }

  private waitAtBarrier(barrier: string, opened: () => void): () => void {
    const wait = { barrier, opened };
    this.waits.add(wait);
    this.reportWaits();
    return () => {
      if (this.waits.delete(wait)) this.reportWaits();
    };
  }

  private openBarrier(barrier: string): void {
    for (const wait of [...this.waits].filter((each) => each.barrier === barrier)) {
      this.waits.delete(wait);
      wait.opened();
    }
    this.reportWaits();
  }

  private reportWaits(): void {
    const barriers = new Set(Array.from(this.waits, ({ barrier }) => barrier));
    this.send?.({ pid: this.host.pid, barriers: [...barriers] });
  }

  /** Only the first reason counts. Whatever the command has left running is stopped too. */
  private stop({ code, message }: Failure): void {
    if (this.isStopping) return;
    this.isStopping = true;
    const told = new Promise<void>((resolve) =>
      this.host.tellWorker({ kind: "ending", code, cause: message }, resolve),
    );
    void Promise.all([told, this.host.stopCommand(this.stopGraceMs)]).then(() => this.host.exit());
  }
}
