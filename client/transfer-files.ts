// Moves files between the client's machine and a cluster that cannot see them: it finds out which of a job's paths
// exist only here, uploads those inputs, and downloads the output.
import { randomUUID } from "node:crypto";
import { rm, writeFile } from "node:fs/promises";
import { basename, dirname, isAbsolute, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { isDeepStrictEqual } from "node:util";
import { LockstepError } from "../base/errors.js";
import { limits } from "../base/limits.js";
import { formatSize } from "../base/quantities.js";
import { checkTableSize, tablesOf, uploadUrl } from "../cluster/submission.js";
import { modelFileAt, modelSideFile } from "../engine/scoring/model-location.js";
import { rowLines, rowsFileName, type Rows } from "../engine/values/row-lines.js";
import { pinFile, pinInputs } from "../io/input/files/pin.js";
import { chunksOf, lookUp, type PinnedFile } from "../io/input/files/pinned-file.js";
import { stagingFolder, successFile, totalsOf } from "../io/output/listing.js";
import { checkOutputExcludes, checkOutsideInputs } from "../io/output/overlap.js";
import { checkEmpty, publishOutput, stageCopy, withdrawOutput } from "../io/output/publish.js";
import { isS3Url } from "../io/storage/location.js";
import { openOutput } from "../io/storage/open-storage.js";
import type { GivenPathsInit, JobSpecInit, NamedText, PathInfo } from "../proto/generated/index.js";
import { standardInput } from "./job-options.js";
import type { JobOutput } from "./status.js";
import type { Uploader } from "./upload.js";

/** The calls to the cluster that an upload needs. */
interface Cluster extends Pick<Uploader, "upload"> {
  statPaths(paths: readonly string[]): Promise<PathInfo[]>;
}

/**
 * Returns the files of an input that exists on this machine, unless the cluster sees the same files at those paths. An
 * input that does not exist here is left for the cluster to find, or to refuse.
 */
async function unsharedFiles(input: string, cluster: Cluster): Promise<PinnedFile[] | undefined> {
  if (!isAbsolute(input)) return undefined;
  const files = await pinInputs([input]).catch(() => []);
  const theirs = await cluster.statPaths(files.map(({ path }) => path));
  const isShared = files.every(
    ({ sizeBytes, version }, at) => theirs[at]!.sizeBytes === sizeBytes && theirs[at]!.version === version,
  );
  return isShared ? undefined : files;
}

/** True if an output folder would lie on a disk that only this machine has. */
async function isUnsharedFolder(output: string, cluster: Cluster): Promise<boolean> {
  if (isS3Url(output)) return false;
  const absent: string[] = [];
  let nearest = output;
  for (; !(await lookUp(nearest).catch(() => undefined)); nearest = dirname(nearest)) absent.push(nearest);
  const probe = join(nearest, `.lockstep-probe-${randomUUID()}`);
  try {
    await writeFile(probe, "");
  } catch {
    return false;
  }
  // The folder is the cluster's if the cluster sees the probe, or has more of the path than this machine has.
  const found = await cluster.statPaths([probe, ...absent]).finally(() => rm(probe));
  return !found.some(({ exists }) => exists);
}

async function uploadFile(file: PinnedFile, cluster: Cluster): Promise<string> {
  if (file.sizeBytes > limits.uploadBytes) {
    throw new LockstepError(
      "too-large",
      `The cluster cannot see ${file.path}, and an upload may be at most ${formatSize(limits.uploadBytes)}.`,
    );
  }
  const id = await cluster.upload(() => chunksOf(file));
  return uploadUrl({ id, name: basename(file.path), folders: file.folders, isOutput: file.isOutput });
}

/** Returns the spec with uploads in place of the files that the cluster cannot see, and `keepOutput` if needed. */
export async function uploadLocalFiles(spec: JobSpecInit, cluster: Cluster): Promise<JobSpecInit> {
  const { inputs: given = [], output, overwrite } = spec;
  const tablePaths = tablesOf({ tables: (spec.tables ?? []) as NamedText[] });
  const searched = [given, ...tablePaths.values()].flat();
  const named = [];
  for (const { name, value } of spec.files ?? []) {
    const isLocalModel = spec.builtin && name === modelSideFile && isAbsolute(value!);
    named.push({ name, value: isLocalModel ? await modelFileAt(value!) : value });
  }
  const unshared = new Map<string, PinnedFile[] | undefined>();
  for (const path of new Set([...searched, ...named.map(({ value }) => value!)])) {
    unshared.set(path, await unsharedFiles(path, cluster));
  }
  const local = new Map([...unshared.values()].flatMap((files = []) => files.map((file) => [file.path, file])));
  if (local.size > limits.listEntries) {
    throw new LockstepError(
      "too-large",
      `The cluster cannot see ${local.size} of the job's files, and at most ${limits.listEntries} are uploaded.`,
    );
  }
  for (const [name, paths] of tablePaths)
    checkTableSize(
      name,
      paths.flatMap((path) => unshared.get(path) ?? []),
    );
  const keepOutput = Boolean(output && (await isUnsharedFolder(output, cluster)));
  if (output) {
    // The cluster can check only the paths that it sees.
    await checkOutputExcludes(output, "the input", [...local.keys()]);
    const unseen = searched.filter((input) => isAbsolute(input) && (keepOutput || unshared.get(input)));
    await checkOutsideInputs(output, unseen);
    if (keepOutput && !overwrite) await checkEmpty(openOutput(output), output);
  }

  /** The paths of the input, or of one table, as the cluster can read them. */
  async function uploadDataSet(paths: readonly string[]): Promise<string[]> {
    // Which folders give columns depends on all the paths together.
    const pinned = await pinInputs(paths.filter((path) => unshared.get(path)));
    const byPath = new Map(pinned.map((file) => [file.path, file]));
    const sent = [];
    // A file that two paths name is read once, as on the cluster.
    for (const path of new Set(paths.flatMap((each) => unshared.get(each)?.map((file) => file.path) ?? each))) {
      sent.push(byPath.has(path) ? await uploadFile(byPath.get(path)!, cluster) : path);
    }
    return sent;
  }
  const inputs = await uploadDataSet(given);
  const tables = [];
  for (const [name, paths] of tablePaths) {
    for (const value of await uploadDataSet(paths)) tables.push({ name, value });
  }
  const files = [];
  for (const { name, value } of named) {
    files.push({ name, value: unshared.get(value!) ? await uploadFile(await pinFile(value!), cluster) : value });
  }
  return { ...spec, inputs, tables, files, ...(keepOutput && { keepOutput, output: "", overwrite: false }) };
}

/** Returns the inputs with an upload in place of standard input, followed by one for `rows`. */
export async function uploadStreams(
  inputs: readonly string[],
  rows: Rows | undefined,
  uploader: Uploader,
): Promise<string[]> {
  const sent = [...inputs];
  if (inputs.includes(standardInput)) {
    if (process.stdin.isTTY) {
      throw new LockstepError("invalid", "--input - reads standard input, which is a terminal. Pipe the data in.");
    }
    // The name has no ending, so the content tells the format.
    sent[inputs.indexOf(standardInput)] = uploadUrl({ id: await uploader.uploadOnce(process.stdin), name: "stdin" });
  }
  if (rows) sent.push(uploadUrl({ id: await uploader.uploadOnce(rowLines(rows)), name: rowsFileName, isOutput: true }));
  return sent;
}

/** The paths for the job's status. Undefined if the spec that is `sent` has them as they were `given`. */
export function givenPathsOf(
  given: JobSpecInit,
  rows: Rows | undefined,
  sent: JobSpecInit,
): GivenPathsInit | undefined {
  const pathsIn = ({ inputs = [], files = [], tables = [], output }: JobSpecInit): GivenPathsInit => ({
    inputs,
    files,
    tables,
    output,
  });
  const paths = pathsIn(given);
  if (rows) return { ...paths, inputs: [...paths.inputs!, rowsFileName] };
  return isDeepStrictEqual(paths, pathsIn(sent)) ? undefined : paths;
}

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
  await checkOutputExcludes(folder, "the current folder", [process.cwd()]);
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
