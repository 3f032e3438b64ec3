// The cluster's user. It knows only the public API, and checks all that it is told.
import { isDeepStrictEqual } from "node:util";
import { hasCode } from "../../base/errors.js";
import type { World } from "../../cluster/world.js";
import type { Job as Status } from "../../proto/generated/index.js";
import { clusterService, jobService } from "../../proto/schema.js";
import { Caller } from "./caller.js";
import { clientToken, type Cluster } from "./cluster.js";
import { interceptorSpec, withInterceptors } from "./jobs/interceptors.js";
import { Job } from "./jobs/job.js";
import { TeamClient } from "./team-client.js";
import { operator } from "./teams.js";
import { secret } from "./world/machine.js";
import { SimulatedProcess } from "./world/process.js";
import { leaseMs } from "./world/timeline.js";

const hasEnded = ({ state }: Status): boolean => state !== "JOB_STATE_PENDING" && state !== "JOB_STATE_RUNNING";

const isConflict = (error: unknown): boolean => hasCode(error, "conflict");

export class Client {
  /** How many teams are still following or listing their jobs. */
  busyTeams = 0;
  private readonly process: SimulatedProcess;
  private readonly world: World;
  /** By team. */
  private readonly callers = new Map<string, Caller>();

  constructor(private readonly cluster: Cluster) {
    this.process = new SimulatedProcess(cluster.timeline, "client", "client");
    this.world = cluster.worldOf(this.process);
    const { teams } = cluster;
    this.callers.set(operator, new Caller(cluster, this.world, () => clientToken));
    for (const team of teams?.names ?? [])
      this.callers.set(team, new Caller(cluster, this.world, () => teams.tokenOf(team)));
  }

  /** Has each team, and the operator, do something as a whole. */
  asEachTeam(action: (client: TeamClient) => Promise<void>): void {
    for (const [team, caller] of this.callers) {
      this.busyTeams++;
      this.process.deliver(1, async () => {
        await action(new TeamClient(this.cluster, this.world, caller, team));
        this.busyTeams--;
      });
    }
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
    const team = job.team !== operator && this.cluster.random.chance(0.7) ? job.team : operator;
    job.referee.noteCancel();
    this.cluster.referee.teams?.noteCancel(job, team);
    this.process.deliver(1, async () => {
      const { clock } = this.world;
      const sentAtMs = clock.now();
      const { job: status } = await this.callers.get(team).call(jobService.CancelJob, { jobId: job.id }, isConflict);
      job.referee.checkStatus(status);
      const { referee } = this.cluster;
      if (referee.isCalm && (!hasEnded(status) || clock.now() - sentAtMs > 2 * leaseMs))
        referee.fail("an end", `${job.name} is slow to end after a cancel, with no fault to excuse it.`);
    });
  }

  /** Drains a worker for a while, as an operator would. */
  drain(name: string, forMs: number): void {
    const caller = this.callers.get(operator);
    const order = (undo: boolean) =>
      caller.call(clusterService.DrainWorker, { name, undo }, (error) => hasCode(error, "conflict", "not-found"));
    this.process.deliver(1, async () => {
      await order(false);
      await this.world.clock.sleep(forMs);
      await caller.call(clusterService.ListWorkers, {});
      await order(true);
    });
  }

  private callerOf({ team }: Job): Caller {
    return this.callers.get(team);
  }

  private async submit(job: Job): Promise<void> {
    const folder = job.common.output;
    for (const [name, text] of Object.entries(job.oldFiles)) {
      this.cluster.storage.files.set(`${folder}/${name}`, { bytes: Buffer.from(text), writer: this.process });
    }
    const chunks = () => [{ chunk: Buffer.from(job.name) }];
    const caller = this.callerOf(job);
    const { id } = await caller.patiently(() => caller.link.upload(jobService.Upload, chunks));
    const { chains } = this.cluster;
    while (chains.linksOf(job).some(({ before }) => !before.id)) await this.world.clock.sleep(20);
    const request = {
      spec: { ...job.common, ...chains.specOf(job), ...job.kind.specOf(job, id), ...interceptorSpec(job, id) },
      requestId: job.name,
    };
    await this.accepted(job, jobService.SubmitJob, request);
  }

  private async resume(job: Job): Promise<void> {
    const request = { jobId: job.resumes.id, requestId: job.name };
    await this.accepted(job, jobService.ResumeJob, request);
    this.cluster.transcript.reach("job resumed");
  }

  private async accepted(job: Job, method, request: object): Promise<void> {
    const { teams } = this.cluster.referee;
    const retries = (error): boolean => {
      // A team's limit passes when one of its jobs ends, or its ceiling is raised again.
      const isAtLimit = teams !== undefined && hasCode(error, "too-large");
      if (isAtLimit) teams.checkRefusal(job, error.message);
      // An output folder that is away is refused as a mistake of the user's.
      return isAtLimit || error.message.startsWith("Cannot write to --output");
    };
    job.referee.checkStatus((await this.callerOf(job).call(method, request, retries)).job);
    job.isAccepted = true;
  }

  private async follow(job: Job): Promise<void> {
    const { random } = this.cluster;
    const status = await this.callerOf(job).patiently(() => this.watch(job));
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
      for await (const { job: status } of this.callerOf(job).link.stream(jobService.WatchJob, { jobId: job.id })) {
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

  private async readText(job: Job, method, request: object = {}): Promise<string> {
    const responses = await this.callerOf(job).readAll(method, { jobId: job.id, ...request });
    return Buffer.concat(responses.map(({ chunk }) => chunk)).toString();
  }

  private download(job: Job, name: string): Promise<string> {
    return this.readText(job, jobService.Download, { name });
  }

  private async checkAnswer(job: Job, { progress, output }: Status): Promise<void> {
    const result = JSON.parse(await this.readText(job, jobService.GetResult));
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
    const responses = await this.callerOf(job).readAll(jobService.GetLogs, { jobId: job.id, follow: true });
    const lines = responses.flatMap(({ entries }) => entries.map(({ message }) => message));
    if (lines.some((line) => line.includes(secret.value)))
      referee.fail("telemetry", `The log of ${job.name} shows a secret.`);
    const mustHaveLines = referee.isCalm && job.final.job.state === "JOB_STATE_SUCCEEDED";
    // A map job logs a line for each row, and one that resumes another may have few rows left.
    const leastLines = job.kind.name === "map" ? Math.min(job.partitions, job.calledRows) : job.partitions;
    if (mustHaveLines && lines.length < leastLines) referee.fail("telemetry", `The log of ${job.name} lacks lines.`);
  }

  private async inspect(job: Job): Promise<void> {
    const call = (method, request: object) => this.callerOf(job).call(method, request);
    job.referee.checkStatus((await call(jobService.GetJob, { jobId: job.id })).job);
    await call(jobService.ExplainJob, { jobId: job.id });
    const { jobs } = await call(jobService.ListJobs, {});
    for (const status of jobs.filter(hasEnded)) this.cluster.jobWithId(status.jobId).referee.checkStatus(status);
  }
}
