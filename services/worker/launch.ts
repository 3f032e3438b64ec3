import type { Exit, WorkerContainer } from "../../proto/generated/index.js";
import { instanceOf } from "../../sdk/commands/names.js";
import { hasCode, messageOf } from "../../sdk/errors.js";
import { openStorage } from "../../sdk/storage/open-storage.js";
import { jobLogger, warnSparingly } from "../common/logging.js";
import { childScope, onAbort } from "../../base/scope.js";
import type { ServiceOptions } from "../common/service.js";
import { preciseNow } from "../common/traceparent.js";
import type { DataPlaneSettings, LogLine } from "./assignment.js";
import { keepFiles } from "./command/keep-files.js";
import { startCommand, type StartedCommand } from "./command/start-command.js";
import { containerCredentials, type CredentialsContext } from "./container-credentials.js";
import { s3VariablesFor } from "./container-env.js";
import type { ContainerProcess } from "./container-process.js";
import type { JobFolders } from "./job-folders.js";
import { LogStore } from "./log-store.js";
import type { Pool } from "./pool.js";

const keptLines = 10;
const keptLineLength = 300;

export interface LaunchContext
  extends CredentialsContext, Pick<ServiceOptions, "leaseMs" | "log" | "tracer" | "metrics"> {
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
  const released = { cause: "was released", code: "FAILURE_CODE_STOPPED" } as const;
  const startMs = preciseNow();
  let command: StartedCommand | undefined;
  let job, span, child: ContainerProcess | undefined;
  try {
    job = await context.folders.open(jobId);
    const { spec, traceparent } = job.submission;
    span = tracer.begin(traceparent);
    if (spec.commands) {
      command = await startCommand({ ...context, job, containerId, span }, signal);
      child = command?.keeper;
    } else if (!signal.aborted) child = context.pool.take(spec);
    if (!child) return { ...released, lastLogLines: [] };
  } catch (error) {
    const code = hasCode(error, "invalid", "damaged") ? "FAILURE_CODE_BAD_REQUEST" : "FAILURE_CODE_LAUNCH_FAILED";
    const cause = `could not start: ${messageOf(error).replace(/\.$/, "")}`;
    context.log.warn({ jobId, containerId }, `A container ${cause}.`);
    return { cause, code, lastLogLines: [] };
  }

  const { submission, folder } = job;
  const instance = submission.spec.commands ? instanceOf(containerId) : undefined;
  const log = jobLogger(context.log, submission).child({ containerId, instance });
  const lastLogLines: string[] = [];
  const logStore = new LogStore({ storage: openStorage(storage), jobId, containerId, failed: warnSparingly(log) });
  child.on("line", ({ level, message, partition, superstep }) => {
    log[level]({ source: "job", partition, superstep }, "%s", message);
    logStore.add({ level, message, partition, superstep });
    if (lastLogLines.push(message.slice(0, keptLineLength)) > keptLines) lastLogLines.shift();
  });
  const attributes = { "lockstep.container.id": containerId, "lockstep.container.worker": context.name };
  void child.ready.then(() => tracer.emit({ name: "launch", parent: submission.traceparent, startMs, attributes }));
  const isTraced = tracer.exports(submission.traceparent);
  const dataPlane = { ...context.dataPlane, jobKey: submission.dataPlaneKey };
  const s3Variables = s3VariablesFor(submission, storage);
  const running = childScope(signal);
  const credentials = containerCredentials(context, { jobId, containerId }, running.signal, (renewed) =>
    child.tell({ credentials: renewed }),
  );
  child.tell({
    assignment: { submission, folder, containerId, syncBarriers, storage, s3Variables, leaseMs, isTraced, dataPlane },
    credentials,
  });
  onAbort(signal, () => child.release(released));
  started(child);
  log.debug({ containerPid: child.pid }, "Launched a container.");

  let ending = await child.ended;
  running.abort();
  if (command) {
    const { findFiles, removeFolder } = command;
    const addLine = (line: LogLine): void => void child.emit("line", line);
    const keeping = { storage: openStorage(storage), jobId, containerId, leaseMs, findFiles, log: addLine };
    ending = await keepFiles(keeping, ending);
    void removeFolder();
  }
  const isBlameless = ending.code === "FAILURE_CODE_STOPPED" || ending.code === "FAILURE_CODE_UNSPECIFIED";
  const error = isBlameless ? undefined : `The container ${ending.cause}.`;
  log[error ? "info" : "debug"](`The container ${ending.cause}.`);
  tracer.emit({ name: "container", parent: submission.traceparent, identity: span, startMs, attributes, error });
  if (error) logStore.add({ level: "error", message: error });
  // The report of a crash starts the recovery, so it does not wait for the log.
  const closed = logStore.close(leaseMs);
  if (!error) await closed;
  return { ...ending, lastLogLines };
}
