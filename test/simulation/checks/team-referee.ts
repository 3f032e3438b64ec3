// The checks of what a team is told about its jobs, and of the jobs that it may submit.
import { keys } from "../../../cluster/storage-layout.js";
import type { Job as Status } from "../../../proto/generated/index.js";
import type { Cluster } from "../cluster.js";
import type { Job } from "../jobs/job.js";
import { storageLocation } from "../world/storage.js";
import { hasZnode } from "./backlog.js";

export class TeamReferee {
  /** The jobs whose status has said that they are in the backlog. */
  private readonly backlog = new Set<Job>();
  /** Who has asked to cancel each job, as a status would name them. */
  private readonly cancellers = new Map<Job, string[]>();

  constructor(private readonly cluster: Cluster) {
    const { storage, transcript } = cluster;
    storage.readListeners.push((path) => {
      if (path.startsWith(`${storageLocation}/${keys.history()}`)) transcript.reach("history read by a new leader");
    });
    storage.writeListeners.push((path) => {
      const isStillThere = (job: Job): boolean =>
        !job.final && !hasZnode(cluster, job) && !cluster.referee.grants.jobs.has(job);
      if (/\/terms\/\d+$/.test(path) && [...this.backlog].some(isStillThere))
        transcript.reach("backlog taken over by a new leader");
    });
  }

  noteCancel(job: Job, team: string): void {
    this.cancellers.set(job, [...(this.cancellers.get(job) ?? []), team || "operator"]);
  }

  checkStatus(job: Job, { team = "", state, reason, error, cancelledBy }: Status): void {
    const { referee, transcript } = this.cluster;
    if (team !== job.team) referee.fail("teams apart", `${job.name} of team ${job.team} is shown as ${team}'s.`);
    if (state === "JOB_STATE_CANCELLED" && !this.cancellers.get(job)?.includes(cancelledBy))
      referee.fail("true final state", `${job.name} is shown as cancelled by ${cancelledBy}.`);
    this.checkWords(job, `${reason} ${error}`);
    if (/^Waiting in .* queue, behind/.test(reason)) {
      this.backlog.add(job);
      transcript.reach("job in the backlog");
    }
  }

  /** For all that is said to a job's team, or to its application-master. */
  checkWords(job: Job, words: string): void {
    const named = this.cluster.jobs.find(({ id, team }) => id && team !== job.team && words.includes(id));
    if (named) this.cluster.referee.fail("teams apart", `${job.name} is told of ${named.name}: ${words}`);
  }

  /** The job's submission is about to be stored. Two leaders at once cannot count together, so a fault excuses it. */
  checkAcceptance(job: Job): void {
    const { teams, referee, jobs } = this.cluster;
    const unfinished = jobs.filter((other) => other !== job && other.team === job.team && other.id && !other.final);
    if (referee.isCalm && unfinished.length >= teams.settingsOf(job.team).maxJobs)
      referee.fail("team limits", `${job.name} is accepted beside ${unfinished.length} jobs of its team.`);
  }

  /** A job has been refused as too large. After a fault, a leader may still count a job that another has ended. */
  checkRefusal(job: Job, message: string): void {
    const { teams, referee, jobs, transcript } = this.cluster;
    const ceiling = Number(/ceiling is (\d+)/.exec(message)?.[1]);
    const others = jobs.filter(
      (other) => other !== job && other.team === job.team && !(other.isDone && referee.isCalm),
    );
    if (job.gangCores > ceiling) transcript.reach("job refused at the ceiling");
    else if (others.length >= teams.settingsOf(job.team).maxJobs) transcript.reach("job refused at its team's limit");
    else referee.fail("team limits", `${job.name} is refused: ${message}`);
  }
}
