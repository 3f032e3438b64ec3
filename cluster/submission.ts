// What a client and the resource-manager agree on in a submission: request ids, the paths that a job reads, and those that
// stand for uploaded files and for other jobs' output.
import { LockstepError } from "../base/errors.js";
import { limits } from "../base/limits.js";
import { formatSize } from "../base/quantities.js";
import type { PinnedFile } from "../io/input/files/pinned-file.js";
import type { JobSpec } from "../proto/generated/index.js";

const singleUsePrefix = "single-use-";

/** An id for a call whose caller has given none. Only the client's own retries of that call will repeat it. */
export const singleUseRequestId = (): string => singleUsePrefix + crypto.randomUUID();

export const isSingleUse = (requestId: string): boolean => requestId.startsWith(singleUsePrefix);

/** Every path that a job reads: its inputs, then its side files, then its tables. */
export function pathsOf({ inputs, files, tables }: Pick<JobSpec, "inputs" | "files" | "tables">): string[] {
  return [...inputs, ...[...files, ...tables].map(({ value }) => value)];
}

/** The paths of each table, by its name. */
export function tablesOf({ tables }: Pick<JobSpec, "tables">): Map<string, string[]> {
  const paths = new Map(tables.map(({ name }): [string, string[]] => [name, []]));
  for (const { name, value } of tables) paths.get(name)!.push(value);
  return paths;
}

/** The parts of `job:ID` or `job:ID/NAME`. */
export interface JobPath {
  readonly jobId: string;
  /** A file or folder in the job's output. */
  readonly name: string | undefined;
}

export function parseJobPath(path: string): JobPath | undefined {
  const [, jobId, name] = /^job:([^/]*)(?:\/(.*?)\/?)?$/s.exec(path) ?? [];
  return jobId === undefined ? undefined : { jobId, name: name || undefined };
}

/** True for a path or an s3:// URL, which stands for neither an upload nor a job's output. */
export const isPlainPath = (path: string): boolean => !parseUploadUrl(path) && !parseJobPath(path);

/** The jobs whose output a job reads. */
export const sourcesOf = (spec: JobSpec): string[] => [
  ...new Set(pathsOf(spec).flatMap((path) => parseJobPath(path)?.jobId ?? [])),
];

/** The jobs that must succeed before a job starts. */
export const dependenciesOf = (spec: JobSpec): string[] => [...new Set([...sourcesOf(spec), ...spec.after])];

export function checkTableSize(name: string, files: readonly PinnedFile[]): void {
  const sizeBytes = files.reduce((sum, file) => sum + file.sizeBytes, 0);
  if (sizeBytes <= limits.tableBytes) return;
  throw new LockstepError(
    "too-large",
    `The table ${name} has ${formatSize(sizeBytes)} of files, and a table may have at most ${formatSize(limits.tableBytes)}, since it is read whole. Give large data as --input.`,
  );
}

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
