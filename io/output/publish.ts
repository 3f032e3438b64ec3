// An output's files are first staged in a hidden folder inside it, with their listing last, and then moved into place.
// A process that dies leaves the rest to the next, so every step here is safe to repeat.
import { LockstepError } from "../../base/errors.js";
import { someOf } from "../../base/wording.js";
import { FolderStorage } from "../storage/folder-storage.js";
import type { Storage } from "../storage/storage.js";
import {
  checkPresent,
  hiddenPrefix,
  mapFiles,
  parseListing,
  stagedFolder,
  stagingFolder,
  successFile,
  writeListed,
  type Listing,
} from "./listing.js";

export interface Publication {
  readonly output: Storage;
  readonly jobId: string;
  /** Which of the job's staged folders to publish. */
  readonly attempt: string;
  readonly overwrite: boolean;
}

/** This file is written once the folder has room for the new files. Each line is one of their top-level names. */
export const clearedMark = (jobId: string): string => `${stagingFolder(jobId)}/cleared`;
const replacedFolder = (jobId: string): string => `${stagingFolder(jobId)}/replaced`;

/** Refuses an output folder that holds files. `shown` is its path, for the message. */
export async function checkEmpty(output: Storage, shown: string): Promise<void> {
  const names = (await output.list("")).filter((name) => !name.startsWith(hiddenPrefix));
  if (names.length === 0) return;
  throw new LockstepError(
    "invalid",
    `--output ${shown} is not empty: it holds ${someOf(names, 3)}. Pass --overwrite to replace its files.`,
  );
}

/** Stages a copy of an output that lies elsewhere. `listed` is its `_SUCCESS`, and `read` gives its other files. */
export async function stageCopy(
  { output, jobId, attempt }: Publication,
  listed: Buffer,
  read: (name: string) => AsyncIterable<Buffer>,
): Promise<void> {
  const staged = stagedFolder(jobId, attempt);
  if (await output.has(`${staged}/${successFile}`)) return;
  await mapFiles(parseListing(listed).files, async ({ name, sha256 }) => {
    const copy = await writeListed(output, staged, name, read(name));
    if (copy.sha256 !== sha256) throw new LockstepError("damaged", `${name} has changed since the job wrote it.`);
  });
  await output.write(`${staged}/${successFile}`, listed);
}

/** In a folder the old files are only moved, so that they can come back. In S3 that would copy all their bytes. */
async function setAside({ output, jobId }: Publication, name: string): Promise<void> {
  if (!(output instanceof FolderStorage)) return output.remove(name);
  if (await output.move(name, `${replacedFolder(jobId)}/${name}`)) return;
  // A link that leads nowhere is listed, and yet cannot be moved.
  if ((await output.list("")).includes(name) && !(await output.has(name))) await output.remove(name);
}

/** Undoes `setAside` if it moved a new file by mistake, which shows in the file being neither staged nor in place. */
async function putBackIfNew({ output, jobId, attempt }: Publication, name: string): Promise<void> {
  if ((await output.has(`${stagedFolder(jobId, attempt)}/${name}`)) || (await output.has(name))) return;
  await output.move(`${replacedFolder(jobId)}/${name}`, name);
}

async function makeRoom(publication: Publication, names: string[], hasJobEnded: () => Promise<boolean>): Promise<void> {
  const { output, jobId, overwrite } = publication;
  const present = (await output.list("")).filter((name) => name !== stagingFolder(jobId));
  if (overwrite) {
    // A publisher that was frozen here must not take its successor's new files for old ones.
    const isSuperseded = async (): Promise<boolean> => (await output.has(clearedMark(jobId))) || hasJobEnded();
    if (await isSuperseded()) return;
    for (const name of new Set([successFile, ...present])) {
      await setAside(publication, name);
      if (!(await isSuperseded())) continue;
      if (name === successFile ? await hasJobEnded() : names.includes(name)) await putBackIfNew(publication, name);
      return;
    }
  } else {
    const wanted = new Set([successFile, ...names]);
    const taken = present.filter((name) => wanted.has(name));
    if (taken.length > 0) {
      throw new LockstepError(
        "conflict",
        `The output folder now holds ${someOf(taken, 3)}, which the job would replace. Move that away.`,
      );
    }
  }
  await output.write(clearedMark(jobId), names.join("\n"));
}

/**
 * Moves the staged files into place, and writes `_SUCCESS` once all are there. No old file is touched unless all new
 * ones are whole. `hasJobEnded` tells whether another process has ended the job meanwhile.
 */
export async function publishOutput(
  publication: Publication,
  hasJobEnded: () => Promise<boolean> = () => Promise.resolve(false),
): Promise<Listing> {
  const { output, jobId, attempt } = publication;
  const staged = stagedFolder(jobId, attempt);
  const listed = await output.read(`${staged}/${successFile}`);
  if (!listed) throw new LockstepError("damaged", `The staged file ${successFile} is missing from ${staged}.`);
  const listing = parseListing(listed);
  const names = [...new Set(listing.files.map(({ name }) => name.split("/")[0]!))];
  if (!(await output.has(clearedMark(jobId)))) {
    await checkPresent(output, `${staged}/`, listing);
    await makeRoom(publication, names, hasJobEnded);
  }
  if (await hasJobEnded()) return listing;
  await mapFiles(names, (name) => output.move(`${staged}/${name}`, name));
  await checkPresent(output, "", listing);
  if (!listing.isPartial) await output.write(successFile, listed);
  return listing;
}

/** Undoes a publication that stopped halfway: the new files go back to their staged folder, and the old ones return. */
export async function withdrawOutput({ output, jobId, attempt }: Omit<Publication, "overwrite">): Promise<void> {
  // The folder then holds a whole output, which may be that of a later job.
  if (await output.has(successFile)) return;
  const names = (await output.read(clearedMark(jobId)))?.toString().split("\n").filter(Boolean) ?? [];
  const staged = stagedFolder(jobId, attempt);
  for (const name of names) {
    if (!(await output.has(`${staged}/${name}`))) await output.move(name, `${staged}/${name}`);
  }
  if (names.length > 0) await output.remove(clearedMark(jobId));
  const old = (await output.list(replacedFolder(jobId))).filter((name) => name !== successFile);
  for (const name of [...old, successFile]) await output.move(`${replacedFolder(jobId)}/${name}`, name);
}
