import { basename, join } from "node:path";
import { chunksOf } from "../../../../sdk/input/byte-source.js";
import { isS3Url } from "../../../../sdk/s3/url.js";
import { openOutput } from "../../../../sdk/storage/open-storage.js";
import type { Assignment } from "../../assignment.js";

/** A local path for each side file, by its name. Those in S3 are copied into the job's folder on this worker. */
export async function localSideFiles({ submission, folder }: Assignment): Promise<Map<string, string>> {
  const paths = new Map<string, string>();
  for (const [at, file] of submission.files.entries()) {
    const copy = isS3Url(file.path) ? `side-files/${at}/${basename(file.path)}` : undefined;
    if (copy && !(await openOutput(folder).has(copy))) await openOutput(folder).create(copy, chunksOf(file));
    paths.set(submission.spec.files[at]!.name, copy ? join(folder, copy) : file.path);
  }
  return paths;
}
