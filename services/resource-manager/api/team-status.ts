// Each team's limits and what it uses of them, for ListTeams and the metrics.
import type { Metrics } from "../../../cluster/telemetry/metrics.js";
import type { Team } from "../../../proto/generated/index.js";
import type { Leadership, Term } from "../leadership.js";
import { maySee, type CurrentTeams } from "../teams/teams.js";

const ifFinite = (limit: number): number | undefined => (Number.isFinite(limit) ? limit : undefined);

/** The teams that `viewer` may see, by name. */
export function describeTeams({ jobs, allocator, coreSeconds }: Term, teams: CurrentTeams | undefined, viewer: string): Team[] {
  const seen = teams?.().all.filter(({ name }) => maySee(viewer, name)) ?? [];
  allocator.followTeams();
  const sums = coreSeconds();
  return seen
    .sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }))
    .map(({ name, cores, maxCores, maxPriority, maxJobs }) => {
      const { share = 0, usedCores = 0 } = allocator.teams.get(name) ?? {};
      const own = [...jobs.index.byTeam.get(name)];
      const runningJobs = own.filter(({ state }) => state === "JOB_STATE_RUNNING").length;
      return {
        ...{ name, cores, shareCores: share, maxCores: ifFinite(maxCores), maxPriority: ifFinite(maxPriority), maxJobs },
        ...{ usedCores, pendingJobs: own.length - runningJobs, runningJobs, coreSeconds: sums.get(name) ?? 0 },
      };
    });
}

/** Only the leader reports them, so that a sum over the replicas is right. */
export function observeTeams(metrics: Metrics, leadership: Leadership, teams: CurrentTeams): void {
  const byTeam = (field: Exclude<keyof Team, "name" | `_${string}`>) => (): Record<string, number> => {
    const all = leadership.term ? describeTeams(leadership.term, teams, "") : [];
    return Object.fromEntries(all.flatMap((team) => (team[field] === undefined ? [] : [[team.name, team[field]]])));
  };
  metrics.gauges("lockstep_team_share_cores", "The cores that a team is guaranteed now.", "team", byTeam("shareCores"));
  metrics.gauges("lockstep_team_max_cores", "A team's ceiling.", "team", byTeam("maxCores"));
  metrics.gauges("lockstep_team_used_cores", "The cores that a team's containers hold.", "team", byTeam("usedCores"));
  metrics.gauges("lockstep_team_pending_jobs", "A team's jobs that have not started.", "team", byTeam("pendingJobs"));
  metrics.gauges("lockstep_team_running_jobs", "A team's jobs that have started and not ended.", "team", byTeam("runningJobs"));
  metrics.gauges("lockstep_team_core_seconds_total", "A team's cores, summed over time.", "team", byTeam("coreSeconds"), "Counter");
  metrics.gauge("lockstep_teams_file_refused", "1 while the teams' file is bad, and an earlier one holds.", () => Number(teams().fileError !== ""));
}
