// How far a map job has come with its rows, and a job of command groups with its instances.
import type { VNode } from "preact";
import { formatDuration } from "../../../../../base/quantities.js";
import { isFinal, type GroupStatus, type JobStatus, type RowStatus } from "../../../../../client/status.js";
import { formatNumber } from "../format.js";
import { Card, Facts, Linked, Meter, Note, Table } from "../parts.js";

interface Failure {
  _failure: { file?: string; row?: number; error: string };
}

function FailedRows({ lines }: { lines: readonly string[] }): VNode {
  const rows = lines.map((line) => {
    // The cells stay text, since parsing would round a long id. `_failure` is the last column.
    const cells = `${line.slice(0, line.lastIndexOf('"_failure":{')).replace(/,$/, "")}}`;
    return { ...(JSON.parse(line) as Failure)._failure, cells };
  });
  return (
    <Table
      wraps
      rows={rows}
      columns={[
        { heading: "Failed row", cell: ({ file = "", row }) => `${file} row ${row}` },
        { heading: "Error", cell: ({ error }) => error },
        { heading: "Its cells", cell: ({ cells }) => <code class="brief">{cells}</code> },
      ]}
    />
  );
}

export function Rows({
  job,
  rows,
  failedRows,
}: {
  job: JobStatus;
  rows: RowStatus;
  failedRows: readonly string[];
}): VNode {
  const { total, done, failed, retries, perSecond, leftMs } = rows;
  return (
    <Card title="Rows">
      <Meter value={done} max={total}>
        {formatNumber(done)} of {formatNumber(total)} rows
      </Meter>
      <Facts
        facts={[
          ["Time left", !isFinal(job) && (leftMs === undefined ? "not known yet" : `about ${formatDuration(leftMs)}`)],
          ["Rows a second", perSecond && formatNumber(Number(perSecond.toPrecision(3)))],
          ["Failed", formatNumber(failed)],
          ["Retries", formatNumber(retries)],
        ]}
      />
      {failedRows.length > 0 && <FailedRows lines={failedRows} />}
      {failed > failedRows.length && (
        <Note>
          {job.state === "SUCCEEDED"
            ? "The file failures.jsonl has all the rows that failed."
            : "The log names the first rows that have failed. They are listed here once the job has succeeded."}
        </Note>
      )}
    </Card>
  );
}

export const Groups = ({ job, groups }: { job: JobStatus; groups: readonly GroupStatus[] }): VNode => (
  <Card title="Groups">
    <Table
      wraps
      rows={groups}
      columns={[
        { heading: "Group", cell: ({ name }) => name },
        {
          heading: "Ended",
          cell: ({ finished, requested }) => (
            <Meter value={finished} max={requested}>
              {finished} of {requested}
            </Meter>
          ),
        },
        { heading: "Failures", cell: ({ failures }) => failures, isNumber: true },
        { heading: "Restarts", cell: ({ restarts }) => restarts, isNumber: true },
        { heading: "Time lost", cell: ({ lostMs }) => (lostMs > 0 ? formatDuration(lostMs) : "none"), isNumber: true },
        groups.some(({ restartCause }) => restartCause) && {
          heading: "Last restart",
          cell: ({ restartCause }) => restartCause && <Linked text={restartCause} />,
        },
      ]}
    />
    {job.toleratedFailures! > 0 && <Note>The job tolerates up to {job.toleratedFailures} failures.</Note>}
  </Card>
);
