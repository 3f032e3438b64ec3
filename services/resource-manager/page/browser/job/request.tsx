// What a job was asked to do, and the command that asks for it again.
import type { ComponentChild, VNode } from "preact";
import { useRef } from "preact/hooks";
import type { JobStatus } from "../../../../../client/status.js";
import type { JobDetails } from "../../job-details.js";
import { formatValue } from "../format.js";
import { Card, Facts, Linked, Note } from "../parts.js";

/** Undefined without any. */
const lines = (texts: readonly string[]): ComponentChild =>
  texts.length === 0 ? undefined : (
    <ul class="plain scrolls">
      {texts.map((text) => (
        <li>
          <code>
            <Linked text={text} />
          </code>
        </li>
      ))}
    </ul>
  );

const pairs = (values: object = {}): string[] =>
  Object.entries(values).map(([name, value]) => `${name} = ${formatValue(value)}`);

export function Request({ job, details: { request, rerun } }: { job: JobStatus; details: JobDetails }): VNode {
  const { params, inputs, files, tables = {}, partitionBy, interceptors = [], outputFolder } = request;
  const command = useRef<HTMLPreElement>(null);
  function copy(): void {
    getSelection()?.selectAllChildren(command.current!);
    // Only a page on loopback or behind TLS has the clipboard. Elsewhere the reader copies the selection.
    void navigator.clipboard?.writeText(rerun.command);
  }
  return (
    <Card title="Request">
      <Facts
        isList
        facts={[
          ["Parameters", lines(pairs(params))],
          ["Inputs", lines(inputs)],
          ["Partitioned by", partitionBy],
          ["Tables", lines(Object.entries(tables).map(([name, paths]) => `${name} = ${paths.join(", ")}`))],
          ["Side files", lines(pairs(files))],
          ["Interceptors", lines(interceptors.map(({ file, params: own }) => [file, ...pairs(own)].join(", ")))],
          ["Output folder", outputFolder && lines([outputFolder])],
          ["Labels", lines(pairs(job.labels))],
          ["Seed", !job.groups && job.seed],
        ]}
      />
      <div class="controls">
        <h3>Run it again</h3>
        <button class="action" onClick={copy}>
          Copy
        </button>
      </div>
      <pre ref={command} tabIndex={0} aria-label="Command">
        {rerun.command}
      </pre>
      {rerun.notes.map((note) => (
        <Note>{note}</Note>
      ))}
    </Card>
  );
}
