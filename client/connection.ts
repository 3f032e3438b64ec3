// The client's calls to the resource-manager, with their retries, uploads and downloads.
import { buffer } from "node:stream/consumers";
import { hasCode, LockstepError } from "../base/errors.js";
import { retry, systemTimers, type RetryPolicy } from "../base/retry.js";
import { quote, someOf } from "../base/wording.js";
import type { Credentials } from "../cluster/credentials.js";
import { GrpcLink } from "../cluster/rpc/grpc-link.js";
import type { CallOptions, ClientMethod, Link } from "../cluster/rpc/transport.js";
import { singleUseRequestId } from "../cluster/submission.js";
import { parseListing, successFile, type Listing } from "../io/output/listing.js";
import type {
  DownloadResponse,
  GetLogsResponse,
  GetRecordsResponse,
  InterceptorInit,
  PathInfo,
  SubmitJobResponse,
} from "../proto/generated/index.js";
import { clusterService, jobService } from "../proto/schema.js";
import { isAddress } from "./address.js";
import { toNamedText, toResumeRequest, type JobOptions, type PreparedJob, type ResumeOptions } from "./job-options.js";
import { rowsIn } from "./records.js";
import {
  isFinal,
  toExplanation,
  toJobStatus,
  toLogLine,
  toTeamStatus,
  toWorkerStatus,
  type Explanation,
  type JobOutput,
  type JobState,
  type JobStatus,
  type LogLine,
  type TeamStatus,
  type WorkerStatus,
} from "./status.js";
import { fetchOutput, givenPathsOf, uploadLocalFiles, uploadStreams, type Destination } from "./transfer-files.js";
import { SentBundles, Uploader, type Chunks } from "./upload.js";

/** A submission lists and checks its inputs, which can be many. */
const callTimeoutMs = 120_000;
const keepaliveLeaseMs = 8_000;
const reconnectPauseMs = 100;
/** A log has no status in which to show an outage, so following it gives up after one this long. */
const followOutageMs = 600_000;
const pathsPerCall = 1_000;

export interface JobFilter {
  /** Jobs in any of these states. @default all */
  states?: readonly JobState[];
  /** Jobs with all of these labels. */
  labels?: Record<string, string>;
  /** The jobs of this team. */
  team?: string;
  signal?: AbortSignal;
}

export interface LogOptions {
  /** Goes on until the job has ended. @default false */
  follow?: boolean;
  /** @default all of the job's containers, dead ones included */
  containerId?: string;
  signal?: AbortSignal;
}

/** Yields the items of a stream, and opens it again whenever it breaks. `open` must go on from where it broke. */
async function* resumeStream<Item>(open: () => AsyncIterable<Item>, policy: RetryPolicy): AsyncGenerator<Item> {
  let stream: AsyncIterator<Item> | undefined;
  function next(): Promise<IteratorResult<Item>> {
    stream ??= open()[Symbol.asyncIterator]();
    return stream.next().catch((error: unknown) => {
      stream = undefined;
      throw error;
    });
  }
  try {
    for (;;) {
      const item = await retry(systemTimers, next, policy);
      if (item.done) break;
      yield item.value;
    }
    // A stream ends quietly when its signal aborts.
    policy.signal?.throwIfAborted();
  } finally {
    await stream?.return?.();
  }
}

/** The public API, with each call repeated until a leading resource-manager answers. */
export class Connection {
  /** Where the output of each job that was submitted here belongs, if the cluster cannot write there. */
  readonly localOutputs = new Map<string, Destination>();
  private readonly link: Link;
  private readonly sentBundles = new SentBundles();

  /** `address` may be several, with commas between them. A call is repeated for `patienceMs`. */
  constructor(
    address: string,
    credentials: Credentials,
    private readonly patienceMs: number,
  ) {
    const addresses = address.split(",").map((each) => each.trim());
    const bad = addresses.find((each) => !isAddress(each));
    if (bad !== undefined) throw new LockstepError("invalid", `The address "${bad}" is not of the form HOST:PORT.`);
    this.link = new GrpcLink({ peer: "the resource-manager", addresses, credentials, leaseMs: keepaliveLeaseMs });
  }

