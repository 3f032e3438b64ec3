import { describeThrown, JobFailure } from "../../../../sdk/engine/job-failure.js";
import { Abandoned } from "../../../../sdk/engine/roles.js";
import type { Setback } from "./protocol.js";

export function setbackOf(thrown: unknown): Setback {
  if (thrown instanceof Abandoned) return { kind: "abandoned" };
  if (thrown instanceof JobFailure) return { kind: thrown.isRetryable ? "retry" : "failed", message: thrown.message };
  return { kind: "failed", message: describeThrown(thrown) };
}
