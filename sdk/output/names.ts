// The files of a job's output: their names, and the listing of them that `_SUCCESS` holds.
import { LockstepError } from "../errors.js";
import { limits } from "../limits.js";

export const outputFormats = ["jsonl", "csv"] as const;
export type OutputFormat = (typeof outputFormats)[number];

export const successFile = "_SUCCESS";
export const successFormat = 1;

/** Names the file for a partition's records, or for the master's if there is no partition. */
export function recordsFile(partition: number | undefined, format: OutputFormat): string {
  return `${partition === undefined ? "master" : `part-${String(partition).padStart(5, "0")}`}.${format}`;
}

/** The prefix of the hidden folders that Lockstep makes among a user's files. No job gets them as input. */
export const hiddenPrefix = ".lockstep-";

/** The folder inside the output in which a job's files wait until it has succeeded. */
export const stagingFolder = (jobId: string): string => hiddenPrefix + jobId;

/** Each attempt stages its files apart, so that a stale container cannot mix its own in. */
export const stagedFolder = (jobId: string, attempt: string): string => `${stagingFolder(jobId)}/${attempt}`;

/** True for a relative path that stays inside whichever folder it is joined to. */
export const isInsideFolder = (name: string): boolean =>
  name.split("/").every((step) => step !== "" && step !== "." && step !== "..") && !/[\\\p{Cc}]/u.test(name);

/** Refuses a name for `ctx.save` that would leave the output folder or take one of Lockstep's own names. */
export function checkSaveName(name: unknown): asserts name is string {
  const refuse = (why: string): never => {
    throw new LockstepError("invalid", `ctx.save cannot use the name ${JSON.stringify(name)}: ${why}.`);
  };
  if (typeof name !== "string") return refuse("it is not a string");
  if (Buffer.byteLength(name) >= limits.nameLength) refuse(`it is ${limits.nameLength} bytes or longer`);
  if (!isInsideFolder(name)) refuse('it must be a path inside the output folder, such as "models/best.json"');
  if (name.split("/")[0] === successFile || name.startsWith(hiddenPrefix)) refuse("Lockstep uses that name");
}
