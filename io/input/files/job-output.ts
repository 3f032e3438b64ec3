// Recognises the output of a Lockstep job among input files, by the listing in the `_SUCCESS` beside it.
import { buffer } from "node:stream/consumers";
import { hasCode, LockstepError } from "../../../base/errors.js";
import { someOf } from "../../../base/wording.js";
import { isRecordsFile, mapFiles, parseListing, successFile, type ListedFile } from "../../output/listing.js";
import { chunksOf, lookUp, type PinnedFile } from "./pinned-file.js";

const parentOf = (path: string): string => path.slice(0, path.lastIndexOf("/"));

/** Hadoop and Spark write a file of the same name, which is empty or holds something else. */
async function listingIn(folder: string): Promise<readonly ListedFile[]> {
  try {
    const entry = await lookUp(`${folder}/${successFile}`);
    if (entry?.kind !== "file" || entry.file.sizeBytes === 0) return [];
    return parseListing(await buffer(chunksOf(entry.file))).files;
  } catch (error) {
    // A policy in S3 may allow only the files that were named.
    if (hasCode(error, "damaged", "invalid")) return [];
    throw error;
  }
}

/**
 * Marks the files in which a job wrote its records, and leaves out what it saved beside them. `folder` is the input, if
 * that is a folder: one that is all saved files is refused, while a glob or a name may ask for those.
 */
export async function onlyRecords(files: readonly PinnedFile[], folder: string | undefined): Promise<PinnedFile[]> {
  const withRecords = files.filter(({ path }) => isRecordsFile(path.slice(parentOf(path).length + 1)));
  const outputs = new Set(withRecords.map(({ path }) => parentOf(path)));
  if (folder !== undefined) outputs.add(folder.replace(/\/+$/, ""));
  const listed = new Map<string, ListedFile>();
  await mapFiles([...outputs], async (output) => {
    for (const entry of await listingIn(output)) listed.set(`${output}/${entry.name}`, entry);
  });

  const kept = files.flatMap((file) => {
    const entry = listed.get(file.path);
    if (entry === undefined) return [file];
    if (!isRecordsFile(entry.name)) return [];
    // A file that has been edited is read as anyone else's.
    return [entry.sizeBytes === file.sizeBytes ? { ...file, isOutput: true } : file];
  });
  if (kept.length > 0) return kept;
  const saved = someOf(files.map(({ path }) => listed.get(path)!.name));
  const remedy = "To read a saved file, give its own path.";
  throw new LockstepError(
    "invalid",
    `${folder} is the output of a job that wrote no records, and saved ${saved}. ${remedy}`,
  );
}
