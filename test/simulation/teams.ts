// The teams of a seed that has any, and what the operator does to their file while the jobs run.
import type { Tuning } from "../../services/resource-manager/context.js";
import { Teams, type TeamSettings } from "../../services/resource-manager/teams/teams.js";
import type { Cluster } from "./cluster.js";
import { leaseMs } from "./world/timeline.js";

/** The team of the jobs that are submitted with the cluster's own client token. */
export const operator = "";

export class TeamsFile {
  /** What every resource-manager reads. */
  current: Teams;
  /** Small enough for a few jobs to come to the backlog, to promotion and to the stored history. */
  readonly tuning: Tuning;
  readonly names: string[];

  /** Together the teams may be guaranteed more than `clusterCores`. */
  constructor(
    private readonly cluster: Cluster,
    clusterCores: number,
  ) {
    const { random } = cluster;
    this.names = ["red", "green", "blue"].slice(0, random.between(2, 3));
    const draw = (name: string): TeamSettings => {
      const cores = random.between(random.chance(0.1) ? 0 : 1, Math.ceil(clusterCores / this.names.length) + 1);
      const maxCores = random.chance(0.5) ? Infinity : Math.max(2, cores + random.between(0, 2));
      const maxJobs = random.chance(0.15) ? 2 : 100;
      return { name, tokens: [`${name}-token`], cores, maxCores, maxJobs, maxPriority: Infinity };
    };
    this.current = new Teams(this.names.map(draw));
    this.tuning = {
      windowJobs: random.pick([1, 1, 1, 2]),
      startsToPromote: random.pick([1, 2, Infinity, Infinity]),
      segmentJobs: random.between(1, 3),
    };
  }

  /** The operator has no guarantee and no limits. */
  settingsOf(team: string): Pick<TeamSettings, "cores" | "maxCores" | "maxJobs"> {
    return this.current.byName.get(team) ?? { cores: 0, maxCores: Infinity, maxJobs: Infinity };
  }

  /** The newest one. */
  tokenOf(team: string): string {
    return this.current.byName.get(team).tokens.at(-1);
  }

  /** The first team has most jobs, so that it borrows and has a queue. */
  drawOwner(): string {
    const { random } = this.cluster;
    return random.chance(0.1) ? operator : random.pick([this.names[0], this.names[0], ...this.names]);
  }

  /** Schedules the changes to the file. Like a drain or a cancel, they excuse nothing. */
  planChanges(): void {
    const { random, timeline } = this.cluster;
    const soonMs = (): number => random.between(300, leaseMs);
    if (random.chance(0.25)) timeline.after(soonMs(), () => this.rotateToken(random.pick(this.names)));
    if (random.chance(0.3)) timeline.after(soonMs(), () => this.lowerCeiling());
  }

  private rotateToken(team: string): void {
    const { random, timeline } = this.cluster;
    const [old, fresh] = [this.tokenOf(team), random.hex(8)];
    this.change(team, { tokens: [old, fresh] });
    timeline.after(random.between(1, leaseMs), () => this.change(team, { tokens: [fresh] }));
  }

  /** It picks a team that has containers. The ceiling is raised again in the end, since a job that it cannot hold waits for that. */
  private lowerCeiling(): void {
    const { random, timeline, jobs, chains, assigned } = this.cluster;
    const team = random.pick(assigned)?.job.team || this.names[0];
    const { cores, maxCores } = this.settingsOf(team);
    // A job whose wait for another ends under too low a ceiling fails, as it would have been refused.
    const chained = jobs.filter((job) => job.team === team && chains.linksOf(job).length > 0);
    const lowered = Math.max(1, cores, ...chained.map(({ gangCores }) => gangCores));
    this.change(team, { maxCores: lowered });
    timeline.after(random.between(1, random.pick([1, 6]) * leaseMs), () => this.change(team, { maxCores }));
  }

  private change(team: string, changes: Partial<TeamSettings>): void {
    this.cluster.transcript.say?.("operator", `changes team ${team}: ${Object.entries(changes).join(" ")}`);
    this.current = new Teams(this.current.all.map((each) => (each.name === team ? { ...each, ...changes } : each)));
  }

  toString(): string {
    const teams = this.current.all.map(({ name, cores, maxCores }) => `${name} (${cores} to ${maxCores} cores)`);
    return `${teams.join(", ")}; ${Object.entries(this.tuning).join(" ")}`;
  }
}
