// The program of a thread that runs the job's code: the real `ThreadPlatform`.
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { parentPort, type MessagePort } from "node:worker_threads";
import { programPath } from "../../base/package-files.js";
import { systemTimers } from "../../base/retry.js";
import { bundleFile, interceptorFolder } from "../../cluster/bundle-folder.js";
import { compileSooner } from "../../cluster/compile-sooner.js";
import type { Credentials } from "../../cluster/credentials.js";
import { importInterceptors } from "../../cluster/import-interceptors.js";
import { framedSession } from "../../cluster/rpc/framed-session.js";
import { traceIdOf } from "../../cluster/telemetry/spans.js";
import { importJob } from "../../engine/job.js";
import { setSecretRedactor, uncaughtFailure } from "../../engine/runtime/job-failure.js";
import { UnawaitedWork } from "../../engine/runtime/unawaited-work.js";
import { openNamelessFile } from "../../io/storage/nameless-file.js";
import { openOutput, openStorage } from "../../io/storage/open-storage.js";
import { loadBuiltin } from "../../library/registry.js";
import { barrierService } from "../../proto/schema.js";
import { adoptS3Variables, type Assignment, type WarmUp } from "../assignment.js";
import { capturePrinting, writeLog } from "../job-log.js";
import type { ThreadPlatform } from "../platform.js";
import { redactor } from "../redaction.js";
import { collectNear, gcClock, superstepCollector } from "./collector.js";
import { serveThread } from "./job-runner.js";
import { preloadBuiltins } from "./preload.js";
import type { ThreadRequest } from "./protocol.js";

/** Between the two real programs, on the port that also carries the calls. */
export type WarmUpRequest = { warmUp: WarmUp; credentials: Credentials; port: MessagePort };
export type ChaosMessage = { kind: "chaos" };

const port = parentPort!;

/** Every copy of @opentelemetry/api finds the thread's tracers under a global of this name. */
const apiMark = "opentelemetry.js.api.";

/** Tracing slows a thread's start and all its promises, so only a job that can start spans gets it. */
async function canStartSpans({ submission: { spec }, folder, isTraced }: Assignment): Promise<boolean> {
  if (!isTraced) return false;
  const folders = [
    ...(spec.builtin ? [] : [folder]),
    ...spec.interceptors.map((_, at) => interceptorFolder(folder, at)),
  ];
  for (const each of folders) {
    if (spec.externals.length > 0 || (await readFile(join(each, bundleFile))).includes(apiMark)) return true;
  }
  return false;
}

/** The system call would be a fiftieth of an empty superstep, so a reading serves for a moment. Sums stay right. */
function processorClock(): () => number {
  let usedMs = 0;
  let readAtMs = -Infinity;
  return () => {
    if (performance.now() - readAtMs < 5) return usedMs;
    const { user, system } = process.cpuUsage();
    usedMs = (user + system) / 1000;
    readAtMs = performance.now();
    return usedMs;
  };
}

const platform: ThreadPlatform = {
  world: { ...systemTimers, transport: { framedSession }, openStorage, openOutput },
  start(assignment, currentSite) {
    adoptS3Variables(assignment);
    capturePrinting(currentSite);
    if (assignment.submission.spec.memoryBytes > 0) collectNear(assignment.submission.spec.memoryBytes);
    setSecretRedactor(redactor(assignment.submission.spec.secrets, process.env));
  },
  async importJob(assignment, currentSite) {
    const { spec, traceparent } = assignment.submission;
    const tracing = (await canStartSpans(assignment)) ? await import("./own-spans.js") : undefined;
    const ownSpans = tracing?.collectOwnSpans(traceIdOf(traceparent), currentSite, redactor(spec.secrets, process.env));
    const { folder, debugging } = assignment;
    const bundlePath = join(folder, bundleFile);
    const load: () => ReturnType<ThreadPlatform["importJob"]> = async () => {
      const job = spec.builtin ? (await loadBuiltin(spec.builtin)).job : await importJob(bundlePath);
      const interceptors = await importInterceptors(folder, spec.interceptors);
      // Only the author of a job's code can make less garbage, and a map job's calls are not timed by superstep.
      return { job, interceptors, ownSpans, gcMs: spec.builtin || job.kind === "map" ? undefined : gcClock() };
    };
    if (!debugging) return load();
    const { importForDebugger } = await import("./debugger.js");
    return importForDebugger(debugging, spec.builtin ? undefined : bundlePath, load);
  },
  strayWork: new UnawaitedWork(),
  collector: superstepCollector(),
  afterQuickSuperstep: compileSooner,
  openScratchFile: openNamelessFile,
  processorMs: processorClock(),
  log: writeLog,
  crash() {
    port.postMessage({ kind: "chaos" } satisfies ChaosMessage);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  },
};

/** Dials as a first superstep does, which the sync-barrier refuses, and serves the made-up job until its port closes. */
async function warmUp({ warmUp: { syncBarriers, leaseMs }, credentials, port: jobPort }: WarmUpRequest): Promise<void> {
  const target = { peer: "the sync-barrier", address: syncBarriers[0]!, credentials, leaseMs };
  const ignore = (): void => undefined;
  const handlers = { opened: (send: (request: object) => void) => send({ join: {} }), received: ignore };
  framedSession(target, barrierService.Sync, AbortSignal.timeout(leaseMs), handlers).catch(ignore);
  const apart: ThreadPlatform = {
    ...platform,
    start: ignore,
    afterQuickSuperstep: ignore,
    importJob: async () => ({ job: await importJob(programPath("warm-up-job")), interceptors: [] }),
    strayWork: new UnawaitedWork(),
  };
  serveThread(apart, jobPort);
  await once(jobPort, "close");
}

/** A job that comes at once, as under `lockstep run`, should not wait for imports that it may not need. */
const preloadAfterMs = 500;

// Calls wait for the warm-up, which would otherwise look like work that the job has left running.
let warmedUp = Promise.resolve();
const idle = new AbortController();
const fail = serveThread(platform, {
  postMessage: (message, transfer) => port.postMessage(message, transfer as ArrayBuffer[]),
  on: (_event, serve) =>
    port.on("message", (request: ThreadRequest | WarmUpRequest) => {
      if ("warmUp" in request) {
        warmedUp = warmUp(request)
          .then(() => systemTimers.clock.sleep(preloadAfterMs, idle.signal))
          .then(() => preloadBuiltins(idle.signal));
        return;
      }
      idle.abort();
      void warmedUp.then(() => serve(request));
    }),
});
process.on("uncaughtException", (thrown) => fail(uncaughtFailure(thrown)));
process.on("unhandledRejection", (reason) => fail(uncaughtFailure(reason)));
