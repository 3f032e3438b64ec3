import type { JobSpec } from "../../proto/generated/index.js";
import { LockstepError } from "../../sdk/errors.js";
import { s3Variables } from "../../sdk/s3/settings.js";
import { isS3Url } from "../../sdk/s3/url.js";
import { entriesOf } from "../common/named.js";
import type { Submission } from "../common/records.js";
import type { Assignment } from "./assignment.js";

/** All else stays with the worker, whose environment holds the cluster's secrets. */
const inherited = /^(PATH|HOME|USER|TMPDIR|TZ|LANG|LC_\w+|LD_LIBRARY_PATH|NODE_EXTRA_CA_CERTS|SSL_CERT_(FILE|DIR))$/;

export function containerEnv({ env, secrets }: Pick<JobSpec, "env" | "secrets">): NodeJS.ProcessEnv {
  const missing = secrets.filter((name) => process.env[name] === undefined);
  if (missing.length > 0) {
    throw new LockstepError(
      "invalid",
      `the worker lacks the secret ${missing.join(", ")}. Set it in every worker's environment`,
    );
  }
  const own = Object.entries(process.env).filter(([name]) => inherited.test(name) || secrets.includes(name));
  return Object.fromEntries([...own, ...entriesOf(env)]);
}

/** A pooled container has started before it is known whether its job needs S3, so these come with its assignment. */
export function s3VariablesFor({ spec, inputs, files }: Submission, storage: string): NodeJS.ProcessEnv {
  const locations = [storage, spec.output, ...[...inputs, ...files].map(({ path }) => path)];
  return !spec.commands && locations.some(isS3Url) ? s3Variables() : {};
}

/** Each thread has its own `process.env`. What the job has set itself stays. */
export function adoptS3Variables(assignment: Assignment): void {
  for (const [name, value] of Object.entries(assignment.s3Variables)) process.env[name] ??= value;
}
