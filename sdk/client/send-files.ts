import { basename } from "node:path";
import type { JobSpecInit } from "../../proto/generated/index.js";
import { LockstepError } from "../errors.js";
import { chunksOf, type PinnedFile } from "../input/byte-source.js";
import { pinFile } from "../input/pin.js";
import { limits } from "../limits.js";
import { checkOutputSpares } from "../output/folder.js";
import { checkOutsideInputs } from "../output/outside-inputs.js";
import { checkEmpty } from "../output/publish.js";
import { formatSize } from "../quantities.js";
import { isS3Url } from "../s3/url.js";
import { openOutput } from "../storage/open-storage.js";
import { uploadUrl } from "../upload-url.js";
import { isUnsharedFolder, unsharedFiles, type StatPaths } from "./local-files.js";

export interface Carrier {
  readonly statPaths: StatPaths;
  /** Returns the upload's id. `chunks` is asked again for each try. */
  upload(chunks: () => AsyncIterable<Uint8Array>): Promise<string>;
}

async function send(file: PinnedFile, carrier: Carrier): Promise<string> {
  if (file.sizeBytes > limits.uploadBytes) {
    throw new LockstepError(
      "too-large",
      `The cluster cannot see ${file.path}, and an upload may be at most ${formatSize(limits.uploadBytes)}.`,
    );
  }
  const id = await carrier.upload(() => chunksOf(file));
  return uploadUrl(id, basename(file.path));
}

/** The spec with uploads in place of the files that the cluster cannot see, and its output kept for a download. */
export async function sendFiles(spec: JobSpecInit, carrier: Carrier): Promise<JobSpecInit> {
  const { inputs: given = [], files: named = [], output, overwrite } = spec;
  const unshared = new Map<string, PinnedFile[] | undefined>();
  for (const path of [...given, ...named.map(({ value }) => value!)]) {
    unshared.set(path, await unsharedFiles(path, carrier.statPaths));
  }
  const local = new Map([...unshared.values()].flatMap((files = []) => files.map((file) => [file.path, file])));
  if (local.size > limits.listEntries) {
    throw new LockstepError(
      "too-large",
      `The cluster cannot see ${local.size} of the job's files, and at most ${limits.listEntries} are uploaded.`,
    );
  }
  const keepOutput = Boolean(output && (await isUnsharedFolder(output, carrier.statPaths)));
  if (output) {
    // The cluster can check only the paths that it sees.
    await checkOutputSpares(output, "the input", [...local.keys()]);
    await checkOutsideInputs(
      output,
      given.filter((input) => !isS3Url(input) && (keepOutput || unshared.get(input))),
    );
    if (keepOutput && !overwrite) await checkEmpty(openOutput(output), output);
  }

  const inputs = [];
  // A file that two inputs name is read once, as on the cluster.
  for (const path of new Set(given.flatMap((input) => unshared.get(input)?.map(({ path }) => path) ?? input))) {
    inputs.push(local.has(path) ? await send(local.get(path)!, carrier) : path);
  }
  const files = [];
  for (const { name, value } of named) {
    files.push({ name, value: unshared.get(value!) ? await send(await pinFile(value!), carrier) : value });
  }
  return { ...spec, inputs, files, ...(keepOutput && { keepOutput, output: "", overwrite: false }) };
}