  /** `areFilesShared` says that the cluster is known to see every path that this process does. */
  async submit(
    { spec, bundle, interceptors = [], uploads = [] }: PreparedJob,
    options: JobOptions,
    areFilesShared = false,
  ): Promise<JobStatus> {
    const { requestId = singleUseRequestId(), rows, signal } = options;
    const uploader = new Uploader(this.link, this.patienceMs, signal);
    const upload = (chunks: Chunks): Promise<string> => uploader.upload(chunks);
    for (const bytes of uploads) await upload(() => [bytes]);
    const withFiles = areFilesShared
      ? spec
      : await uploadLocalFiles(spec, { upload, statPaths: (paths) => this.statPaths(paths, signal) });
    const sent = { ...withFiles, inputs: await uploadStreams(withFiles.inputs ?? [], rows, uploader) };
    const submitWith = async (idOf: (code: Uint8Array) => Promise<string>): Promise<SubmitJobResponse> => {
      const code = { ...(bundle && { bundle: await idOf(bundle) }), interceptors: [] as InterceptorInit[] };
      for (const each of interceptors) code.interceptors.push({ ...each, bundle: await idOf(each.bundle) });
      const request = { spec: { ...sent, ...code, givenPaths: givenPathsOf(spec, rows, sent) }, requestId };
      return this.call(jobService.SubmitJob, request, callOptions(options));
    };
    const { job } = await this.sentBundles.submit((code) => upload(() => [code]), submitWith);
    if (sent.keepOutput)
      this.localOutputs.set(job!.jobId, { folder: spec.output!, overwrite: spec.overwrite ?? false });
    return toJobStatus(job!);
  }

  async resume(jobId: string, options: ResumeOptions): Promise<JobStatus> {
    const request = { ...toResumeRequest(options), jobId, requestId: options.requestId ?? singleUseRequestId() };
    const { job } = await this.call(jobService.ResumeJob, request, callOptions(options));
    return toJobStatus(job!);
  }

  async status(jobId: string, signal?: AbortSignal): Promise<JobStatus> {
    return toJobStatus((await this.call(jobService.GetJob, { jobId }, { signal })).job!);
  }

  async explain(jobId: string, signal?: AbortSignal): Promise<Explanation> {
    return toExplanation((await this.call(jobService.ExplainJob, { jobId }, { signal })).explanation!);
  }

  async cancel(jobId: string, signal?: AbortSignal): Promise<JobStatus> {
    const { job } = await this.call(jobService.CancelJob, { jobId }, callOptions({ signal }));
    return toJobStatus(job!);
  }

  /** A retry cannot tell a job that it has itself deleted from one that never was, so that is asked first. */
  async delete(jobId: string, signal?: AbortSignal): Promise<void> {
    await this.status(jobId, signal);
    await this.call(jobService.DeleteJob, { jobId, allowMissing: true }, callOptions({ signal }));
    this.localOutputs.delete(jobId);
  }

  /** Once it has seen the job it reconnects for as long as it takes, and gives the outage as the job's reason. */
  async *watch(jobId: string, signal?: AbortSignal): AsyncGenerator<JobStatus> {
    const first = (await this.call(jobService.GetJob, { jobId }, { signal })).job!;
    let latest = toJobStatus(first);
    yield latest;
    const { link } = this;
    async function* open(): AsyncGenerator<JobStatus> {
      try {
        for await (const { job } of link.stream(jobService.WatchJob, { jobId }, signal)) {
          // The request never changes, so the cluster does not send it each time.
          yield toJobStatus({ ...job!, request: first.request });
        }
      } catch (error) {
        const isNewOutage = hasCode(error, "unavailable") && latest.reason !== error.message;
        if (isNewOutage) yield { ...latest, reason: error.message };
        throw error;
      }
    }
    while (!isFinal(latest)) {
      for await (latest of resumeStream(open, { signal, pauseMs: () => reconnectPauseMs })) {
        yield latest;
        if (isFinal(latest)) return;
      }
    }
  }

