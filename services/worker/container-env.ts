import type { JobSpec } from "../../proto/generated/index.js";
import { LockstepError } from "../../sdk/errors.js";
import { entriesOf } from "../common/named.js";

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
