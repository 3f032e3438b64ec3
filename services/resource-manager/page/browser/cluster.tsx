// The view of the cluster: each team's share and queue, and what runs on each worker.
import type { VNode } from "preact";
import { formatDuration, formatSize } from "../../../../base/quantities.js";
import { counted } from "../../../../base/wording.js";
import type { ClusterView, Queue, Tenant } from "../cluster-view.js";
import { queryOf, useTitle } from "./address.js";
import { call, usePolled } from "./api.js";
import { formatNumber } from "./format.js";
import { Badge, Card, JobLink, Linked, Meter, Note, Problem, Table } from "./parts.js";

const JobCount = ({ count, team, state }: { count: number; team: string; state: string }): VNode =>
  count === 0 ? <>0</> : <a href={`#/${queryOf({ state, team })}`}>{formatNumber(count)}</a>;

const Teams = ({ teams }: ClusterView): VNode => (
  <Card title="Teams">
    <Table
      wraps
      rows={teams}
      keyOf={({ name }) => name}
      columns={[
        { heading: "Team", cell: ({ name }) => <a href={`#/${queryOf({ team: name })}`}>{name}</a> },
        {
          heading: "Cores in use, of its share",
          cell: ({ usedCores, shareCores }) => (
            <Meter value={usedCores} max={shareCores}>
              {usedCores} of {formatNumber(shareCores)}
              {usedCores > shareCores && <span class="note">, {formatNumber(usedCores - shareCores)} borrowed</span>}
            </Meter>
          ),
        },
        { heading: "Ceiling", cell: ({ maxCores }) => maxCores ?? "none", isNumber: true },
        {
          heading: "Running",
          cell: (team) => <JobCount count={team.runningJobs} team={team.name} state="running" />,
          isNumber: true,
        },
        {
          heading: "Pending",
          cell: (team) => <JobCount count={team.pendingJobs} team={team.name} state="pending" />,
          isNumber: true,
        },
        { heading: "Core-hours so far", cell: ({ coreSeconds }) => (coreSeconds / 3_600).toFixed(1), isNumber: true },
      ]}
    />
  </Card>
);

const TeamQueue = ({ team, length, jobs, nowMs }: Queue & { nowMs: number }): VNode => (
  <Card title={team ? `Queue of team ${team}` : "Queue"}>
    <Table
      wraps
      rows={jobs}
      keyOf={({ jobId }) => jobId}
      columns={[
        { heading: "Job", cell: (job) => <JobLink {...job} /> },
        { heading: "Priority", cell: ({ priority }) => priority, isNumber: true },
        {
          heading: "Waiting",
          cell: ({ sinceMs }) => (sinceMs ? formatDuration(Math.max(0, nowMs - sinceMs)) : "again"),
          isNumber: true,
        },
        { heading: "Why", cell: ({ reason }) => <Linked text={reason} /> },
      ]}
    />
    {length > jobs.length && (
      <Note>
        <a href={`#/${queryOf({ state: "pending", team })}`}>{counted(length - jobs.length, "more job")}</a>
      </Note>
    )}
  </Card>
);

const Tenants = ({ tenants }: { tenants: Tenant[] }): VNode => (
  <ul class="plain">
    {tenants.map(({ job, containers, cores }) => (
      <li key={job?.jobId ?? ""}>
        {job ? <JobLink {...job} /> : "Other teams"} {job?.team && <span class="tag">team {job.team}</span>}{" "}
        <span class="note">
          {counted(containers, "container")}, {counted(cores, "core")}
        </span>
      </li>
    ))}
  </ul>
);

const Granted = ({ free, max, format }: { free: number; max: number; format: (amount: number) => string }): VNode => (
  <Meter value={max - free} max={max}>
    {format(max - free)} of {format(max)}
  </Meter>
);

const Workers = ({ workers }: ClusterView): VNode => (
  <Table
    wraps
    rows={workers}
    keyOf={({ name }) => name}
    columns={[
      { heading: "Worker", cell: ({ name }) => name },
      {
        heading: "State",
        cell: ({ state, reason }) => (
          <>
            <Badge state={state} /> <span class="note">{reason}</span>
          </>
        ),
      },
      {
        heading: "Cores granted",
        cell: (worker) => <Granted free={worker.freeCores} max={worker.cores} format={String} />,
      },
      {
        heading: "Memory granted",
        cell: (worker) => <Granted free={worker.freeMemoryBytes} max={worker.memoryBytes} format={formatSize} />,
      },
      {
        heading: "Runs",
        cell: ({ tenants }) => (tenants.length > 0 ? <Tenants tenants={tenants} /> : <span class="note">nothing</span>),
      },
    ]}
  />
);

export function Cluster(): VNode {
  const { value: view, error } = usePolled("cluster", (signal) => call<ClusterView>("GET", "cluster", signal));
  useTitle("Cluster");
  return (
    <>
      <h1>Cluster</h1>
      <Problem text={error} />
      {view && (
        <>
          {view.teams.length > 0 && <Teams {...view} />}
          <Card title="Workers">
            {view.workers.length > 0 ? <Workers {...view} /> : <Note>No worker has registered.</Note>}
          </Card>
          {view.queues.map((queue) => (
            <TeamQueue key={queue.team} {...queue} nowMs={view.nowMs} />
          ))}
          {view.queues.length === 0 && (
            <Card title="Queue">
              <Note>No job is waiting.</Note>
            </Card>
          )}
        </>
      )}
    </>
  );
}
