// The names that a client and the resource-manager agree on in a submission: request ids, and URLs for uploaded files.
import { randomUUID } from "node:crypto";

const singleUsePrefix = "single-use-";

/** An id for a call whose caller has given none. Only the client's own retries of that call will repeat it. */
export const singleUseRequestId = (): string => singleUsePrefix + randomUUID();

export const isSingleUse = (requestId: string): boolean => requestId.startsWith(singleUsePrefix);

/** After the upload's id comes the file's name, which tells its format and appears in messages. */
const uploadUrlPattern = /^upload:\/\/([0-9a-f]{64})\/(?!\.\.?$)([^/\p{Cc}]{1,255})$/u;

/** Makes the URL that stands for an uploaded file wherever a job takes a path to read. */
export const uploadUrl = (id: string, name: string): string => `upload://${id}/${name.replace(/\p{Cc}/gu, "_")}`;

export function parseUploadUrl(path: string): { id: string; name: string } | undefined {
  const [, id, name] = uploadUrlPattern.exec(path) ?? [];
  return id && name && Buffer.byteLength(name) < 256 ? { id, name } : undefined;
}
