import { execFileSync, spawn, type ChildProcess } from "node:child_process";
import { closeSync, constants, openSync } from "node:fs";
import { Socket } from "node:net";
import { dirname, join } from "node:path";
import { waitAtMost } from "../../../sdk/rpc/retry.js";
import type { CommandAssignment } from "../assignment.js";
import type { Ending } from "../container-process.js";
import { tellWorker } from "../container/worker-pipe.js";
import { ProcessTree, treeVariable } from "../process-tree.js";

/** A process that has escaped the tree may hold the pipe open. */
const lastOutputWaitMs = 500;

/**
 * A real pipe to this process's output. What Node gives a child as a pipe is a socket, on which the common
 * `echo > /dev/stderr` fails.
 */
function openOutput(path: string): { descriptor: number; closed: Promise<unknown> } {
  execFileSync("mkfifo", [path]);
  const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  const descriptor = openSync(path, constants.O_WRONLY);
  const reader = new Socket({ fd, readable: true, writable: false });
  // The worker has gone, and this process is about to hear of it.
  process.stdout.on("error", () => undefined);
  reader.pipe(process.stdout);
  return { descriptor, closed: new Promise((resolve) => reader.once("close", resolve)) };
}

function whyNotStarted(program: string, { code, message }: NodeJS.ErrnoException): Ending {
  const name = JSON.stringify(program);
  const whyMissing = program.includes("/")
    ? `${name}, or the interpreter on its first line, does not exist`
    : `there is no program ${name} on its PATH`;
  const why = {
    ENOENT: whyMissing,
    EACCES: `${name} is not executable`,
    E2BIG: "its words and variables are too long",
  };
  return { cause: `could not start: ${why[code as keyof typeof why] ?? message}`, code: "FAILURE_CODE_CRASH" };
}

/** A command, in a session of its own so that its `kill 0` spares the keeper. This process ends when it has. */
export class RunningCommand {
  private readonly tree = ProcessTree.ofThisContainer();
  private readonly outputClosed: Promise<unknown>;
  private isStopping = false;

  constructor(private readonly command: CommandAssignment) {
    const { descriptor, closed } = openOutput(join(dirname(command.socket), "output"));
    this.outputClosed = closed;
    const pid = this.start(descriptor)?.pid;
    closeSync(descriptor);
    if (pid === undefined) return;
    this.tree.addGroup(pid);
    tellWorker({ kind: "command-started", pid });
  }

  /** The first ending stands. Whatever the command has left running is stopped too. */
  stop(ending: Ending): void {
    if (this.isStopping) return;
    this.isStopping = true;
    const told = new Promise<void>((resolve) => tellWorker({ kind: "ending", ...ending }, resolve));
    void Promise.all([told, this.tree.stop(this.command.stopGraceMs)])
      .then(() => waitAtMost(lastOutputWaitMs, this.outputClosed))
      .then(() => process.stdout.write("", () => process.exit(0)));
  }

  kill(): void {
    this.tree.killBeforeExit();
  }

  private start(output: number): ChildProcess | undefined {
    const { words, workFolder: cwd } = this.command;
    const env = { ...this.command.env, [treeVariable]: process.env[treeVariable] };
    const [program = "", ...args] = words;
    try {
      return spawn(program, args, { cwd, env, shell: false, detached: true, stdio: ["ignore", output, output] })
        .once("error", (error) => this.stop(whyNotStarted(program, error)))
        .once("exit", (status, signal) =>
          this.stop({
            cause: signal ? `was ended by ${signal}` : `exited with status ${status}`,
            code: status === 0 ? "FAILURE_CODE_UNSPECIFIED" : "FAILURE_CODE_CRASH",
          }),
        );
    } catch (error) {
      this.stop(whyNotStarted(program, error as Error));
      return undefined;
    }
  }
}
