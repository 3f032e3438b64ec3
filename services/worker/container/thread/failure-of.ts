import type { Failure } from "../../../../proto/generated/index.js";
import { describeThrown } from "../../../../sdk/engine/describe-thrown.js";
import { JobFailure } from "../../../../sdk/engine/job-failure.js";
import { Abandoned } from "../../../../sdk/engine/roles.js";

/** Classes what a job's thread has thrown. Work that was dropped because its epoch is over counts as stopped. */
export function failureOf(thrown: unknown): Failure {
  if (thrown instanceof Abandoned) return { code: "FAILURE_CODE_STOPPED", message: "Its work was abandoned." };
  if (!(thrown instanceof JobFailure)) return { code: "FAILURE_CODE_JOB_ERROR", message: describeThrown(thrown) };
  return {
    code: thrown.isRetryable ? "FAILURE_CODE_RETRY_REQUESTED" : "FAILURE_CODE_JOB_ERROR",
    message: thrown.message,
  };
}
