import { randomUUID } from "node:crypto";
import { jobService } from "../../proto/schema.js";
import { hasCode, LockstepError } from "../errors.js";
import type { Credentials } from "../rpc/credentials.js";
import { Link, type CallOptions } from "../rpc/link.js";
import { pause, whileUnavailable } from "../rpc/retry.js";
import { toResumeRequest, type ResumeOptions } from "./job-options.js";
import { isFinal, toJobStatus, type JobStatus } from "./job-status.js";
import type { PreparedJob } from "./prepare.js";

const uploadChunkBytes = 1024 * 1024;
/** A submission lists and checks its inputs, which can be many. */
const callTimeoutMs = 120_000;
const keepaliveLeaseMs = 8_000;
const rewatchMs = 100;

export interface ConnectionOptions {
  /** `host:port`, or several with commas between them. */
  readonly address: string;
  readonly credentials: Credentials;
  /** For how long a call is repeated while no resource-manager answers. */
  readonly patienceMs: number;
}

/** The public API, with each call repeated until a leading resource-manager answers. */
export class Connection {
  private readonly link: Link;

  constructor(private readonly options: ConnectionOptions) {
    const addresses = options.address.split(",").map((address) => address.trim());
    const bad = addresses.find((address) => !/^(\[[0-9a-f:.]+\]|[\w.-]+):\d{1,5}$/i.test(address));
    if (bad !== undefined) throw new LockstepError("invalid", `The address "${bad}" is not of the form HOST:PORT.`);
    const { credentials } = options;
    this.link = new Link({ peer: "the resource-manager", addresses, credentials, leaseMs: keepaliveLeaseMs });
  }

  async submit({ spec, bundle }: PreparedJob, options: ResumeOptions): Promise<JobStatus> {
    const { requestId = randomUUID(), signal } = options;
    const uploaded =
      bundle && (await this.patiently(() => this.link.upload(jobService.Upload, () => chunksOf(bundle)), signal));
    const request = { spec: { ...spec, ...(uploaded && { bundle: uploaded.id }) }, requestId };
    const { job } = await this.patiently(
      () => this.link.call(jobService.SubmitJob, request, callOptions(options)),
      signal,
    );
    return toJobStatus(job!);
  }

  async resume(jobId: string, options: ResumeOptions): Promise<JobStatus> {
    const request = { ...toResumeRequest(options), jobId, requestId: options.requestId ?? randomUUID() };
    const { job } = await this.patiently(
      () => this.link.call(jobService.ResumeJob, request, callOptions(options)),
      options.signal,
    );
    return toJobStatus(job!);
  }

  async status(jobId: string, signal?: AbortSignal): Promise<JobStatus> {
    return toJobStatus(
      (await this.patiently(() => this.link.call(jobService.GetJob, { jobId }, { signal }), signal)).job!,
    );
  }

  async cancel(jobId: string, signal?: AbortSignal): Promise<JobStatus> {
    const { job } = await this.patiently(
      () => this.link.call(jobService.CancelJob, { jobId }, callOptions({ signal })),
      signal,
    );
    return toJobStatus(job!);
  }

  /** Once it has seen the job it reconnects for as long as it takes, and gives the outage as the job's reason. */
  async *watch(jobId: string, signal?: AbortSignal): AsyncGenerator<JobStatus> {
    let latest = await this.status(jobId, signal);
    yield latest;
    while (!isFinal(latest)) {
      try {
        for await (const { job } of this.link.stream(jobService.WatchJob, { jobId }, signal))
          yield (latest = toJobStatus(job!));
      } catch (error) {
        if (!hasCode(error, "unavailable")) throw error;
        if (latest.reason !== error.message) yield (latest = { ...latest, reason: error.message });
        await pause(rewatchMs, signal);
      }
      signal?.throwIfAborted();
    }
  }

  /** As UTF-8 JSON. */
  result(jobId: string, signal?: AbortSignal): Promise<Buffer> {
    return this.patiently(async () => {
      const chunks: Buffer[] = [];
      for await (const { chunk } of this.link.stream(jobService.GetResult, { jobId }, signal)) chunks.push(chunk);
      signal?.throwIfAborted();
      return Buffer.concat(chunks);
    }, signal);
  }

  close(): void {
    this.link.close();
  }

  private patiently<Value>(attempt: () => Promise<Value>, signal: AbortSignal | undefined): Promise<Value> {
    return whileUnavailable(attempt, { signal, forMs: this.options.patienceMs });
  }
}

function callOptions({ traceparent, signal }: ResumeOptions): CallOptions {
  return {
    timeoutMs: callTimeoutMs,
    signal,
    headers: traceparent && /^[\w-]+$/.test(traceparent) ? { traceparent } : {},
  };
}

function* chunksOf(bytes: Uint8Array): Generator<{ chunk: Uint8Array }> {
  for (let start = 0; start < bytes.length; start += uploadChunkBytes)
    yield { chunk: bytes.subarray(start, start + uploadChunkBytes) };
}
