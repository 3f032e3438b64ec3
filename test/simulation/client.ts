// The cluster's user. It knows only the public API, and checks all that it is told.
import { isDeepStrictEqual } from "node:util";
import { hasCode } from "../../base/errors.js";
import { retry } from "../../base/retry.js";
import type { Link } from "../../cluster/rpc/transport.js";
import type { World } from "../../cluster/world.js";
import type { Job as Status } from "../../proto/generated/index.js";
import { clusterService, jobService } from "../../proto/schema.js";
import { clientToken, type Cluster } from "./cluster.js";
import { interceptorSpec, withInterceptors } from "./jobs/interceptors.js";
import { Job } from "./jobs/job.js";
import { secret } from "./world/machine.js";
import { SimulatedProcess } from "./world/process.js";
import { leaseMs } from "./world/timeline.js";

const hasEnded = ({ state }: Status): boolean => state !== "JOB_STATE_PENDING" && state !== "JOB_STATE_RUNNING";

export class Client {
  private readonly process: SimulatedProcess;
  private readonly world: World;
  private readonly link: Link;

  constructor(private readonly cluster: Cluster) {
    this.process = new SimulatedProcess(cluster.timeline, "client", "client");
    this.world = cluster.worldOf(this.process);
    const addresses = cluster.addressesOf("resource-manager");
    const credentials = { token: clientToken };
    this.link = this.world.transport.link({ peer: "the resource-manager", addresses, credentials, leaseMs });
  }

  /** Submits the job after `delayMs`, and follows it to its end. */
  run(job: Job, delayMs: number): void {
    this.cluster.jobs.push(job);
    this.process.deliver(delayMs, async () => {
      this.cluster.transcript.say?.("client", `submits ${job}`);
      await (job.resumes ? this.resume(job) : this.submit(job));
      await this.follow(job);
      job.isDone = true;
    });
  }

  cancel(job: Job): void {
    job.referee.noteCancel();
    this.process.deliver(1, async () => {
      const cancel = () => this.link.call(jobService.CancelJob, { jobId: job.id });
      const { clock } = this.world;
      const sentAtMs = clock.now();
      const { job: status } = await this.patiently(cancel, "conflict");
      job.referee.checkStatus(status);
      const { referee } = this.cluster;
      if (referee.isCalm && (!hasEnded(status) || clock.now() - sentAtMs > 2 * leaseMs))
        referee.fail("an end", `${job.name} is slow to end after a cancel, with no fault to excuse it.`);
    });
  }

  /** Drains a worker for a while, as an operator would. */
  drain(name: string, forMs: number): void {
    const order = (undo: boolean) =>
      this.patiently(() => this.link.call(clusterService.DrainWorker, { name, undo }), "conflict", "not-found");
    this.process.deliver(1, async () => {
      await order(false);
      await this.world.clock.sleep(forMs);
      await this.patiently(() => this.link.call(clusterService.ListWorkers, {}));
      await order(true);
    });
  }

  /** Repeats a call for as long as it fails as "unavailable", or with one of `codes`. */
  private patiently<Value>(attempt: () => Promise<Value>, ...codes): Promise<Value> {
    return retry(this.world, attempt, { retries: (error) => hasCode(error, "unavailable", ...codes) });
  }

  private async submit(job: Job): Promise<void> {
    const folder = job.common.output;
    for (const [name, text] of Object.entries(job.oldFiles)) {
      this.cluster.storage.files.set(`${folder}/${name}`, { bytes: Buffer.from(text), writer: this.process });
    }
    const chunks = () => [{ chunk: Buffer.from(job.name) }];
    const { id } = await this.patiently(() => this.link.upload(jobService.Upload, chunks));
    const { chains } = this.cluster;
    while (chains.linksOf(job).some(({ before }) => !before.id)) await this.world.clock.sleep(20);
    const request = {
      spec: { ...job.common, ...chains.specOf(job), ...job.kind.specOf(job, id), ...interceptorSpec(job, id) },
      requestId: job.name,
    };
    await this.accepted(job, () => this.link.call(jobService.SubmitJob, request));
  }

  private async resume(job: Job): Promise<void> {
    const request = { jobId: job.resumes.id, requestId: job.name };
    await this.accepted(job, () => this.link.call(jobService.ResumeJob, request));
    this.cluster.transcript.reach("job resumed");
  }

