// A team's service that looks after all its jobs at once: it follows them on one stream, lists them, and finds that the
// other teams' jobs do not exist for it.
import { hasCode } from "../../base/errors.js";
import type { World } from "../../cluster/world.js";
import type { Job as Status } from "../../proto/generated/index.js";
import { jobService } from "../../proto/schema.js";
import { hasEnded } from "../../services/resource-manager/jobs/active-job.js";
import type { Caller } from "./caller.js";
import type { Check } from "./checks/referee.js";
import type { Cluster } from "./cluster.js";
import type { Job } from "./jobs/job.js";
import { operator } from "./teams.js";

const lookForJobsMs = 400;

const refusalOf = (call: Promise<unknown>): Promise<Error | undefined> =>
  call.then(
    () => undefined,
    (error) => error,
  );

export class TeamClient {
  /** The jobs whose end WatchJobs has given. */
  private readonly ended = new Set<Job>();

  constructor(
    private readonly cluster: Cluster,
    private readonly world: World,
    private readonly caller: Caller,
    private readonly team: string,
  ) {}

  /** Follows the team's jobs to their ends. Those that are accepted meanwhile go on the next stream. */
  async follow(): Promise<void> {
    const { jobs, teams } = this.cluster;
    const { maxCores } = teams.settingsOf(this.team);
    const open = (): Job[] => jobs.filter((job) => job.team === this.team && !this.ended.has(job));
    while (open().length > 0) {
      await this.world.clock.sleep(lookForJobsMs);
      const accepted = open().filter(({ isAccepted }) => isAccepted);
      if (accepted.length === 0) continue;
      await Promise.all([this.watch(accepted), this.tryOthersJob()]);
      await this.checkListing({ isLeaderNew: false });
    }
    if (maxCores < Infinity) await this.trySubmitting(maxCores + 1);
  }

  /** While a fault is felt, a leader may lack the jobs that another has just accepted. A new one has read them all. */
  async checkListing({ isLeaderNew }: { isLeaderNew: boolean }): Promise<void> {
    const { jobs, referee, random } = this.cluster;
    const expected = jobs.filter((job) => job.isAccepted && this.maySee(job));
    const wasDisturbed = referee.isDisturbed;
    const listed: Status[] = [];
    const request = { pageSize: random.pick([0, 2]), pageToken: "" };
    do {
      const page = await this.caller.call(jobService.ListJobs, request);
      listed.push(...page.jobs);
      request.pageToken = page.nextPageToken;
    } while (request.pageToken);

    for (const status of listed) {
      const job = this.cluster.jobWithId(status.jobId);
      if (!this.maySee(job)) this.fail("teams apart", `is shown ${job.name} in a listing.`);
      if (isLeaderNew && !hasEnded(status)) this.fail("whole listings", `is shown ${job.name} as ${status.state}.`);
      job.referee.checkStatus(status);
    }
    for (const { id, name } of isLeaderNew || !(wasDisturbed || referee.isDisturbed) ? expected : []) {
      const times = listed.filter(({ jobId }) => jobId === id).length;
      if (times !== 1) this.fail("whole listings", `is shown ${name} ${times} times in a listing.`);
    }
  }

  /** After a break, it opens the stream again with the ids whose end has not come. */
  private async watch(jobs: readonly Job[]): Promise<void> {
    const open = (): Job[] => jobs.filter((job) => !this.ended.has(job));
    let wasBroken = false;
    await this.caller.patiently(async () => {
      const hidden = this.pickHidden();
      const jobIds = [...open(), ...(hidden ? [hidden] : [])].map(({ id }) => id);
      const isResumed = wasBroken;
      for await (const { job: status, unknownJobId } of this.caller.link.stream(jobService.WatchJobs, { jobIds })) {
        wasBroken = true;
        if (status) this.takeStatus(status, isResumed);
        else if (unknownJobId !== hidden?.id) this.fail("each end once", `is told that ${unknownJobId} is unknown.`);
      }
    });
    for (const { name } of open()) this.fail("each end once", `has missed the end of ${name}.`);
  }

  private takeStatus(status: Status, isResumed: boolean): void {
    const job = this.cluster.jobWithId(status.jobId);
    if (!this.maySee(job)) this.fail("teams apart", `is shown ${job.name} in a watch.`);
    if (this.ended.has(job)) this.fail("each end once", `hears of ${job.name} after its end.`);
    job.referee.checkStatus(status);
    if (!hasEnded(status)) return;
    this.ended.add(job);
    if (isResumed) this.cluster.transcript.reach("WatchJobs resumed");
  }

  private async tryOthersJob(): Promise<void> {
    const { caller, cluster } = this;
    const job = this.pickHidden();
    if (!job) return;
    const name = cluster.random.pick([
      ...["GetJob", "CancelJob", "DeleteJob", "ResumeJob", "ExplainJob"],
      ...["WatchJob", "GetLogs", "GetResult"],
    ]);
    const method = jobService[name];
    const request = { jobId: job.id };
    const refusal = await refusalOf(
      method.responseStream ? caller.readAll(method, request) : caller.call(method, request),
    );
    if (hasCode(refusal, "not-found")) cluster.transcript.reach("another team's job not found");
    else this.fail("teams apart", `calls ${name} on ${job.name}, and gets ${refusal?.message ?? "an answer"}.`);
  }

  /** For a job that is larger than the team's ceiling. */
  private async trySubmitting(cores: number): Promise<void> {
    const spec = { commands: { groups: [{ name: "server", command: ["train"], cores }] } };
    const refusal = await refusalOf(this.caller.call(jobService.SubmitJob, { spec }));
    if (hasCode(refusal, "too-large")) this.cluster.transcript.reach("job refused at the ceiling");
    else this.fail("team limits", `submits a job of ${cores} cores, and gets ${refusal?.message ?? "an answer"}.`);
  }

  private pickHidden(): Job | undefined {
    return this.cluster.random.pick(this.cluster.jobs.filter((job) => job.id && !this.maySee(job)));
  }

  private maySee(job: Job): boolean {
    return this.team === operator || this.team === job.team;
  }

  private fail(check: Check, predicate: string): void {
    this.cluster.referee.fail(check, `Team ${this.team || "operator"} ${predicate}`);
  }
}
