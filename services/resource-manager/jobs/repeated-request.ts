// Tells a request that is repeated from another one with the same request id.
import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { hasCode } from "../../../base/errors.js";
import { pinnedFilesOf, type Submission } from "../../../cluster/records.js";
import { keys } from "../../../cluster/storage-layout.js";
import { isPlainPath, isSingleUse, tablesOf } from "../../../cluster/submission.js";
import { checkUnchanged, pinInputs } from "../../../io/input/files/pin.js";
import { containsPath } from "../../../io/output/overlap.js";
import { joinLocation } from "../../../io/storage/location.js";
import type { JobSpec } from "../../../proto/generated/index.js";

/**
 * Stored submissions hold a hash of their request, so what is hashed must never change. These fields are newer than
 * version 0.1.0, and every client sets them. So they are left out of it, and compared with the stored spec instead.
 */
const unhashedFields = {
  paramTexts: "its parameters were typed otherwise",
  timeZone: "it has another time zone",
  locale: "it has another locale",
  localeCategories: "it has another locale",
} satisfies Partial<Record<keyof JobSpec, string>>;

/** The other fields that are newer than version 0.1.0. A request that leaves them empty has the hash that it had there. */
const hashedIfSet: readonly string[] = ["partitionBy", "tables", "after", "interceptors"] satisfies (keyof JobSpec)[];

function isHashed(key: string, value: unknown): boolean {
  if (hashedIfSet.includes(key)) return (value as string | unknown[]).length > 0;
  // Uploads are told apart by their content, wherever the client had them.
  return key !== "givenPaths" && key !== "jobFile" && !Object.hasOwn(unhashedFields, key);
}

export function hashRequest(request: object): string {
  const json = JSON.stringify(request, (key, value: unknown) => (isHashed(key, value) ? value : undefined));
  return createHash("sha256").update(json).digest("hex");
}

/** How a request differs from a stored one that has the same hash, or undefined if it is a true repeat. */
export async function differenceFrom(
  stored: Submission,
  spec: JobSpec,
  requestId: string,
  storageLocation: string,
): Promise<string | undefined> {
  // A client that has missed the answer to its call must get its job, even if a file has changed since.
  if (isSingleUse(requestId)) return undefined;
  // Version 0.1.0 stored none of these fields.
  const fields = stored.spec.timeZone === "" ? [] : (Object.keys(unhashedFields) as (keyof typeof unhashedFields)[]);
  const changed = fields.find((field) => !isDeepStrictEqual(stored.spec[field], spec[field]));
  if (changed) return unhashedFields[changed];
  const [earlier, later] = [stored.spec.givenPaths, spec.givenPaths];
  if (earlier && later && earlier.output !== later.output) return "it has another --output";
  if (stored.isWaiting) return undefined;

  // An upload is named by its content, and a job's output by its id, so the request's hash covers both.
  const uploads = joinLocation(storageLocation, keys.inputs(stored.jobId));
  // The file that is being checked, should the check fail.
  let subject = "";
  try {
    for (const file of pinnedFilesOf(stored).filter(
      ({ path, sourceJobId }) => !sourceJobId && !containsPath(uploads, path),
    )) {
      subject = file.path;
      await checkUnchanged([file]);
    }
    const tables = tablesOf(spec);
    const dataSets = [
      { what: "its input", paths: spec.inputs, files: stored.inputs },
      ...stored.tables.map(({ name, files }) => ({ what: `its table ${name}`, paths: tables.get(name) ?? [], files })),
    ];
    for (const { what, paths, files } of dataSets) {
      subject = what;
      const known = new Set(files.map(({ path }) => path));
      const now = await pinInputs(paths.filter(isPlainPath));
      const added = now.find(({ path }) => !known.has(path));
      if (added) return `${what} did not hold ${added.path}`;
    }
    return undefined;
  } catch (error) {
    if (!hasCode(error, "conflict", "invalid")) throw error;
    return `${subject} has changed since`;
  }
}
