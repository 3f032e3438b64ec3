// Links to the jobs that a job is tied to.
import type { VNode } from "preact";
import type { Chain, ChainedJob } from "../../chain.js";
import { Badge, Card, JobLink, Note, Table } from "../parts.js";

interface ChainProps {
  jobId: string;
  chain: Chain;
}

/** A job and the one that resumes it have one name, so these links show the ids. */
export function ResumeLinks({ jobId, chain: { jobs } }: ChainProps): VNode {
  const { resumes } = jobs.find((job) => job.jobId === jobId)!;
  const line = (words: string, otherId: string): VNode => {
    const state = jobs.find((job) => job.jobId === otherId)?.state;
    return (
      <p key={otherId}>
        {words} <JobLink jobId={otherId} /> {state && <Badge state={state} />}
      </p>
    );
  };
  return (
    <>
      {resumes && line("It resumes", resumes)}
      {jobs.filter((job) => job.resumes === jobId).map((job) => line("It was resumed as", job.jobId))}
    </>
  );
}

export function ChainCard({ jobId, chain: { jobs, isCut } }: ChainProps): VNode | null {
  if (jobs.every(({ dependencies }) => dependencies.length === 0)) return null;
  const linkTo = (otherId: string): VNode => (
    <JobLink jobId={otherId} name={jobs.find((job) => job.jobId === otherId)?.name} />
  );
  const tiesOf = ({ dependencies, resumes }: ChainedJob): VNode => (
    <>
      {dependencies.map((otherId, at) => [at === 0 ? "After " : ", ", linkTo(otherId)])}
      {resumes && [dependencies.length > 0 ? "; resumes " : "Resumes ", linkTo(resumes)]}
    </>
  );
  return (
    <Card title="Chain">
      <Table
        wraps
        rows={jobs}
        keyOf={(job) => job.jobId}
        columns={[
          {
            heading: "Job",
            cell: (job) => (job.jobId === jobId ? <strong>{job.name} (this job)</strong> : <JobLink {...job} />),
          },
          { heading: "State", cell: ({ state }) => <Badge state={state} /> },
          { heading: "Order", cell: tiesOf },
        ]}
      />
      {isCut && <Note>These are the nearest {jobs.length} jobs of the chain.</Note>}
    </Card>
  );
}
