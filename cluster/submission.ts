// The names that a client and the resource-manager agree on in a submission: request ids, and URLs for uploaded files.
import { randomUUID } from "node:crypto";
import type { PinnedFile } from "../io/input/files/pinned-file.js";

const singleUsePrefix = "single-use-";

/** An id for a call whose caller has given none. Only the client's own retries of that call will repeat it. */
export const singleUseRequestId = (): string => singleUsePrefix + randomUUID();

export const isSingleUse = (requestId: string): boolean => requestId.startsWith(singleUsePrefix);

/**
 * After the upload's id comes the file's name, which tells its format and appears in messages. Before the name may
 * stand the folders that give the file columns, and then `output` if a job wrote it.
 */
const uploadUrlPattern = /^upload:\/\/([0-9a-f]{64})\/((?:[^/=]+=[^/]*\/)*)(output\/)?(?!\.\.?$)([^/\p{Cc}]{1,255})$/u;

export interface Upload extends Pick<PinnedFile, "folders" | "isOutput"> {
  readonly id: string;
  readonly name: string;
}

/** Makes the URL that stands for an uploaded file wherever a job takes a path to read. */
export function uploadUrl({ id, name, folders = [], isOutput }: Upload): string {
  return [`upload://${id}`, ...folders, ...(isOutput ? ["output"] : []), name.replace(/\p{Cc}/gu, "_")].join("/");
}

export function parseUploadUrl(path: string): Upload | undefined {
  const [, id, folders = "", output, name] = uploadUrlPattern.exec(path) ?? [];
  if (!id || !name || Buffer.byteLength(name) >= 256) return undefined;
  return { id, name, folders: folders.split("/").slice(0, -1), isOutput: output !== undefined };
}
