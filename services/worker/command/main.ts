// The supervisor's program: the real process, pipe and socket under supervisor.ts.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, constants, openSync } from "node:fs";
import { createServer, Socket } from "node:net";
import { basename, dirname, join } from "node:path";
import { systemClock } from "../../../base/clock.js";
import { barrierOpenReply, barrierPattern } from "../../../cluster/command-groups.js";
import type { CommandAssignment, WorkerMessage } from "../../../container/assignment.js";
import { ProcessTree, treeVariable } from "../../../container/process-tree.js";
import { tellWorker } from "../../../container/worker-pipe.js";
import { processExit, type ProcessExit } from "../machine.js";
import { Supervisor, type WaitAtBarrier } from "./supervisor.js";

const maxRequestLength = 256;
/** A process that has escaped the tree may hold the pipe open. */
const lastOutputWaitMs = 500;

const tree = ProcessTree.ofThisContainer();
let outputClosed: Promise<unknown> = Promise.resolve();

/** `lockstep barrier` sends a barrier's name on one line, and waits there for as long as it stays connected. */
function serveBarrierCommand(client: Socket, wait: WaitAtBarrier): void {
  let request = "";
  client.on("error", () => undefined);
  client.setEncoding("latin1").on("data", (text: string) => {
    request += text;
    if (!request.includes("\n") && request.length <= maxRequestLength) return;
    const barrier = request.slice(0, -1);
    if (!barrierPattern.test(barrier)) return void client.destroy();
    const giveUp = wait(barrier, () => client.end(barrierOpenReply));
    client.once("close", giveUp);
  });
}

async function listenForBarriers(socket: string, wait: WaitAtBarrier): Promise<void> {
  // A socket's address may be only about 100 bytes long, so it is given relative to its folder.
  process.chdir(dirname(socket));
  const server = createServer((client) => serveBarrierCommand(client, wait));
  await once(server.listen(`./${basename(socket)}`), "listening");
}

/**
 * Returns the writing end of a named pipe that leads to this process's output. What Node gives a child as a pipe is a
 * socket, on which the common `echo > /dev/stderr` fails.
 */
function openOutputPipe(path: string): number {
  execFileSync("mkfifo", [path]);
  const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  const writingEnd = openSync(path, constants.O_WRONLY);
  const reader = new Socket({ fd, readable: true, writable: false });
  reader.pipe(process.stdout);
  outputClosed = new Promise((resolve) => reader.once("close", resolve));
  return writingEnd;
}

/** The command gets a session of its own, so that its `kill 0` spares the supervisor. */
function startCommand(command: CommandAssignment, exited: (exit: ProcessExit) => void): void {
  const [program = "", ...args] = command.words;
  const env = { ...command.env, [treeVariable]: process.env[treeVariable] };
  const output = openOutputPipe(join(dirname(command.socket), "output"));
  const notStarted = (error: Error): void => exited({ kind: "not-started", error });
  try {
    const stdio = ["ignore" as const, output, output];
    const { pid } = spawn(program, args, { cwd: command.workFolder, env, shell: false, detached: true, stdio })
      .once("error", notStarted)
      .once("exit", (status, signal) => exited(processExit(status, signal)));
    if (pid === undefined) return;
    tree.addGroup(pid);
    tellWorker({ kind: "command-started", pid });
  } catch (error) {
    notStarted(error as Error);
  } finally {
    closeSync(output);
  }
}

/** A command must not outlive its worker. */
function exitWithWorker(): void {
  tree.killBeforeExit();
  process.exit(1);
}

process.title = "lockstep-supervisor";
// A write fails if the worker has gone, which "disconnect" is about to report.
process.stdout.on("error", () => undefined);
process.on("disconnect", exitWithWorker);
if (!process.connected) exitWithWorker();
process.on("SIGTERM", () => supervisor.terminate());
process.on("message", (message: WorkerMessage) => supervisor.receive(message));

const supervisor = new Supervisor({
  pid: process.pid,
  async loadNetwork() {
    const [{ systemWorld }, { linksOf, stayAttached }] = await Promise.all([
      import("../../../cluster/world.js"),
      import("../../../container/attachment.js"),
    ]);
    return { world: systemWorld, linksOf, stayAttached };
  },
  tellWorker,
  listenForBarriers,
  startCommand,
  async stopCommand(graceMs) {
    await tree.stop(graceMs);
    await systemClock.waitAtMost(lastOutputWaitMs, outputClosed);
  },
  exit: () => void process.stdout.write("", () => process.exit(0)),
});
