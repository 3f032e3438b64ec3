// What a reader can do to a job: cancel it, or resume it.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { JobStatus } from "../../../../../client/status.js";
import { jobAddress, queryOf } from "../address.js";
import { call, useAction } from "../api.js";
import { Note, Problem } from "../parts.js";

export function CancelButton({ job: { jobId, name } }: { job: JobStatus }): VNode {
  const { isBusy, error, run } = useAction();
  const cancel = (): unknown => confirm(`Cancel ${name}?`) && run(() => call("POST", `jobs/${jobId}/cancel`));
  return (
    <>
      <button class="action danger" aria-disabled={isBusy} onClick={cancel}>
        Cancel job
      </button>
      <Problem text={error && `The cancel was not confirmed. ${error}`} />
    </>
  );
}

const resumeFields = [
  { name: "containers", label: "Containers", example: "4" },
  { name: "memory", label: "Memory for each", example: "2Gi" },
  { name: "maxSupersteps", label: "Most supersteps", example: "1000" },
  { name: "timeout", label: "Timeout", example: "1h" },
];

export function ResumeForm({ job: { jobId } }: { job: JobStatus }): VNode {
  const { isBusy, error, run } = useAction();
  // With one id for the form, a second try after a lost answer makes no second job.
  const [requestId] = useState(() => `page-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`);
  function submit(event: SubmitEvent): void {
    event.preventDefault();
    const fields = Object.fromEntries(new FormData(event.target as HTMLFormElement)) as Record<string, string>;
    run(async () => {
      const resumed = await call<JobStatus>("POST", `jobs/${jobId}/resume${queryOf({ ...fields, requestId })}`);
      location.assign(jobAddress(resumed.jobId));
    });
  }
  return (
    <form class="card resume" aria-label="Resume" onSubmit={submit}>
      <Note>A new job goes on from this one's last commit. Whatever is left empty stays as it was.</Note>
      <div class="controls">
        {resumeFields.map(({ name, label, example }) => (
          <label>
            {label}
            <input name={name} placeholder={`such as ${example}`} size={12} />
          </label>
        ))}
        <button class="primary" aria-disabled={isBusy}>
          Resume job
        </button>
      </div>
      <Problem text={error} />
    </form>
  );
}
