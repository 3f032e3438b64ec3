// The program of a container: the real `ContainerPlatform`. It starts before it is told its job.
import { MessageChannel, Worker, type ResourceLimits } from "node:worker_threads";
import { programPath } from "../base/package-files.js";
import type { Credentials } from "../cluster/credentials.js";
import type { WarmUp, WorkerMessage } from "./assignment.js";
import type { LinkTo } from "./attachment.js";
import type { ContainerPlatform } from "./platform.js";
import type { ChaosMessage, WarmUpRequest } from "./threads/main.js";
import { endGroup, endSelf, tellWorker } from "./worker-pipe.js";

/** Lets the release that began the superstep leave the process, so that the barrier knows the attempt was made. */
const chaosDelayMs = 5;

/** The young generation's usual 48 MiB would be too much of a container below 1 GiB. */
const heapLimits = (memoryMb: number): ResourceLimits => ({
  maxOldGenerationSizeMb: memoryMb,
  maxYoungGenerationSizeMb: 48 * Math.min(1, memoryMb / 1024),
});

function startThread(heapBytes: number): Worker {
  const resourceLimits = heapBytes > 0 ? heapLimits(heapBytes / 2 ** 20) : undefined;
  const thread = new Worker(programPath("job-thread"), { resourceLimits });
  const crashed = (message: string): void => endSelf({ code: "FAILURE_CODE_CRASH", message });
  thread.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "ERR_WORKER_OUT_OF_MEMORY") return crashed(`crashed: ${error.message}`);
    endSelf({ code: "FAILURE_CODE_OUT_OF_MEMORY", message: "ran out of memory for JavaScript objects" });
  });
  thread.on("exit", (status) => crashed(`exited with status ${status}`));
  thread.on("message", ({ kind }: ChaosMessage) => {
    if (kind !== "chaos") return;
    setTimeout(endSelf, chaosDelayMs, { code: "FAILURE_CODE_STOPPED", message: "was crashed by --chaos" });
  });
  return thread;
}

process.title = "lockstep-container";
process.on("disconnect", endGroup);
if (!process.connected) endGroup();

// The first thread starts up while this one loads gRPC.
let spare: Worker | undefined = startThread(0);
const { adoptS3Variables, connectEarly, linksOf, openPullNetwork, runContainer, runWarmUpJob, systemWorld, writeLog } =
  await import("./loaded-late.js");

const platform: ContainerPlatform = {
  world: systemWorld,
  env: process.env,
  pid: process.pid,
  startThread(heapBytes) {
    const thread = spare ?? startThread(heapBytes);
    spare = undefined;
    return thread;
  },
  channel() {
    const { port1, port2 } = new MessageChannel();
    return [port1, port2];
  },
  openPullNetwork,
  log: (level, message) => writeLog(level, message, undefined),
  end: endSelf,
};

/** The spare thread serves the made-up job on a port of its own, and takes the real job's calls once that has closed. */
async function warmUp(targets: WarmUp, credentials: Credentials): Promise<void> {
  const { port1: own, port2: port } = new MessageChannel();
  spare?.postMessage({ warmUp: targets, credentials, port } satisfies WarmUpRequest, [port]);
  await runWarmUpJob({ ...platform, startThread: () => own }, targets.leaseMs).finally(() => own.close());
}

const credentials = { token: "" };
const pooled = new AbortController();
let linkTo: LinkTo | undefined;
process.on("message", ({ warmUp: targets, assignment, credentials: given }: WorkerMessage) => {
  Object.assign(credentials, given);
  if (targets) {
    if (!linkTo) void warmUp(targets, given);
    linkTo ??= linksOf(systemWorld, targets, credentials);
    void connectEarly(targets, linkTo, pooled.signal);
  }
  if (!assignment) return;
  pooled.abort();
  process.chdir(assignment.folder);
  adoptS3Variables(assignment);
  // A heap's limit is fixed when its thread starts, so the spare is of no use to a job that has one.
  if (assignment.submission.spec.memoryBytes > 0) {
    void spare?.removeAllListeners("exit").terminate();
    spare = undefined;
  }
  void runContainer(platform, assignment, credentials, linkTo);
});
tellWorker({ kind: "ready" });
