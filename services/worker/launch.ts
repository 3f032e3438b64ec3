import type { Exit, WorkerContainer } from "../../proto/generated/index.js";
import { hasCode, messageOf } from "../../sdk/errors.js";
import { openStorage } from "../../sdk/storage/open-storage.js";
import { jobLogger, warnSparingly } from "../common/logging.js";
import { childScope } from "../common/scope.js";
import type { ServiceOptions } from "../common/service.js";
import { preciseNow } from "../common/traceparent.js";
import type { DataPlaneSettings } from "./assignment.js";
import { containerCredentials, type CredentialsContext } from "./container-credentials.js";
import type { ContainerProcess } from "./container-process.js";
import type { JobFolders } from "./job-folders.js";
import { LogStore } from "./log-store.js";
import type { Pool } from "./pool.js";
import { redactor } from "./redaction.js";

const keptLines = 10;
const keptLineLength = 300;

export interface LaunchContext extends CredentialsContext, Pick<ServiceOptions, "leaseMs" | "log" | "tracer"> {
  readonly name: string;
  readonly storage: string;
  readonly syncBarriers: readonly string[];
  readonly folders: JobFolders;
  readonly pool: Pool;
  readonly dataPlane: DataPlaneSettings;
}

/** Runs one container from its launch to its exit. `started` gets its process; `signal` ends it. */
export async function runContainer(
  context: LaunchContext,
  { jobId, containerId }: WorkerContainer,
  signal: AbortSignal,
  started: (process: ContainerProcess) => void,
): Promise<Exit> {
  const { syncBarriers, storage, leaseMs, tracer } = context;
  const released = { cause: "was released", blame: "BLAME_NOBODY" } as const;
  const startMs = preciseNow();
  let job, child: ContainerProcess;
  try {
    job = await context.folders.open(jobId);
    if (signal.aborted) return { ...released, lastLogLines: [] };
    child = context.pool.take(job.submission.spec);
  } catch (error) {
    const blame = hasCode(error, "invalid", "damaged") ? "BLAME_REQUEST" : "BLAME_WORKER";
    const cause = `could not start: ${messageOf(error).replace(/\.$/, "")}`;
    context.log.warn({ jobId, containerId }, `A container ${cause}.`);
    return { cause, blame, lastLogLines: [] };
  }

  const { submission } = job;
  const log = jobLogger(context.log, submission).child({ containerId });
  const redact = redactor(submission.spec.secrets, process.env);
  const lastLogLines: string[] = [];
  const logStore = new LogStore({ storage: openStorage(storage), jobId, containerId, failed: warnSparingly(log) });
  child.on("line", ({ level, message, partition, superstep }) => {
    const text = redact(message);
    log[level]({ source: "job", partition, superstep }, "%s", text);
    logStore.add({ level, message: text, partition, superstep });
    if (lastLogLines.push(text.slice(0, keptLineLength)) > keptLines) lastLogLines.shift();
  });
  child.on("span", (span) => tracer.emit(span));
  const dataPlane = { ...context.dataPlane, jobKey: submission.dataPlaneKey };
  const running = childScope(signal);
  const credentials = containerCredentials(context, { jobId, containerId }, running.signal, (renewed) =>
    child.tell({ credentials: renewed }),
  );
  child.tell({ assignment: { ...job, containerId, syncBarriers, storage, leaseMs, dataPlane }, credentials });
  signal.addEventListener("abort", () => child.kill(released));
  started(child);
  log.debug({ containerPid: child.pid }, "Launched a container.");

  const ending = await child.ended;
  running.abort();
  const error = ending.blame === "BLAME_NOBODY" ? undefined : `The container ${ending.cause}.`;
  log[error ? "info" : "debug"](`The container ${ending.cause}.`);
  const attributes = { "lockstep.container.id": containerId, "lockstep.worker": context.name };
  tracer.emit({ name: "container", parent: submission.traceparent, startMs, attributes, error });
  if (error) logStore.add({ level: "error", message: error });
  // The report of a crash starts the recovery, so it does not wait for the log.
  const closed = logStore.close(leaseMs);
  if (!error) await closed;
  return { ...ending, lastLogLines };
}
