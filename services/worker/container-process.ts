import { fork, type ChildProcess } from "node:child_process";
import { randomInt } from "node:crypto";
import { EventEmitter } from "node:events";
import type { Exit } from "../../proto/generated/index.js";
import { programPath } from "../../sdk/package-files.js";
import { waitAtMost } from "../../sdk/rpc/retry.js";
import type { ContainerMessage, LogLine, WorkerMessage } from "./assignment.js";
import { readLogLines } from "./log-lines.js";
import type { ProcessEntry } from "./process-list.js";
import { markByLimit, ProcessTree, treeVariable } from "./process-tree.js";
import { noSecrets, redactor } from "./redaction.js";

/** A child that has escaped the process tree may hold the pipes open. */
const lastLinesWaitMs = 200;

export type Ending = Pick<Exit, "cause" | "code">;

/**
 * One container's process, which leads a process tree of its own. It starts before it is told its job. Its lines and
 * its ending come with the job's secrets hidden.
 */
export class ContainerProcess extends EventEmitter<{ line: [LogLine] }> {
  /** Resolves once the process has ended and its output has been read. */
  readonly ended: Promise<Ending>;
  /** Resolves once it waits for its assignment, or has ended. */
  readonly ready: Promise<unknown>;
  protected readonly child: ChildProcess;
  protected readonly tree: ProcessTree;
  protected readonly codeOfDeath: Exit["code"] = "FAILURE_CODE_CRASH";
  protected ending: Ending | undefined;
  private redact = noSecrets;
  private isReady = false;
  private hasExited = false;

  /** @param codeBeforeReady How it counts if Node does not even start. */
  constructor(env: NodeJS.ProcessEnv, codeBeforeReady: Exit["code"], program = programPath("container")) {
    super();
    const mark = String(randomInt(2 ** 32, 2 ** 48));
    const child = fork(program, [], {
      env: { ...env, [treeVariable]: mark },
      execArgv: [],
      detached: true,
      stdio: ["ignore", "pipe", "pipe", "ipc"],
    });
    this.child = child;
    this.tree = new ProcessTree(mark);
    if (child.pid !== undefined) this.tree.addGroup(child.pid);
    const heard = (line: LogLine): void => void this.emit("line", line);
    for (const pipe of [child.stdout, child.stderr]) if (pipe) readLogLines(pipe, () => this.redact, heard);

    this.ended = new Promise((resolve) => {
      child.on("error", (error) => {
        if (child.pid === undefined)
          resolve({ cause: `could not start: ${error.message}`, code: "FAILURE_CODE_LAUNCH_FAILED" });
      });
      child.once("exit", (code, signal) => {
        this.hasExited = true;
        const cause = signal ? `was ended by ${signal}` : `exited with status ${code}`;
        const closed = new Promise((done) => child.once("close", done));
        void this.tree
          .kill()
          .then(() => waitAtMost(lastLinesWaitMs, closed))
          .then(() => resolve(this.ending ?? { cause, code: this.isReady ? this.codeOfDeath : codeBeforeReady }));
      });
    });

    const started = new Promise((resolve) => {
      void this.ended.then(resolve);
      child.on("message", (message: ContainerMessage) => {
        if (message.kind === "ready") resolve((this.isReady = true));
        else if (message.kind === "ending") this.ending ??= { cause: this.redact(message.cause), code: message.code };
      });
    });
    this.ready = Promise.all([started, child.pid !== undefined && markByLimit(child.pid, mark)]);
  }

  /** Undefined unless it is running. */
  get pid(): number | undefined {
    return this.hasExited ? undefined : this.child.pid;
  }

  tell(message: WorkerMessage): void {
    const { assignment } = message;
    if (assignment) this.redact = redactor(assignment.submission.spec.secrets, process.env);
    // If the process has gone, `ended` says how.
    void this.ready.then(() => this.child.connected && this.child.send(message, () => undefined));
  }

  /** The memory that counts against its grant. The look also keeps its tree up to date. */
  residentBytes(all: readonly ProcessEntry[]): number {
    return this.tree.members(all).reduce((sum, member) => sum + member.residentBytes(), 0);
  }

  /** Ends it because it has left the plan. */
  release(ending: Ending): void {
    this.kill(ending);
  }

  /** Ends it and its children at once. */
  kill(ending: Ending): void {
    if (this.pid === undefined) return;
    this.ending ??= ending;
    void this.tree.kill();
  }
}
