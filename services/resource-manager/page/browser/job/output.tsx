// A job's result and its output's files.
import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { formatSize } from "../../../../../base/quantities.js";
import { counted } from "../../../../../base/wording.js";
import { isFinal, type JobStatus } from "../../../../../client/status.js";
import type { JobDetails } from "../../job-details.js";
import { queryOf } from "../address.js";
import { call, useAction } from "../api.js";
import { Card, Note, Problem, Table } from "../parts.js";

const shownCharacters = 20_000;

/** A list of plain values stays on one line. Each line break that this replaces lies outside any string. */
const indented = (json: string): string =>
  JSON.stringify(JSON.parse(json), null, 2).replace(/\[\n[^[\]{}]*\n *\]/g, (list) =>
    list.replace(/,\n */g, ", ").replace(/\n */g, ""),
  );

function Result({ json, sizeBytes, isFolded }: NonNullable<JobDetails["result"]> & { isFolded: boolean }): VNode {
  const text = useMemo(() => json && indented(json), [json]);
  if (!text) return <Note>The result has {formatSize(sizeBytes)}, which is too much to show.</Note>;
  return (
    <details open={!isFolded}>
      <summary>The result, as JSON</summary>
      <pre tabIndex={0}>{text.slice(0, shownCharacters)}</pre>
      {text.length > shownCharacters && <Note>This is its start. The download has all {formatSize(sizeBytes)}.</Note>}
    </details>
  );
}

export function Output({ job, details, isFolded }: { job: JobStatus; details: JobDetails; isFolded: boolean }): VNode {
  const { result, files, fileCount, outputProblem } = details;
  const { error, run } = useAction();
  const download = (name = ""): void =>
    run(async () => {
      const { link } = await call<{ link: string }>("POST", `jobs/${job.jobId}/link${queryOf({ name })}`);
      Object.assign(document.createElement("a"), { href: link, download: "" }).click();
    });
  const rows = [...(result ? [{ name: undefined, sizeBytes: result.sizeBytes }] : []), ...files];
  return (
    <Card title="Result and output">
      {rows.length === 0 && !outputProblem && (
        <Note>
          {isFinal(job) && job.state !== "SUCCEEDED"
            ? "The job did not succeed, and left none."
            : "These come once the job has succeeded."}
        </Note>
      )}
      {result && <Result {...result} isFolded={isFolded} />}
      {rows.length > 0 && (
        <Table
          rows={rows}
          columns={[
            {
              heading: "Download",
              cell: ({ name }) => (
                <button class="link" onClick={() => download(name)}>
                  {name ?? "The result"}
                </button>
              ),
            },
            {
              heading: "Size",
              cell: ({ sizeBytes }) => (sizeBytes < 1_024 ? counted(sizeBytes, "byte") : formatSize(sizeBytes)),
              isNumber: true,
            },
          ]}
        />
      )}
      <Problem text={error || outputProblem} />
      {fileCount > 1 && (
        <Note>
          {fileCount > files.length && `These are the first ${files.length} of ${fileCount} files. `}
          To get them all: <code>lockstep download {job.jobId} --output DIR</code>
        </Note>
      )}
    </Card>
  );
}
