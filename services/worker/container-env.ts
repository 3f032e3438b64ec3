import { existsSync } from "node:fs";
import { join } from "node:path";
import type { CommandGroup, JobSpec } from "../../proto/generated/index.js";
import { LockstepError } from "../../sdk/errors.js";
import {
  defaultTimeZone,
  isOffsetRule,
  ownRegionalSettings,
  regionalVariables,
  type RegionalSettings,
} from "../../sdk/regional-settings.js";
import { s3Variables } from "../../sdk/s3/settings.js";
import { isS3Url } from "../../sdk/s3/url.js";
import { whyTooLargeToStart } from "../../sdk/variables.js";
import { entriesOf, toNamed } from "../common/named.js";
import type { Submission } from "../common/records.js";
import type { Assignment } from "./assignment.js";

/** All else stays with the worker, whose environment holds the cluster's secrets. */
const inherited = /^(PATH|HOME|USER|TMPDIR|LD_LIBRARY_PATH|NODE_EXTRA_CA_CERTS|SSL_CERT_(FILE|DIR))$/;

const zoneFolders = ["/usr/share/zoneinfo", "/etc/zoneinfo"];

/** A process that belongs to no job yet has the worker's time zone and locale. So has a job that 0.1.0 stored. */
export function containerEnv(spec: Pick<JobSpec, "env" | "secrets"> & Partial<RegionalSettings>): NodeJS.ProcessEnv {
  const { env, secrets, timeZone, locale = "", localeCategories = [] } = spec;
  const missing = secrets.filter((name) => process.env[name] === undefined);
  if (missing.length > 0) {
    throw new LockstepError(
      "invalid",
      `the worker lacks the secret ${missing.join(", ")}. Set it in every worker's environment`,
    );
  }
  const ofJob = [...secrets.map((name) => ({ name, value: process.env[name]! })), ...env];
  const variables = new Map(entriesOf(ofJob));
  // The resource-manager has checked the job's own values, but cannot know those of its secrets.
  const tooLarge = whyTooLargeToStart(toNamed(variables));
  if (tooLarge) throw new LockstepError("invalid", `with its secrets, ${tooLarge}`);
  return {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => inherited.test(name))),
    ...regionalVariables(timeZone ? { timeZone, locale, localeCategories } : ownRegionalSettings()),
    ...Object.fromEntries(variables),
  };
}

/**
 * Node brings its own time zone data. Other programs read the machine's, and take a zone that is missing there for UTC
 * in silence. A job that sets TZ itself is taken at its word.
 */
export function commandEnv(spec: JobSpec, group: CommandGroup): NodeJS.ProcessEnv {
  const env = [...spec.env, ...group.env];
  const { timeZone } = spec;
  const setsZone = env.some(({ name }) => name === "TZ") || spec.secrets.includes("TZ");
  const needsData = !setsZone && timeZone !== "" && timeZone !== defaultTimeZone && !isOffsetRule(timeZone);
  if (needsData && !zoneFolders.some((folder) => existsSync(join(folder, timeZone)))) {
    throw new LockstepError(
      "invalid",
      `the worker has no data for the job's time zone, ${timeZone}. Install tzdata on every worker, or pass --env TZ=UTC`,
    );
  }
  return containerEnv({ ...spec, env });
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
