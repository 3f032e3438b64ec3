// The two programs that a worker starts. Each is the shipped one, on a simulated platform in place of its main.ts.
import { logLineMark, type WorkerMessage } from "../../../container/assignment.js";
import { linksOf, stayAttached } from "../../../container/attachment.js";
import { runContainer } from "../../../container/container.js";
import { openPullNetwork } from "../../../container/data-plane/pull-client.js";
import type { ContainerPlatform, ThreadPlatform } from "../../../container/platform.js";
import { serveThread } from "../../../container/threads/job-runner.js";
import type { ScratchFile } from "../../../io/storage/nameless-file.js";
import { Supervisor, type WaitAtBarrier } from "../../../services/worker/command/supervisor.js";
import { runCommand } from "../jobs/commands.js";
import { interceptorsOf } from "../jobs/interceptors.js";
import { socketsOf } from "./byte-sockets.js";
import type { Container } from "./machine.js";
import { SimulatedPort } from "./ports.js";
import { SimulatedProcess } from "./process.js";

export interface RunningProgram {
  receive(message: WorkerMessage): void;
  /** Handles SIGTERM. */
  terminate(): void;
}

function writeLog(container: Container, level: string, message: string, site = {}): void {
  const { partition, superstep } = site;
  container.print(`${logLineMark}${JSON.stringify({ level, message, partition, superstep })}\n`);
}

function endSelf(container: Container, { code, message }): void {
  container.job.referee.checkKill(container, `It ${message}.`);
  container.tellWorker({ kind: "ending", code, cause: message });
  container.exitWith(1);
}

/** A read takes its bytes when it ends, so it shows a page that has moved or been overwritten meanwhile. */
function scratchFile(thread: SimulatedProcess, transcript): ScratchFile {
  let content = Buffer.alloc(0);
  return {
    write(bytes, position) {
      content = Buffer.concat([content], Math.max(content.length, position + bytes.length));
      content.set(bytes, position);
    },
    async read(target, position) {
      await thread.clock.sleep(0);
      transcript.reach("page read from disk");
      content.copy(target, 0, position);
    },
    close: () => content.fill(0),
  };
}

function threadPlatform(container: Container, thread: SimulatedProcess): ThreadPlatform {
  const { cluster, job, process } = container;
  let failure: Error | undefined;
  return {
    world: cluster.worldOf(thread),
    start: () => undefined,
    async importJob() {
      await thread.compute(cluster.random.between(1, job.importMs));
      job.referee.noteMotion();
      return { job: job.kind.define(job, { container, thread }), interceptors: interceptorsOf(job) };
    },
    openScratchFile: () => scratchFile(thread, cluster.transcript),
    pageSizes: { budgetBytes: 512, batchLimits: { maxRows: 2, maxBytes: 1024 } },
    answerPace: { burst: 1, everyMs: 100 },
    // The real one watches all the promises and timers of its thread, which simulated threads share.
    strayWork: {
      get hasFailed() {
        return failure !== undefined;
      },
      fail: (error) => (failure ??= error),
      async after(work) {
        const value = await work();
        if (failure) throw failure;
        return value;
      },
    },
    processorMs: () => thread.clock.now(),
    log: (level, message, site) => writeLog(container, level, message, site),
    crash() {
      job.referee.forfeit(container.id);
      process.deliver(5, () => endSelf(container, { code: "FAILURE_CODE_STOPPED", message: "was crashed by --chaos" }));
      thread.kill();
      throw new Error("This thread has stopped, so nobody hears of this.");
    },
  };
}

export function startContainer(container: Container): RunningProgram {
  const { cluster, process, pid, env } = container;
  const channel = () => SimulatedPort.pair(cluster.timeline, cluster.random);
  const platform: ContainerPlatform = {
    world: cluster.worldOf(process),
    env,
    pid,
    startThread() {
      const thread = process.startThread();
      const [own, theirs] = channel();
      thread.deliver(0, () => serveThread(threadPlatform(container, thread), theirs));
      return own;
    },
    channel,
    openPullNetwork: (assignment, find) => openPullNetwork(assignment, find, socketsOf(cluster, process, pid)),
    log: (level, message) => writeLog(container, level, message),
    end: (failure) => endSelf(container, failure),
  };
  const credentials = { token: "" };
  container.tellWorker({ kind: "ready" });
  return {
    receive({ assignment, credentials: given }) {
      Object.assign(credentials, given);
      if (assignment) void runContainer(platform, assignment, credentials);
    },
    terminate: () => process.kill(),
  };
}

export function startSupervisor(container: Container): RunningProgram {
  const { cluster, process, pid } = container;
  const { random } = cluster;
  let command: SimulatedProcess | undefined;
  let wait: WaitAtBarrier;
  process.onEnd(() => command?.kill());
  return new Supervisor({
    pid,
    async loadNetwork() {
      await process.clock.sleep(random.between(1, 100));
      return { world: cluster.worldOf(process), linksOf, stayAttached };
    },
    tellWorker(message, sent) {
      if (message.kind === "ending" && message.code === "FAILURE_CODE_STOPPED") {
        container.job.referee.checkKill(container, `It ${message.cause}.`);
      }
      container.tellWorker(message);
      if (sent) process.clock.soon(sent);
    },
    async listenForBarriers(_socket, given) {
      wait = given;
    },
    startCommand(assignment, exited) {
      command = new SimulatedProcess(cluster.timeline, `${process.name} command`, process.host);
      let exit = { kind: "signalled", signal: "SIGTERM" };
      command.onEnd(() => process.deliver(1, () => exited(exit)));
      const barrier = (name: string) =>
        new Promise<void>((resolve) =>
          process.deliver(1, () => {
            const giveUp = wait(name, () => command.deliver(1, resolve));
            command.onEnd(() => process.deliver(1, giveUp));
          }),
        );
      command.deliver(1, async () => {
        exit = { kind: "exited", status: await runCommand({ container, thread: command }, assignment, barrier) };
        command.kill();
      });
    },
    async stopCommand(graceMs) {
      if (command?.isAlive) await process.clock.sleep(random.chance(0.7) ? 1 : graceMs);
      command?.kill();
    },
    exit: () => container.exitWith(0),
  });
}
