import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { loadBuiltin } from "../../../../sdk/builtins/registry.js";
import { bundleFile } from "../../../../sdk/bundle-folder.js";
import type { CallSite } from "../../../../sdk/engine/host.js";
import { LockstepError } from "../../../../sdk/errors.js";
import { importJob } from "../../../../sdk/import-job.js";
import type { Job } from "../../../../sdk/job.js";
import { traceIdOf } from "../../../common/traceparent.js";
import type { Assignment } from "../../assignment.js";
import { redactor } from "../../redaction.js";
import type { OwnSpans } from "./own-spans.js";

/** Every copy of @opentelemetry/api finds the thread's tracers under a global of this name. */
const apiMark = "opentelemetry.js.api.";

/** Tracing slows a thread's start and all its promises, so only a job that can start spans gets it. */
async function canStartSpans({ submission: { spec }, folder, isTraced }: Assignment): Promise<boolean> {
  if (!isTraced || spec.builtin) return false;
  return spec.externals.length > 0 || (await readFile(join(folder, bundleFile))).includes(apiMark);
}

export async function importCode(
  assignment: Assignment,
  currentSite: () => CallSite | undefined,
): Promise<{ job: Job; ownSpans: OwnSpans | undefined }> {
  const { spec, traceparent } = assignment.submission;
  const tracing = (await canStartSpans(assignment)) ? await import("./own-spans.js") : undefined;
  const ownSpans = tracing?.collectOwnSpans(traceIdOf(traceparent), currentSite, redactor(spec.secrets, process.env));
  const job = spec.builtin
    ? (await loadBuiltin(spec.builtin)).job
    : await importJob(join(assignment.folder, bundleFile));
  if (job.kind === "peers" && spec.quorum > 0) {
    throw new LockstepError(
      "invalid",
      "--quorum is for iterative jobs. Every rank takes part in each superstep of this one.",
    );
  }
  return { job, ownSpans };
}