  /**
   * As `watch`, on one stream, which is opened again for the jobs that have not ended. A job that is missing is reported
   * last, so that it hides no other's end.
   */
  async *watchMany(jobIds: readonly string[], signal?: AbortSignal): AsyncGenerator<JobStatus> {
    const open = new Map<string, JobStatus | undefined>(jobIds.map((jobId) => [jobId, undefined]));
    const unknown: string[] = [];
    let hasAnswered = false;
    const { link } = this;
    async function* follow(): AsyncGenerator<JobStatus> {
      try {
        for await (const { job, unknownJobId = "" } of link.stream(
          jobService.WatchJobs,
          { jobIds: [...open.keys()] },
          signal,
        )) {
          hasAnswered = true;
          if (job) {
            const status = toJobStatus(job);
            if (isFinal(status)) open.delete(status.jobId);
            else open.set(status.jobId, status);
            yield status;
          } else if (open.delete(unknownJobId)) unknown.push(unknownJobId);
        }
      } catch (error) {
        for (const [jobId, latest] of open) {
          if (!latest || !hasCode(error, "unavailable") || latest.reason === error.message) continue;
          open.set(jobId, { ...latest, reason: error.message });
          yield open.get(jobId)!;
        }
        throw error;
      }
    }
    const giveUpAtMs = systemTimers.clock.now() + this.patienceMs;
    const retries = (error: unknown): boolean =>
      hasCode(error, "unavailable") && (hasAnswered || systemTimers.clock.now() < giveUpAtMs);
    while (open.size > 0) yield* resumeStream(follow, { signal, retries, pauseMs: () => reconnectPauseMs });
    if (unknown.length > 0) throw new LockstepError("not-found", `There is no job ${someOf(unknown.map(quote))}.`);
  }

  async *jobs({ states = [], labels, team, signal }: JobFilter): AsyncGenerator<JobStatus> {
    const filter = { states: states.map((state) => `JOB_STATE_${state}` as const), labels: toNamedText(labels), team };
    let pageToken = "";
    do {
      const page = await this.call(jobService.ListJobs, { ...filter, pageToken }, callOptions({ signal }));
      yield* page.jobs.map(toJobStatus);
      pageToken = page.nextPageToken;
    } while (pageToken !== "");
  }

  async *logs(jobId: string, { follow, containerId, signal }: LogOptions): AsyncGenerator<LogLine> {
    let cursor = "";
    const open = (): AsyncIterable<GetLogsResponse> =>
      this.link.stream(jobService.GetLogs, { jobId, follow, containerId, cursor }, signal);
    if (follow) await this.status(jobId, signal);
    const forMs = Math.max(this.patienceMs, follow ? followOutageMs : 0);
    for await (const batch of resumeStream(open, { signal, forMs })) {
      cursor = batch.cursor;
      yield* batch.entries.map(toLogLine);
    }
  }

  /** Returns the job's result as UTF-8 JSON. */
  result(jobId: string, signal?: AbortSignal): Promise<Buffer> {
    return this.withRetries(async () => {
      const chunks: Buffer[] = [];
      for await (const { chunk } of this.link.stream(jobService.GetResult, { jobId }, signal)) chunks.push(chunk);
      signal?.throwIfAborted();
      return Buffer.concat(chunks);
    }, signal);
  }

  /** The records of a job that has ended, in batches. After a lost connection they go on from the last one given. */
  async *recordBatches(
    jobId: string,
    acceptsValues: boolean,
    signal?: AbortSignal,
  ): AsyncGenerator<GetRecordsResponse> {
    let cursor = "";
    const open = (): AsyncIterable<GetRecordsResponse> =>
      this.link.stream(jobService.GetRecords, { jobId, cursor, acceptsValues }, signal);
    for await (const batch of resumeStream(open, { signal, forMs: this.patienceMs })) {
      cursor = batch.cursor;
      yield batch;
    }
  }

