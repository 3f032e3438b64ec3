// Tells a true repeat of a request from another request that has the same id.
import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { JobSpec } from "../../proto/generated/index.js";
import { hasCode } from "../../sdk/errors.js";
import { checkUnchanged, pinInputs } from "../../sdk/input/pin.js";
import { locate } from "../../sdk/location.js";
import { holds } from "../../sdk/output/folder.js";
import { isSingleUse } from "../../sdk/request-id.js";
import { parseUploadUrl } from "../../sdk/upload-url.js";
import { keys } from "../common/paths.js";
import type { Submission } from "../common/records.js";

/**
 * Stored submissions hold a hash of their request, so what is hashed must never change. The spec's fields that are
 * newer than version 0.1.0 are left out of it, and compared with the stored spec instead.
 */
const unhashedFields = {
  paramTexts: "its parameters were typed otherwise",
  timeZone: "it has another time zone",
  locale: "it has another locale",
  localeCategories: "it has another locale",
} satisfies Partial<Record<keyof JobSpec, string>>;

export function hashRequest(request: object): string {
  const json = JSON.stringify(request, (key, value: unknown) =>
    Object.hasOwn(unhashedFields, key) ? undefined : value,
  );
  return createHash("sha256").update(json).digest("hex");
}

/** An uploaded file is named by its content, so the request's hash covers it. Any other is looked at again. */
async function changeInFiles(stored: Submission, { inputs }: JobSpec, storage: string): Promise<string | undefined> {
  const uploads = locate(storage, keys.inputs(stored.jobId));
  const isShared = ({ path }: { path: string }): boolean => !holds(uploads, path);
  // The file that is being checked, should the check fail.
  let subject = "";
  try {
    for (const file of [...stored.inputs, ...stored.files].filter(isShared)) {
      subject = file.path;
      await checkUnchanged([file]);
    }
    subject = "its input";
    const known = new Set(stored.inputs.map(({ path }) => path));
    const now = await pinInputs(inputs.filter((input) => !parseUploadUrl(input)));
    const added = now.find(({ path }) => !known.has(path));
    return added && `its input did not hold ${added.path}`;
  } catch (error) {
    if (!hasCode(error, "conflict", "invalid")) throw error;
    return `${subject} has changed since`;
  }
}

/** For a request with the stored one's hash: how it differs all the same. Undefined for a true repeat. */
export async function differenceFrom(
  stored: Submission,
  spec: JobSpec,
  requestId: string,
  storage: string,
): Promise<string | undefined> {
  // A client that has missed the answer to its call must get its job, even if a file has changed since.
  if (isSingleUse(requestId)) return undefined;
  // Version 0.1.0 stored none of these fields.
  const fields = stored.spec.timeZone === "" ? [] : (Object.keys(unhashedFields) as (keyof typeof unhashedFields)[]);
  const changed = fields.find((field) => !isDeepStrictEqual(stored.spec[field], spec[field]));
  return changed ? unhashedFields[changed] : changeInFiles(stored, spec, storage);
}