  private async accepted(job: Job, send: () => Promise<{ job: Status }>): Promise<void> {
    // An output folder that is away is refused as a mistake of the user's.
    const retries = (error): boolean =>
      hasCode(error, "unavailable") || error.message.startsWith("Cannot write to --output");
    job.referee.checkStatus((await retry(this.world, send, { retries })).job);
  }

  private async follow(job: Job): Promise<void> {
    const { random } = this.cluster;
    const status = await this.patiently(() => this.watch(job));
    if (status.state === "JOB_STATE_SUCCEEDED") await this.checkAnswer(job, status);
    else if (job.spec.commands && job.has.output) await this.download(job, "_SUCCESS");
    if (job.has.log) await this.checkLog(job);
    if (this.cluster.isObserved) await this.inspect(job);

    const isMendable = status.state === "JOB_STATE_CANCELLED" || ["throwing", "crashing"].includes(job.temper);
    const canResume =
      this.cluster.chains.allowsResuming(job) &&
      !job.spec.commands &&
      !["misconfigured", "oversized"].includes(job.temper);
    if (status.state === "JOB_STATE_SUCCEEDED" || !isMendable || !canResume || random.chance(0.4)) return;
    this.run(new Job(this.cluster, `${job.name}r`, job), random.between(1, 200));
  }

  private async watch(job: Job): Promise<Status> {
    try {
      for await (const { job: status } of this.link.stream(jobService.WatchJob, { jobId: job.id })) {
        job.referee.checkStatus(status);
        this.cluster.chains.checkStatus(job, status);
        job.referee.shownReason = status.reason;
        if (hasEnded(status)) return status;
      }
      throw new Error(`The watch of ${job.name} has ended before the job.`);
    } finally {
      job.referee.shownReason = undefined;
    }
  }

  private readAll(method, request: object) {
    return this.patiently(async () => {
      const responses = [];
      for await (const response of this.link.stream(method, request)) responses.push(response);
      return responses;
    });
  }

  private async readText(method, request: object): Promise<string> {
    return Buffer.concat((await this.readAll(method, request)).map(({ chunk }) => chunk)).toString();
  }

  private download(job: Job, name: string): Promise<string> {
    return this.readText(jobService.Download, { jobId: job.id, name });
  }

  private async checkAnswer(job: Job, { progress, output }: Status): Promise<void> {
    const result = JSON.parse(await this.readText(jobService.GetResult, { jobId: job.id }));
    const counters = Object.fromEntries(progress.counters.map(({ name, value }) => [name, value]));
    const files = {};
    const listed = output ? JSON.parse(await this.download(job, "_SUCCESS")).files : [];
    for (const { name } of listed) files[name] = await this.download(job, name);
    const given = { result, counters, files, endedEarly: progress.endedEarly ?? undefined };
    const expected = withInterceptors(job, job.kind.answerOf(job, result));
    job.referee.expectedFiles = expected.files;
    if (isDeepStrictEqual(given, expected)) return;
    const [shown, wanted] = [given, expected].map((answer) => JSON.stringify(answer).slice(0, 2_000));
    this.cluster.referee.fail("same bits", `${job.name} gives ${shown}, and without faults ${wanted}.`);
  }

  private async checkLog(job: Job): Promise<void> {
    const { referee } = this.cluster;
    const responses = await this.readAll(jobService.GetLogs, { jobId: job.id, follow: true });
    const lines = responses.flatMap(({ entries }) => entries.map(({ message }) => message));
    if (lines.some((line) => line.includes(secret.value)))
      referee.fail("telemetry", `The log of ${job.name} shows a secret.`);
    const mustHaveLines = referee.isCalm && job.final.job.state === "JOB_STATE_SUCCEEDED";
    if (mustHaveLines && lines.length < job.partitions)
      referee.fail("telemetry", `The log of ${job.name} lacks lines.`);
  }

  private async inspect(job: Job): Promise<void> {
    const call = (method, request: object) => this.patiently(() => this.link.call(method, request));
    job.referee.checkStatus((await call(jobService.GetJob, { jobId: job.id })).job);
    await call(jobService.ExplainJob, { jobId: job.id });
    const { jobs } = await call(jobService.ListJobs, {});
    for (const status of jobs.filter(hasEnded)) this.cluster.jobWithId(status.jobId).referee.checkStatus(status);
  }
}