  /** Waits for the job's end, and rejects with its cause unless that is a success. */
  async *records(jobId: string, signal?: AbortSignal): AsyncGenerator<unknown> {
    for await (const status of this.watch(jobId, signal)) if (isFinal(status)) break;
    for await (const batch of this.recordBatches(jobId, true, signal)) {
      for (const row of rowsIn(batch)) {
        signal?.throwIfAborted();
        yield row;
      }
    }
  }

  async listOutput(jobId: string, signal?: AbortSignal): Promise<Listing> {
    return parseListing(await buffer(this.outputFile(jobId, successFile, signal)));
  }

  download(jobId: string, destination: Destination, signal?: AbortSignal): Promise<JobOutput> {
    return fetchOutput((name) => this.outputFile(jobId, name, signal), destination);
  }

  /**
   * Fetches the output of a job that has ended, if it succeeded and its `--output` is on this machine alone. Returns
   * the status, with the folder in which the files are now.
   */
  async deliver(final: JobStatus, signal?: AbortSignal): Promise<JobStatus> {
    const { jobId, state } = final;
    const destination = this.localOutputs.get(jobId);
    const output = destination && state === "SUCCEEDED" && (await this.download(jobId, destination, signal));
    this.localOutputs.delete(jobId);
    return output ? { ...final, output } : final;
  }

  async workers(signal?: AbortSignal): Promise<WorkerStatus[]> {
    const { workers } = await this.call(clusterService.ListWorkers, {}, { signal });
    return workers.map(toWorkerStatus);
  }

  /** `fileError` says why the teams' file is refused, if it is. */
  async teams(signal?: AbortSignal): Promise<{ teams: TeamStatus[]; fileError: string }> {
    const { teams, fileError } = await this.call(clusterService.ListTeams, {}, { signal });
    return { teams: teams.map(toTeamStatus), fileError };
  }

  async drain(name: string, undo: boolean, signal?: AbortSignal): Promise<WorkerStatus> {
    const { worker } = await this.call(clusterService.DrainWorker, { name, undo }, callOptions({ signal }));
    return toWorkerStatus(worker!);
  }

  close(): void {
    this.link.close();
  }

  private async statPaths(all: readonly string[], signal: AbortSignal | undefined): Promise<PathInfo[]> {
    const found: PathInfo[] = [];
    while (found.length < all.length) {
      const request = { paths: all.slice(found.length, found.length + pathsPerCall) };
      found.push(...(await this.call(jobService.StatPaths, request, callOptions({ signal }))).paths);
    }
    return found;
  }

  private async *outputFile(jobId: string, name: string, signal: AbortSignal | undefined): AsyncGenerator<Buffer> {
    let offset = 0;
    const open = (): AsyncIterable<DownloadResponse> =>
      this.link.stream(jobService.Download, { jobId, name, offset }, signal);
    for await (const { chunk } of resumeStream(open, { signal, forMs: this.patienceMs })) {
      offset += chunk.length;
      yield chunk;
    }
  }

  private call<Request, Response>(
    method: ClientMethod<Request, Response>,
    request: NoInfer<Request>,
    options: CallOptions,
  ): Promise<Response> {
    return this.withRetries(() => this.link.call(method, request, options), options.signal);
  }

  private withRetries<Value>(attempt: () => Promise<Value>, signal: AbortSignal | undefined): Promise<Value> {
    return retry(systemTimers, attempt, { signal, forMs: this.patienceMs });
  }
}

function callOptions({ traceparent, signal }: ResumeOptions): CallOptions {
  return {
    timeoutMs: callTimeoutMs,
    signal,
    headers: traceparent && /^[\w-]+$/.test(traceparent) ? { traceparent } : {},
  };
}
