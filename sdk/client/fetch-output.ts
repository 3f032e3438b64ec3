import { randomUUID } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { checkOutputSpares } from "../output/folder.js";
import { totalsOf } from "../output/listing.js";
import { stagingFolder, successFile } from "../output/names.js";
import { checkEmpty, publishOutput, stageCopy, withdrawOutput } from "../output/publish.js";
import { openOutput } from "../storage/open-storage.js";
import type { JobOutput } from "./job-status.js";

export interface Destination {
  readonly folder: string;
  readonly overwrite: boolean;
}

/** Copies a job's output into `folder`, by the rules of `--output`: old files go only once the new ones are whole. */
export async function fetchOutput(
  read: (name: string) => AsyncIterable<Buffer>,
  { folder, overwrite }: Destination,
): Promise<JobOutput> {
  const output = openOutput(folder);
  await checkOutputSpares(folder, "the current folder", [process.cwd()]);
  if (!overwrite) await checkEmpty(output, folder);
  const listed = await buffer(read(successFile));
  const publication = { output, jobId: randomUUID(), attempt: "files", overwrite };
  const removeStaging = (): Promise<void> => output.remove(stagingFolder(publication.jobId));
  let listing;
  try {
    await stageCopy(publication, listed, read);
    listing = await publishOutput(publication);
  } catch (error) {
    // If the old files cannot be put back, they stay in the staging folder.
    await withdrawOutput(publication);
    await removeStaging();
    throw error;
  }
  await removeStaging();
  return { ...totalsOf(listing), folder };
}
